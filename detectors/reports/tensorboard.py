"""TensorBoard events. Every head writes the same tags, so that runs share their charts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from detectors.evaluation.matches import RECALLS
from detectors.reports.samples import drawn_samples
from detectors.training.loop import Progress
from detectors.training.monitor import Monitor
from detectors.training.run_folder import settings
from detectors.training.validation import Validation


class TensorBoard(Monitor):
    def __init__(self) -> None:
        self.writer: Any = None

    def start(self, config: Mapping[str, Any], step: int, total_steps: int) -> None:
        # The purge hides what an interrupted run logged after its last checkpoint, so a resumed run draws one line.
        self.writer = SummaryWriter(config["output_dir"], purge_step=step + 1, flush_secs=10)
        columns = {
            key.removeprefix("choices."): value if type(value) in (int, float) else str(value)
            for key, value in settings(config).items()
            if not key.endswith("_")
        }
        # Without the first of the three summaries, the HParams tab takes its columns from all runs and not from one.
        _, session, self.session_end = hparams(columns, {})
        self.writer.file_writer.add_summary(session, step)
        self.last_step = total_steps

    def trained(self, progress: Progress) -> None:
        self._scalars(progress.values, progress.step)
        if progress.save:
            self.writer.flush()

    def validated(self, step: int, validation: Validation) -> None:
        self._scalars({f"val/{name}": value for name, value in validation.metrics.items()}, step)
        self._scalars({f"val_{name}": v for name, v in validation.losses.items() if name.startswith("loss/")}, step)
        # The tab wants one point for each score threshold. These are COCO's recall levels, from the most to the least.
        precision, recall, counts = validation.matches.precision_curve()[::-1], RECALLS[::-1], np.ones(len(RECALLS))
        self.writer.add_pr_curve_raw("IoU_0.5", counts, counts, counts, counts, precision, recall, step, len(RECALLS))
        for number, (_, picture) in enumerate(drawn_samples(validation)):
            self.writer.add_image(f"detections/{number}", np.asarray(picture), step, dataformats="HWC")
        if step == self.last_step:
            self.writer.file_writer.add_summary(self.session_end, step)
        self.writer.flush()

    def close(self) -> None:
        if self.writer:
            self.writer.close()

    def _scalars(self, values: Mapping[str, Any], step: int) -> None:
        for tag, value in values.items():
            if isinstance(value, float):
                self.writer.add_scalar(tag, value, step)
