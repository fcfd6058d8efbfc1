"""FCOS's assignment: by position and by scale. It reads only the priors' centers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from detectors.data.batch import Targets
from detectors.errors import require
from detectors.heads.assigners.base import Assigner, Predictions, center_offsets
from detectors.heads.checks import MAX_PIXELS, MAX_STRIDES, check_pixel_scale, check_positive
from detectors.heads.priors import Priors
from detectors.ops.boxes import EPSILON, area, sizes


@dataclass(frozen=True)
class CenterBoxAssigner(Assigner):
    """A prior centered inside an object is positive, and takes the smallest such object.

    Args:
        radius: center sampling. The prior must also lie less than this many strides from the object's center, in x
            and in y. None takes the whole box.
        level_range: multiplies all of `regress_ranges` by level_range / 8. None lets any level learn any size.
        regress_ranges: the largest of a prior's four distances, in pixels, at which P3, P4 and so on hand over to the
            next level. Both ends of a range are included. Beyond the list, each level doubles the one below.
    """

    radius: float | None = 1.5
    level_range: float | None = 8
    pixel_scale: float = 1
    regress_ranges: Sequence[float] = (64, 128, 256, 512)

    def __post_init__(self) -> None:
        check_positive("head.assigner.radius", self.radius, MAX_STRIDES)
        check_positive("head.assigner.level_range", self.level_range, MAX_STRIDES)
        check_positive("head.assigner.regress_ranges", self.regress_ranges, MAX_PIXELS)
        check_pixel_scale("head.assigner", self.pixel_scale)
        require(
            self.regress_ranges and all(a < b for a, b in pairwise(self.regress_ranges)),
            f"head.assigner.regress_ranges={self.regress_ranges} must rise, as [64,128,256,512] does.",
        )

    def match_quality(self, priors: Priors, targets: Targets, predictions: Predictions) -> Tensor:
        boxes = targets.boxes[:, :, None]
        dx, dy = (offset.abs() for offset in center_offsets(boxes, priors))
        half_width, half_height = (sizes(boxes) / 2).unbind(-1)
        candidates = (dx < half_width) & (dy < half_height)
        if self.radius is not None:
            candidates = candidates & (torch.maximum(dx, dy) < self.radius * priors.strides)
        if self.level_range is not None:
            max_distance = torch.maximum(dx + half_width, dy + half_height)  # max(l, t, r, b)
            limits = [self.limit(level) * self.level_range / 8 for level in priors.levels[:-1]]
            candidates = candidates & (max_distance >= priors.per_prior([0, *limits]))
            candidates = candidates & (max_distance <= priors.per_prior([*limits, math.inf]))
        return candidates / area(boxes).clamp(min=EPSILON)  # the smallest object has the highest quality

    def limit(self, level: int) -> float:
        """The upper end of a level's range, in pixels."""
        listed = min(max(level, 3), 2 + len(self.regress_ranges))
        return self.regress_ranges[listed - 3] * 2.0 ** (level - listed) * self.pixel_scale

    def ablations(self) -> list[tuple[dict[str, Any], Assigner]]:
        """With and without each of FCOS's two ways to reduce ambiguity."""
        return [
            (
                {"level_ranges": level_range is not None, "sub_box": radius is not None},
                replace(self, level_range=level_range, radius=radius),
            )
            for level_range in (None, self.level_range or CenterBoxAssigner.level_range)
            for radius in (None, self.radius or CenterBoxAssigner.radius)
        ]
