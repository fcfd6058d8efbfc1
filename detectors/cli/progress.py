"""A sweep as the terminal shows it: its jobs' lines under their names, one bar, and the time that is left."""

import re
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from detectors.cli import terminal
from detectors.durations import duration
from detectors.runs.run_folder import RunFolder


class Pace(NamedTuple):
    """What a job reports as it trains."""

    step: int
    total_steps: int
    seconds_per_step: float


@dataclass
class _Running:
    began: float = field(default_factory=time.monotonic)
    pace: Pace | None = None

    @property
    def share_done(self) -> float:
        return self.pace.step / self.pace.total_steps if self.pace else 0


def short_names(folders: Sequence[str]) -> dict[str, str]:
    """Each folder's name without the `key=value` parts that all share."""
    parts = {folder: re.split(r",(?=[\w.]+=)", Path(folder).name) for folder in folders}
    shared = set.intersection(*map(set, parts.values()))
    return {
        folder: ",".join(part for part in own if part not in shared) or Path(folder).name
        for folder, own in parts.items()
    }


class SweepProgress:
    """Jobs are known by their folders. Those that were finished before the sweep began count in no estimate."""

    def __init__(self, folders: Sequence[str], side_by_side: int) -> None:
        self.side_by_side = side_by_side
        self.waiting = {folder for folder in folders if not RunFolder(Path(folder)).finished}
        self.names = short_names(folders)
        self.total = len(self.waiting)
        self.running: dict[str, _Running] = {}
        self.seconds_per_job: dict[str, float] = {}
        self.notes: set[str] = set()
        self.announced = False
        earlier = f", of which {len(folders) - self.total} are finished" if self.total < len(folders) else ""
        terminal.say(f"Jobs: {len(folders)}{earlier}.")
        self.bar = terminal.share_bar(self.total)

    def started(self, folder: str) -> None:
        if folder in self.waiting:
            self.waiting.remove(folder)
            self.running[folder] = _Running()

    def said(self, folder: str, text: str) -> None:
        if not text.startswith("Note: "):
            terminal.say(f"[{self.names[folder]}] {text.strip()}")
        elif text not in self.notes:  # every job on the same data has the same notes
            self.notes.add(text)
            terminal.say(text)

    def paced(self, folder: str, pace: Pace) -> None:
        if folder not in self.running:
            return
        self.running[folder].pace = pace
        self.seconds_per_job[folder] = pace.total_steps * pace.seconds_per_step
        self._redraw()
        if not self.announced and all(job.pace for job in self.running.values()):
            self.announced = True
            terminal.say(f"Expected time for the sweep: about {duration(self.seconds_left())}.")

    def ended(self, folder: str, finished: bool) -> None:
        if (job := self.running.pop(folder, None)) is None:
            return
        if finished:  # this time includes starting and validating; a resumed job has done only a part
            self.seconds_per_job[folder] = max(self.seconds_per_job.get(folder, 0), time.monotonic() - job.began)
        self._redraw()
        if finished and (self.waiting or self.running):
            ended = self.total - len(self.waiting) - len(self.running)
            left = duration(self.seconds_left())
            terminal.say(f"{ended} of {self.total} jobs have ended; about {left} left.")

    def seconds_left(self) -> float:
        """A job that has not begun is taken to be as long as the others' mean."""
        usual = statistics.fmean(self.seconds_per_job.values() or [0])
        left = [self.seconds_per_job.get(folder, usual) * (1 - job.share_done) for folder, job in self.running.items()]
        at_once = max(self.side_by_side, len(left))
        return max([(sum(left) + usual * len(self.waiting)) / at_once, *left])

    def close(self) -> None:
        self.bar.close()

    def _redraw(self) -> None:
        left = len(self.waiting) + sum(1 - job.share_done for job in self.running.values())
        self.bar.set_postfix_str(f"about {duration(self.seconds_left())} left", refresh=False)
        self.bar.update(self.total - left - self.bar.n)
