"""Ctrl-C and SIGTERM as a request, which a run answers by saving first."""

import signal
from types import FrameType
from typing import Any, Self


class StopRequest:
    """Call it to learn whether one has come. A second Ctrl-C does not wait."""

    def __init__(self) -> None:
        self.received: list[int] = []

    def __enter__(self) -> Self:
        self.before = {number: signal.signal(number, self._note) for number in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *_: Any) -> None:
        for number, handler in self.before.items():
            signal.signal(number, handler)

    def __call__(self) -> bool:
        return bool(self.received)

    def _note(self, number: int, frame: FrameType | None) -> None:
        self.received.append(number)
        if self.received.count(signal.SIGINT) > 1:
            raise KeyboardInterrupt
