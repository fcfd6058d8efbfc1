"""What a run tells the user: on the terminal itself, or through the sweep that started it."""

import time
from collections.abc import Mapping
from multiprocessing.connection import Connection
from typing import Any

from tqdm import tqdm

from detectors.cli import terminal
from detectors.cli.progress import Pace
from detectors.durations import duration
from detectors.reports.tables import number
from detectors.training.loop import Progress
from detectors.training.monitor import Monitor
from detectors.training.validation import Validation

SLOW_STEP = 10  # seconds; a first step that takes this long is probably compiling


class _PaceMonitor(Monitor):
    """Times the steps, leaving out the first few, which also tune or compile."""

    def start(self, config: Mapping[str, Any], step: int, total_steps: int) -> None:
        self.step = step
        self.total_steps = total_steps
        self.first_paces: list[float] = []
        self.steady_since: tuple[int, float] | None = None

    def trained(self, progress: Progress) -> None:
        steps = progress.step - self.step
        self.step = progress.step
        if self.steady_since:
            step, moment = self.steady_since
            self.paced(Pace(self.step, self.total_steps, (time.monotonic() - moment) / (self.step - step)), progress)
            return
        self.first_paces.append(progress.seconds / steps)
        if len(self.first_paces) >= (3 if min(self.first_paces) < SLOW_STEP else 5) or self.step == self.total_steps:
            self.steady_since = self.step, time.monotonic()
            self.paced(Pace(self.step, self.total_steps, min(self.first_paces)), progress)

    def paced(self, pace: Pace, progress: Progress) -> None:
        raise NotImplementedError

    def validated(self, step: int, validation: Validation) -> None:
        self.say(f"step {step:,}: AP {number(validation.metrics['AP'])}, AP50 {number(validation.metrics['AP50'])}")


class TerminalMonitor(_PaceMonitor):
    """Lines and a bar, for a run that has the terminal to itself."""

    bar: tqdm | None = None

    def say(self, text: str) -> None:
        terminal.say(text)

    def paced(self, pace: Pace, progress: Progress) -> None:
        if self.bar is None:
            seconds = pace.seconds_per_step * (pace.total_steps - pace.step)
            self.say(f"Expected time: about {duration(seconds)}.")
            self.bar = terminal.progress_bar(pace.total_steps, "step", pace.step)
        self.bar.set_postfix(loss=f"{progress.values['loss/total']:.3f}", refresh=False)
        self.bar.update(pace.step - self.bar.n)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


class SweepMonitor(_PaceMonitor):
    """Sends a job's lines and pace to the sweep, which shows those of all its jobs."""

    def __init__(self, sweep: Connection) -> None:
        self.sweep = sweep

    def say(self, text: str) -> None:
        self.sweep.send(text)

    def paced(self, pace: Pace, progress: Progress) -> None:
        self.sweep.send(pace)
