"""The two rules by which Guided Anchoring learns where anchors go and what shape they have.

Both read one base square a cell, on a pyramid of successive levels.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from detectors.boxes import EPSILON, area, from_centres, iou, sizes
from detectors.heads.assigners.base import Assigner, centre_offsets
from detectors.heads.assigners.max_iou import MaxIoUAssigner
from detectors.heads.grid import Priors
from detectors.heads.priors import stretched

TRIALS = [stretched(2 ** (k / 3), ratio) for k in range(3) for ratio in (0.5, 1, 2)]  # times the base square


@dataclass(frozen=True)
class LocationAssigner(Assigner):
    """An object belongs to the level whose base square is nearest its size. There, cells that touch its central
    `centre` share are positive. Others that touch its central `ignore` share, there or a level away, are ignored."""

    centre: float = 0.2
    ignore: float = 0.5

    def bids(self, boxes: Tensor, priors: Priors, predicted: Tensor) -> Tensor:
        levels = priors.strides.log2().round()
        octaves = (area(boxes) / area(priors.boxes[:, None, :1])).clamp(min=EPSILON).log2() / 2  # above the finest
        own_level = torch.minimum(levels[0] + (octaves + 0.5).floor().clamp(min=0), levels[-1])
        across, down = centre_offsets(boxes, priors)

        def touches(share: float) -> Tensor:
            x, y = (sizes(boxes)[..., axis] * share / 2 + priors.strides / 2 for axis in (0, 1))
            return (across >= -x) & (across < x) & (down >= -y) & (down < y)

        ignored = touches(self.ignore) & ((levels - own_level).abs() <= 1)
        return torch.where(touches(self.centre) & (levels == own_level), 1.0, -ignored.float())


@dataclass(frozen=True)
class ShapeAssigner(MaxIoUAssigner):
    """IoU thresholds, where a cell's IoU is the best of nine trial anchors."""

    def overlap(self, boxes: Tensor, priors: Priors) -> Tensor:
        side = sizes(priors.boxes)[..., :1]
        best = torch.zeros_like(boxes[..., 0])
        for trial in TRIALS:
            anchors = from_centres(priors.centres, torch.cat([side * trial.width, side * trial.height], dim=-1))
            best = torch.maximum(best, iou(boxes, anchors[:, None]))
        return best
