"""The two assignments by which Guided Anchoring learns where anchors go and what shape they have.

Both read one base square a cell, on a pyramid of successive levels.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from detectors.data.batch import Targets
from detectors.heads.anchors import stretched
from detectors.heads.assigners.base import Assigner, Predictions, center_offsets
from detectors.heads.assigners.max_iou import MaxIoUAssigner
from detectors.heads.priors import Priors
from detectors.ops.boxes import EPSILON, area, from_centers, iou, sizes

SAMPLED_SHAPES = [stretched(2 ** (k / 3), ratio) for k in range(3) for ratio in (0.5, 1, 2)]  # times the base square


@dataclass(frozen=True)
class LocationAssigner(Assigner):
    """The location targets: cells in an object's center region are positive, and those around it ignored.

    An object belongs to the level whose base square is nearest its size. There, cells that touch its central
    `center_ratio` are positive. Others that touch its central `ignore_ratio`, there or a level away, are ignored.
    """

    center_ratio: float = 0.2
    ignore_ratio: float = 0.5

    def match_quality(self, priors: Priors, targets: Targets, predictions: Predictions) -> Tensor:
        boxes = targets.boxes[:, :, None]
        levels = priors.strides.log2().round()
        octaves = (area(boxes) / area(priors.boxes[:, None, :1])).clamp(min=EPSILON).log2() / 2  # above the finest
        own_level = torch.minimum(levels[0] + (octaves + 0.5).floor().clamp(min=0), levels[-1])
        dx, dy = center_offsets(boxes, priors)

        def touches(ratio: float) -> Tensor:
            x, y = (sizes(boxes)[..., axis] * ratio / 2 + priors.strides / 2 for axis in (0, 1))
            return (dx >= -x) & (dx < x) & (dy >= -y) & (dy < y)

        ignored = touches(self.ignore_ratio) & ((levels - own_level).abs() <= 1)
        return torch.where(touches(self.center_ratio) & (levels == own_level), 1.0, -ignored.float())


@dataclass(frozen=True)
class ShapeAssigner(MaxIoUAssigner):
    """The shape targets: IoU thresholds, where a cell's IoU is the best of nine sampled anchors (the paper's vIoU)."""

    def iou(self, boxes: Tensor, priors: Priors) -> Tensor:
        side = sizes(priors.boxes)[..., :1]
        best = torch.zeros_like(boxes[..., 0])
        for shape in SAMPLED_SHAPES:
            anchors = from_centers(priors.centers, torch.cat([side * shape.width, side * shape.height], dim=-1))
            best = torch.maximum(best, iou(boxes, anchors[:, None]))
        return best
