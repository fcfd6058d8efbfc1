"""An optional extra logit for each prior, which says how good its box is and scales its score."""

from dataclasses import dataclass
from typing import ClassVar

import torch.nn.functional as F
from torch import Tensor

from detectors.boxes import centerness
from detectors.heads.assigners.base import Match
from detectors.heads.grid import Priors


class Quality:
    initial_logit: ClassVar[float] = 0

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
