"""Faster R-CNN's, SSD's and RetinaNet's assignment: thresholds on the IoU of anchor and object."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from detectors.data.batch import Targets
from detectors.errors import choose, require
from detectors.heads.assigners.base import TIE, Assigner, Predictions, squared_center_distance
from detectors.heads.checks import check_positive
from detectors.heads.priors import Priors
from detectors.ops.boxes import depth_inside, iou
from detectors.ranges import check_range


@dataclass(frozen=True)
class MaxIoUAssigner(Assigner):
    """Positive at an IoU of `positive` or more, background below `negative`, ignored between.

    Args:
        force: low-quality matches. Each object also takes its best anchor however low their IoU: `all` that tie for
            best, the `one` of those nearest its center, or `none`. A forced match beats an ordinary one.
        force_above: no match is forced at this IoU or less.
        centre_in_box: an anchor centered outside the object is ignored where it would be positive.
    """

    positive: float = 0.5
    negative: float = 0.4
    force: str = "all"
    force_above: float = 0
    centre_in_box: bool = False
    needs_anchors = True

    def __post_init__(self) -> None:
        check_positive("head.assigner.positive", self.positive, 1)
        check_positive("head.assigner.negative", self.negative, 1)
        check_range("head.assigner.force_above", self.force_above, 0, 1)
        choose("head.assigner.force", self.force, dict.fromkeys(["all", "one", "none"]))
        require(
            self.negative <= self.positive,
            f"head.assigner.negative={self.negative} must not be above head.assigner.positive={self.positive}.",
        )

    def iou(self, boxes: Tensor, priors: Priors) -> Tensor:
        """Boxes [B, G, 1, 4] -> [B, G, N]."""
        return iou(boxes, priors.boxes[:, None])

    def match_quality(self, priors: Priors, targets: Targets, predictions: Predictions) -> Tensor:
        boxes = targets.boxes[:, :, None]
        ious = self.iou(boxes, priors) * priors.valid[:, None]
        quality = torch.where(ious >= self.positive, ious, -(ious >= self.negative).float())
        if self.force != "none":
            forced = (ious >= TIE * ious.amax(dim=2, keepdim=True)) & (ious > self.force_above)
            if self.force == "one":
                forced = _nearest(forced, boxes, priors)
            quality = torch.where(forced, 1 + ious, quality)
        if self.centre_in_box:
            quality = torch.where(depth_inside(priors.centers[:, None], boxes) > 0, quality, -quality.abs())
        return quality

    def without_forcing(self) -> Assigner:
        return replace(self, force="none")

    @property
    def background_iou(self) -> float | None:
        return self.negative if type(self) is MaxIoUAssigner else None  # a subclass may match by another rule


def _nearest(candidates: Tensor, boxes: Tensor, priors: Priors) -> Tensor:
    """Of each object's candidates [B, G, N], only the one whose center is nearest its own; the first of equals."""
    index = torch.where(candidates, squared_center_distance(boxes, priors), torch.inf).argmin(dim=2, keepdim=True)
    return candidates & (torch.arange(candidates.shape[2], device=index.device) == index)
