"""Localization losses: on the box, and on an optional logit for its quality (centerness or objectness)."""

from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from detectors.errors import choose
from detectors.heads.assigners.base import Assignment, Predictions
from detectors.heads.checks import MAX_WEIGHT, check_positive
from detectors.heads.coders import Coder
from detectors.heads.losses.classification import PRIOR_PROB, logit
from detectors.heads.priors import Priors
from detectors.ops.boxes import EPSILON, area, complete_iou, generalized_iou, intersection, iou, side_distances
from detectors.ranges import check_range


class BoxLoss:
    """A box regression loss. The head multiplies it by each positive's weight, and by zero elsewhere."""

    needs_encode: ClassVar[bool] = False  # whether it compares codes, and not decoded boxes

    def __call__(self, codes: Tensor, boxes: Tensor, priors: Priors, coder: Coder) -> Tensor:
        """Predicted codes [B, N, code_size] and target boxes [B, N, 4] -> each prior's loss [B, N], all finite."""
        raise NotImplementedError


@dataclass(frozen=True)
class SmoothL1Loss(BoxLoss):
    """On the codes: quadratic within `beta` of the target, and linear beyond. At beta 0 it is L1."""

    beta: float = 0
    weight: float = 1
    needs_encode = True

    def __post_init__(self) -> None:
        check_range("head.box_loss.beta", self.beta, 0, 100)
        check_range("head.box_loss.weight", self.weight, 0, MAX_WEIGHT)

    def __call__(self, codes: Tensor, boxes: Tensor, priors: Priors, coder: Coder) -> Tensor:
        target = coder.encode(boxes, priors.boxes, priors.strides)
        return self.weight * F.smooth_l1_loss(codes, target, reduction="none", beta=self.beta).sum(-1)


@dataclass(frozen=True)
class DarknetLoss(BoxLoss):
    """The loss whose gradient is YOLOv2's and v3's.

    It is cross-entropy on the center's sigmoids plus half the squared error of the size's codes. The sum is multiplied
    by 2 less the object's share of the image, which favors small objects.
    """

    weight: float = 1
    needs_encode = True

    def __post_init__(self) -> None:
        check_range("head.box_loss.weight", self.weight, 0, MAX_WEIGHT)

    def __call__(self, codes: Tensor, boxes: Tensor, priors: Priors, coder: Coder) -> Tensor:
        target = coder.encode(boxes, priors.boxes, priors.strides)
        center = F.binary_cross_entropy_with_logits(codes[..., :2], target[..., :2].sigmoid(), reduction="none")
        size = (codes[..., 2:] - target[..., 2:]) ** 2 / 2
        return self.weight * (2 - area(boxes) / priors.image_areas) * (center + size).sum(-1)


def _log_iou_loss(a: Tensor, b: Tensor) -> Tensor:
    overlap = intersection(a, b)
    return ((area(a) + area(b) - overlap + 1) / (overlap + 1)).log()  # FCOS's added pixel keeps it finite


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
        check_range("head.box_loss.weight", self.weight, 0, MAX_WEIGHT)

    def __call__(self, codes: Tensor, boxes: Tensor, priors: Priors, coder: Coder) -> Tensor:
        return self.weight * IOU_LOSSES[self.kind](coder.decode(codes, priors.boxes, priors.strides), boxes)


class Quality:
    """An extra logit for each prior, which predicts how good its box is and scales its class scores."""

    @property
    def bias_init(self) -> float:
        return 0

    def __call__(self, logits: Tensor, assignment: Assignment, priors: Priors, predictions: Predictions) -> Tensor:
        """Logits [B, N] -> each prior's loss [B, N], zero where it has none."""
        raise NotImplementedError

    def box_weights(self, assignment: Assignment, priors: Priors) -> Tensor | float:
        """[B, N] the weight of each positive's box loss."""
        return 1.0

    def scores(self, probabilities: Tensor, logits: Tensor) -> Tensor:
        """Class probabilities [B, N, C] and logits [B, N] -> final scores [B, N, C]."""
        return probabilities * logits.sigmoid()[..., None]

    def target_at(self, points: Tensor, boxes: Tensor) -> Tensor | None:
        """For pictures: the target at points [..., 2] of boxes [..., 4], if it depends on position alone."""
        return None


@dataclass(frozen=True)
class Centerness(Quality):
    """FCOS's: positives learn how near their object's center they lie, since off-center boxes are the poor ones."""

    def __call__(self, logits: Tensor, assignment: Assignment, priors: Priors, predictions: Predictions) -> Tensor:
        target = centerness(priors.centers, assignment.boxes)
        return F.binary_cross_entropy_with_logits(logits, target, reduction="none") * assignment.positive

    def box_weights(self, assignment: Assignment, priors: Priors) -> Tensor:
        return centerness(priors.centers, assignment.boxes)

    def scores(self, probabilities: Tensor, logits: Tensor) -> Tensor:
        return super().scores(probabilities, logits).sqrt()

    def target_at(self, points: Tensor, boxes: Tensor) -> Tensor:
        return centerness(points, boxes)


def centerness(points: Tensor, boxes: Tensor) -> Tensor:
    """sqrt(min(l, r) / max(l, r) * min(t, b) / max(t, b)): 1 at the box's center, and 0 at its sides and beyond."""
    left, top, right, bottom = side_distances(points, boxes)
    horizontal = torch.minimum(left, right).relu() / torch.maximum(left, right).clamp(min=EPSILON)
    vertical = torch.minimum(top, bottom).relu() / torch.maximum(top, bottom).clamp(min=EPSILON)
    return (horizontal * vertical).sqrt()


OBJECTNESS_TARGETS = {"one": None, "iou": iou, "ciou": complete_iou}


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
        check_positive("head.quality.positive_weight", self.positive_weight, MAX_WEIGHT)

    @property
    def bias_init(self) -> float:
        # A squared error has almost no gradient where the sigmoid is flat.
        return 0 if self.squared else logit(PRIOR_PROB)

    def __call__(self, logits: Tensor, assignment: Assignment, priors: Priors, predictions: Predictions) -> Tensor:
        target = assignment.positive.float()
        overlap = OBJECTNESS_TARGETS[self.target]
        if overlap is not None:
            target = target * overlap(predictions.boxes, assignment.boxes).relu()
        weights = self.positive_weight * assignment.positive + assignment.negative
        if self.squared:
            return (logits.sigmoid() - target) ** 2 / 2 * weights
        return F.binary_cross_entropy_with_logits(logits, target, reduction="none") * weights
