"""How are boxes scored?"""

from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from detectors.boxes import area, complete_iou, generalized_iou, intersection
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


@dataclass(frozen=True)
class DarknetLoss(BoxLoss):
    """What YOLOv2's and v3's gradients amount to: cross-entropy on the centre's sigmoids and half the squared error of
    the size's codes, times 2 less the object's share of the image, which favours small objects."""

    weight: float = 1

    def __call__(self, codes: Tensor, boxes: Tensor, priors: Priors, coder: Coder) -> Tensor:
        wanted = coder.encode(boxes, priors.boxes, priors.strides)
        centre = F.binary_cross_entropy_with_logits(codes[..., :2], wanted[..., :2].sigmoid(), reduction="none")
        size = (codes[..., 2:] - wanted[..., 2:]) ** 2 / 2
        return self.weight * (2 - area(boxes) / priors.image_areas) * (centre + size).sum(-1)


def _log_iou_loss(a: Tensor, b: Tensor) -> Tensor:
    shared = intersection(a, b)
    return ((area(a) + area(b) - shared + 1) / (shared + 1)).log()  # FCOS's added pixel keeps it finite


IOU_LOSSES = {
    "iou": _log_iou_loss,
    "giou": lambda a, b: 1 - generalized_iou(a, b),
    "ciou": lambda a, b: 1 - complete_iou(a, b),
}


@dataclass(frozen=True)
class IoULoss(BoxLoss):
    """On the decoded box: -log IoU, 1 - GIoU or 1 - CIoU."""

    kind: str = "giou"
    weight: float = 1

    def __post_init__(self) -> None:
        choose("head.box_loss.kind", self.kind, IOU_LOSSES)

    def __call__(self, codes: Tensor, boxes: Tensor, priors: Priors, coder: Coder) -> Tensor:
        return self.weight * IOU_LOSSES[self.kind](coder.decode(codes, priors.boxes, priors.strides), boxes)
