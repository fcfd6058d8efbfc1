"""An optional extra logit for each prior, which says how good its box is and scales its score."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from detectors.boxes import centerness, complete_iou, iou
from detectors.errors import choose
from detectors.heads.assigners.base import Match
from detectors.heads.class_losses import RARE, logit
from detectors.heads.grid import Priors


class Quality:
    @property
    def initial_logit(self) -> float:
        return 0

    def __call__(self, logits: Tensor, match: Match, priors: Priors, predicted: Tensor) -> Tensor:
        """Logits [B, N] -> each prior's loss [B, N], zero where it has none. `predicted` boxes are detached."""
        raise NotImplementedError

    def box_weights(self, match: Match, priors: Priors) -> Tensor | float:
        """What each positive's box loss counts for."""
        return 1.0

    def scores(self, probabilities: Tensor, logits: Tensor) -> Tensor:
        """Class probabilities [B, N, C] and logits [B, N] -> final scores [B, N, C]."""
        return probabilities * logits.sigmoid()[..., None]


@dataclass(frozen=True)
class Centerness(Quality):
    """FCOS's: positives learn how near their object's centre they lie, since off-centre boxes are the poor ones."""

    def __call__(self, logits: Tensor, match: Match, priors: Priors, predicted: Tensor) -> Tensor:
        target = centerness(priors.centres, match.boxes)
        return F.binary_cross_entropy_with_logits(logits, target, reduction="none") * match.positive

    def box_weights(self, match: Match, priors: Priors) -> Tensor:
        return centerness(priors.centres, match.boxes)

    def scores(self, probabilities: Tensor, logits: Tensor) -> Tensor:
        return super().scores(probabilities, logits).sqrt()


OBJECTNESS_TARGETS = {"one": lambda a, b: torch.ones_like(a[..., 0]), "iou": iou, "ciou": complete_iou}


@dataclass(frozen=True)
class Objectness(Quality):
    """YOLO's: background learns 0, and positives `one`, or their predicted box's `iou` or `ciou` with the object.

    The loss is cross-entropy, or with `squared` v2's half squared error of the sigmoid.
    """

    target: str = "one"
    positive_weight: float = 1
    squared: bool = False

    def __post_init__(self) -> None:
        choose("head.quality.target", self.target, OBJECTNESS_TARGETS)

    @property
    def initial_logit(self) -> float:
        return 0 if self.squared else logit(RARE)  # a squared error has almost no gradient where the sigmoid is flat

    def __call__(self, logits: Tensor, match: Match, priors: Priors, predicted: Tensor) -> Tensor:
        target = OBJECTNESS_TARGETS[self.target](predicted, match.boxes).relu() * match.positive
        weights = self.positive_weight * match.positive + match.negative
        if self.squared:
            return (logits.sigmoid() - target) ** 2 / 2 * weights
        return F.binary_cross_entropy_with_logits(logits, target, reduction="none") * weights
