"""How are boxes scored?"""

from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from detectors.boxes import generalized_iou, iou
from detectors.errors import choose
from detectors.heads.coders import Coder
from detectors.heads.grid import Priors


class BoxLoss:
    def __call__(self, codes: Tensor, boxes: Tensor, priors: Priors, coder: Coder) -> Tensor:
        """Predicted codes [B, N, 4] and the boxes that they should give [B, N, 4] -> each prior's loss [B, N]."""
        raise NotImplementedError


@dataclass(frozen=True)
class SmoothL1Loss(BoxLoss):
    """On the four codes: quadratic within `beta` of the target, and linear beyond. At beta 0 it is L1."""

    beta: float = 0
    weight: float = 1

    def __call__(self, codes: Tensor, boxes: Tensor, priors: Priors, coder: Coder) -> Tensor:
        wanted = coder.encode(boxes, priors.boxes, priors.strides)
        return self.weight * F.smooth_l1_loss(codes, wanted, reduction="none", beta=self.beta).sum(-1)


IOU_LOSSES = {
    "iou": lambda a, b: -iou(a, b).clamp(min=1e-6).log(),
    "giou": lambda a, b: 1 - generalized_iou(a, b),
}


@dataclass(frozen=True)
class IoULoss(BoxLoss):
    """On the decoded box: -log IoU, or 1 - GIoU."""

    kind: str = "giou"
    weight: float = 1

    def __post_init__(self) -> None:
        choose("head.box_loss.kind", self.kind, IOU_LOSSES)

    def __call__(self, codes: Tensor, boxes: Tensor, priors: Priors, coder: Coder) -> Tensor:
        return self.weight * IOU_LOSSES[self.kind](coder.decode(codes, priors.boxes, priors.strides), boxes)
