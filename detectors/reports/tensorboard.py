"""TensorBoard events. Every head writes the same tags, so that runs share their charts."""

from collections.abc import Mapping
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from detectors.training.loop import Progress
from detectors.training.monitor import Monitor
from detectors.training.validation import Validation


class TensorBoard(Monitor):
    writer: SummaryWriter | None = None

    def start(self, config: Mapping[str, Any], step: int, total_steps: int) -> None:
        # The purge hides what an interrupted run logged after its last checkpoint, so a resumed run draws one line.
        self.writer = SummaryWriter(config["output_dir"], purge_step=step + 1, flush_secs=10)

    def trained(self, progress: Progress) -> None:
        self._scalars(progress.values, progress.step)

    def validated(self, step: int, validation: Validation) -> None:
        self._scalars({f"val/{name}": value for name, value in validation.metrics.items()}, step)
        self._scalars({f"val_{name}": v for name, v in validation.losses.items() if name.startswith("loss/")}, step)

    def close(self) -> None:
        if self.writer:
            self.writer.close()

    def _scalars(self, values: Mapping[str, Any], step: int) -> None:
        assert self.writer
        for tag, value in values.items():
            if isinstance(value, float):
                self.writer.add_scalar(tag, value, step)
