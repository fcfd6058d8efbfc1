"""Faster R-CNN's, SSD's and RetinaNet's rule: thresholds on the IoU of anchor and object."""

from dataclasses import dataclass

import torch
from torch import Tensor

from detectors.boxes import depth_inside, iou
from detectors.errors import require
from detectors.heads.assigners.base import TIE, Assigner, nearest
from detectors.heads.grid import Priors


@dataclass(frozen=True)
class MaxIoUAssigner(Assigner):
    """Positive at an IoU of `positive` or more, background below `negative`, ignored between.

    Args:
        force: each object also takes its best anchor however low their IoU: `all` that tie for best, the `one` of
            those nearest its centre, or `none`. A forced claim beats an ordinary one, then the higher IoU wins.
        force_above: no anchor is forced at this IoU or less.
        centre_in_box: an anchor centred outside the object is ignored where it would be positive.
    """

    positive: float = 0.5
    negative: float = 0.4
    force: str = "all"
    force_above: float = 0
    centre_in_box: bool = False
    needs_anchors = True

    def __post_init__(self) -> None:
        require(
            0 < self.negative <= self.positive <= 1,
            f"IoU thresholds need 0 < negative <= positive <= 1, not {self.negative} and {self.positive}.",
        )
        require(self.force in ("all", "one", "none"), f"force={self.force} is unknown. Choose from all, one, none.")

    def overlap(self, boxes: Tensor, priors: Priors) -> Tensor:
        return iou(boxes, priors.boxes[:, None])

    def bids(self, boxes: Tensor, priors: Priors, predicted: Tensor) -> Tensor:
        overlap = self.overlap(boxes, priors) * priors.valid[:, None]
        bids = torch.where(overlap >= self.positive, overlap, -(overlap >= self.negative).float())
        if self.force != "none":
            forced = (overlap >= TIE * overlap.amax(dim=2, keepdim=True)) & (overlap > self.force_above)
            if self.force == "one":
                forced = nearest(forced, boxes, priors)
            bids = torch.where(forced, 1 + overlap, bids)
        if self.centre_in_box:
            bids = torch.where(depth_inside(priors.centres[:, None], boxes) > 0, bids, -bids.abs())
        return bids
