"""A run as the terminal shows it."""

from collections.abc import Mapping
from typing import Any

from tqdm import tqdm

from detectors.cli import terminal
from detectors.reports.tables import number
from detectors.training.loop import Progress
from detectors.training.monitor import Monitor
from detectors.training.validation import Validation


class TerminalMonitor(Monitor):
    bar: tqdm | None = None

    def say(self, text: str) -> None:
        terminal.say(text)

    def start(self, config: Mapping[str, Any], step: int, total_steps: int) -> None:
        self.step, self.total, self.first_paces = step, total_steps, list[float]()

    def trained(self, progress: Progress) -> None:
        steps, self.step = progress.step - self.step, progress.step
        if self.bar is not None:
            self.bar.set_postfix(loss=f"{progress.values['loss/total']:.3f}", refresh=False)
            self.bar.update(steps)
            return
        self.first_paces.append(progress.seconds / steps)
        # The first steps also tune, and those that take this long are probably compiling.
        if len(self.first_paces) >= (3 if min(self.first_paces) < 10 else 5) or self.step == self.total:
            self.say(f"Expected time: about {terminal.duration(min(self.first_paces) * (self.total - self.step))}.")
            self.bar = terminal.progress_bar(self.total, "step", self.step)

    def validated(self, step: int, validation: Validation) -> None:
        self.say(f"step {step:,}: AP {number(validation.metrics['AP'])}, AP50 {number(validation.metrics['AP50'])}")

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
