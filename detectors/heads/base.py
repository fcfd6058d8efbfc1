"""What training, evaluation and the diagnostics may expect of a head."""

from typing import Any, NamedTuple

from torch import Tensor, nn

from detectors.data.batch import Batch
from detectors.errors import UserError
from detectors.heads.assigners.base import Assignment
from detectors.heads.postprocess import Detected, TestConfig
from detectors.heads.priors import Priors


class LossTerm(NamedTuple):
    """A sum and its normalizer, kept apart so that both add up over batches before the division."""

    sum: Tensor
    normalizer: Tensor


class Head(nn.Module):
    """A detection head, built from `num_classes`, the neck's `channels` and `maps`, and its own settings.

    `forward`, `losses` and `detect` are required. Layers that need the images' sizes or the targets, such as a RoI head
    or a query decoder, run inside the last two. `forward` and `losses` have static shapes and never read a value back
    from the device, so each compiles whole. `priors` and `assign` are optional: the diagnostics need them.
    """

    def forward(self, features: list[Tensor]) -> Any:
        """The network's raw outputs, which depend on the canvas but not on G."""
        raise NotImplementedError

    def losses(self, outputs: Any, batch: Batch) -> dict[str, LossTerm]:
        """Terms named `loss/...` are minimized; the others are only logged."""
        raise NotImplementedError

    def detect(self, outputs: Any, batch: Batch, test_config: TestConfig) -> Detected:
        raise NotImplementedError

    def priors(self, outputs: Any, batch: Batch) -> Priors | None:
        """The first stage's `Priors`, or None if it has none. `outputs` is None for a head as training starts it."""
        return None

    def assign(self, outputs: Any, batch: Batch, priors: Priors | None = None) -> Assignment:
        """The assignment that the first stage trains on.

        Args:
            outputs: None for a head as training starts it, which needs no network and no pixels.
            priors: the result of `priors`, if the caller has it already.
        """
        raise UserError(f"{type(self).__name__} has no `assign` method, so its assignment cannot be shown.")

    @property
    def first_stage(self) -> Any:
        """The module that holds the `assigner`: the head itself, or the RPN of a two-stage head."""
        return self
