"""How a run tells the outside what is happening. The terminal and TensorBoard are monitors."""

from collections.abc import Mapping
from typing import Any

from detectors.training.loop import Progress
from detectors.training.validation import Validation


class Monitor:
    """Hears of a run's progress, and by default does nothing."""

    def say(self, text: str) -> None:
        """A line for the user."""

    def start(self, config: Mapping[str, Any], step: int, total_steps: int) -> None:
        """Training begins, or resumes after `step`."""

    def trained(self, progress: Progress) -> None:
        """Some more steps are done."""

    def validated(self, step: int, validation: Validation) -> None:
        """The model has been scored after `step`."""

    def close(self) -> None:
        """The run is over, for whatever reason."""
