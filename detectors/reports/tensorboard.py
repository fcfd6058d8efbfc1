"""TensorBoard events. Every head writes the same tags, so that runs share their charts."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary

from detectors.evaluation.ranked import RECALLS
from detectors.reports.samples import drawn_samples
from detectors.runs.settings import settings
from detectors.training.loop import Progress
from detectors.training.monitor import Monitor
from detectors.training.validation import Validation


class TensorBoard(Monitor):
    """Writes a run's events as they come. If the disk refuses one, it tells `warn` and stops, and the run goes on.

    SummaryWriter would write from a thread, where a full disk gives a traceback and can block the run for ever.
    """

    def __init__(self, warn: Callable[[str], None] = lambda text: None) -> None:
        self.warn = warn
        self.path: Path | None = None

    def start(self, config: Mapping[str, Any], step: int, total_steps: int) -> None:
        self.path = Path(config["output_dir"], f"events.out.tfevents.{time.time():.6f}")
        self.last_step = total_steps
        self._write(0, file_version="brain.Event:2")
        # This hides what an interrupted run logged after its last checkpoint, so that a resumed run draws one line.
        self._write(step + 1, session_log=SessionLog(status=SessionLog.START))
        columns = {
            key.removeprefix("choices."): value if type(value) in (int, float) else _as_utf8(str(value))
            for key, value in settings(config).items()
            if not key.endswith("_")
        }
        # Without the first of the three summaries, the HParams tab takes its columns from all runs and not from one.
        _, session, self.session_end = summary.hparams(columns, {})
        self._write(step, summary=session)

    def trained(self, progress: Progress) -> None:
        self._scalars(progress.values, progress.step)

    def validated(self, step: int, validation: Validation) -> None:
        self._scalars({f"val/{name}": value for name, value in validation.metrics.items()}, step)
        self._scalars({f"val_{name}": v for name, v in validation.losses.items() if name.startswith("loss/")}, step)
        # The tab wants one point for each score threshold. These are COCO's recall levels, from the most to the least.
        precision = validation.matches.precision_curve()[::-1]
        counts = np.ones(len(RECALLS))
        curve = summary.pr_curve_raw("IoU_0.5", counts, counts, counts, counts, precision, RECALLS[::-1], len(RECALLS))
        self._write(step, summary=curve)
        for number, (_, picture) in enumerate(drawn_samples(validation)):
            self._write(step, summary=summary.image(f"detections/{number}", np.asarray(picture), dataformats="HWC"))
        if step == self.last_step:
            self._write(step, summary=self.session_end)

    def _scalars(self, values: Mapping[str, Any], step: int) -> None:
        for tag, value in values.items():
            if isinstance(value, float):
                self._write(step, summary=summary.scalar(tag, value))

    def _write(self, step: int, **content: Any) -> None:
        if self.path is None:
            return
        try:
            with self.path.open("ab") as file:
                RecordWriter(file).write(Event(wall_time=time.time(), step=step, **content).SerializeToString())
        except OSError as error:
            self.warn(f"Note: TensorBoard's curves end here, since {self.path} cannot be written: {error.strerror}.")
            self.path = None


def _as_utf8(text: str) -> str:
    """A path need not be."""
    return text.encode(errors="backslashreplace").decode()
