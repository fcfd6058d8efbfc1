"""What training and evaluation may expect of a head."""

from typing import Any, NamedTuple

from torch import Tensor, nn

from detectors.data.batch import Batch
from detectors.heads.grid import Priors
from detectors.heads.postprocess import Detected, Selection


class Ratio(NamedTuple):
    """A sum and its normaliser, kept apart so that both can be added up over several batches before dividing."""

    total: Tensor
    over: Tensor


class Head(nn.Module):
    """Built from `num_classes`, the neck's `channels` and `maps`, and its own parts.

    `forward` and `losses` have static shapes and never read a value back from the device, so each compiles whole.
    """

    def forward(self, features: list[Tensor]) -> Any:
        """The network's raw outputs, which depend on the canvas but not on G."""
        raise NotImplementedError

    def priors(self, outputs: Any, batch: Batch) -> Priors:
        """Where its boxes start; for two stages, in the first."""
        raise NotImplementedError

    def losses(self, outputs: Any, batch: Batch) -> dict[str, Ratio]:
        """Those named `loss/...` are minimised; the others are only logged."""
        raise NotImplementedError

    def detect(self, outputs: Any, batch: Batch, selection: Selection) -> Detected:
        raise NotImplementedError
