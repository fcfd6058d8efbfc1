"""FCOS's rule: by position and by scale. It reads only the priors' centres."""

from dataclasses import dataclass

import torch
from torch import Tensor

from detectors.boxes import EPSILON, area
from detectors.errors import require
from detectors.heads.assigners.base import Assigner, centre_offsets
from detectors.heads.grid import Priors


@dataclass(frozen=True)
class CenterBoxAssigner(Assigner):
    """A prior centred inside an object is positive, and the smallest such object wins.

    Args:
        radius: it must also lie less than this many strides from the object's centre, across and down (the centre
            sub-box). None takes the whole box.
        level_range: its distance to the object's furthest side must lie between this many of the previous level's
            strides and this many of its own, ends included. 8 gives FCOS's 64, 128, 256, 512. None allows any.
    """

    radius: float | None = 1.5
    level_range: float | None = 8
    pixel_scale: float = 1

    def __post_init__(self) -> None:
        for name, value in (("radius", self.radius), ("level_range", self.level_range)):
            require(value is None or value > 0, f"The assigner's {name} must be positive or null, not {value}.")

    def bids(self, boxes: Tensor, priors: Priors, predicted: Tensor) -> Tensor:
        across, down = (offset.abs() for offset in centre_offsets(boxes, priors))
        half_width, half_height = (boxes[..., 2] - boxes[..., 0]) / 2, (boxes[..., 3] - boxes[..., 1]) / 2
        claims = (across < half_width) & (down < half_height)
        if self.radius is not None:
            claims = claims & (torch.maximum(across, down) < self.radius * priors.strides)
        if self.level_range is not None:
            furthest_side = torch.maximum(across + half_width, down + half_height)
            least, most = (priors.bands * (self.level_range * self.pixel_scale)).T.contiguous()
            claims = claims & (furthest_side >= least) & (furthest_side <= most)
        return claims / area(boxes).clamp(min=EPSILON)
