"""Where may a box start? A prior lists the shapes that each cell of a pyramid level holds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from detectors.errors import require


class Shape(NamedTuple):
    width: float
    height: float
    x: float = 0.5  # its centre within the cell, from 0 to 1
    y: float = 0.5


class Prior:
    is_anchor: ClassVar[bool] = True  # whether its width and height mean anything
    relative: ClassVar[bool] = False  # whether they are shares of sqrt(image width * image height), not pixels

    def shapes(self, levels: Sequence[int]) -> list[list[Shape]]:
        """For each of the head's levels, the shapes in one cell. Level k has stride 2**k."""
        raise NotImplementedError


@dataclass(frozen=True)
class Points(Prior):
    """One point at each cell's centre. Where a box is needed all the same, it is the cell."""

    is_anchor = False

    def shapes(self, levels: Sequence[int]) -> list[list[Shape]]:
        return [[Shape(2**level, 2**level)] for level in levels]


@dataclass(frozen=True)
class ScaleRatioAnchors(Prior):
    """Anchors of side `size` strides, times each of `scales`, at each ratio of height to width with the area kept."""

    size: float = 8
    scales: Sequence[float] = (1,)
    ratios: Sequence[float] = (0.5, 1, 2)
    pixel_scale: float = 1

    def __post_init__(self) -> None:
        require(self.size > 0, f"The anchors' size must be positive, not {self.size}.")
        for name, values in (("scales", self.scales), ("ratios", self.ratios)):
            require(min(values, default=0) > 0, f"The anchors' {name} must be positive numbers, not {values}.")

    def shapes(self, levels: Sequence[int]) -> list[list[Shape]]:
        sides = [self.size * 2**level * self.pixel_scale for level in levels]
        return [[stretched(side * scale, ratio) for scale in self.scales for ratio in self.ratios] for side in sides]


@dataclass(frozen=True)
class SSDAnchors(Prior):
    """SSD's scale formula: level k of m has scale s_k = min + (max - min)(k - 1)/(m - 1), as a share of the image.

    A cell holds that scale at each of `ratios`, and a square of scale sqrt(s_k s_k+1). All levels but the first and
    the last two add `middle_ratios`.
    """

    min_scale: float = 0.2
    max_scale: float = 0.9
    ratios: Sequence[float] = (1, 2, 1 / 2)
    middle_ratios: Sequence[float] = (3, 1 / 3)
    relative = True

    def __post_init__(self) -> None:
        require(
            0 < self.min_scale < self.max_scale,
            f"SSD's min_scale={self.min_scale} must lie between 0 and max_scale={self.max_scale}.",
        )
        require(min(1, 1, *self.ratios, *self.middle_ratios) > 0, "SSD's ratios and middle_ratios must be positive.")

    def shapes(self, levels: Sequence[int]) -> list[list[Shape]]:
        step = (self.max_scale - self.min_scale) / max(len(levels) - 1, 1)
        scales = [self.min_scale + k * step for k in range(len(levels) + 1)]
        cells = []
        for k in range(len(levels)):
            ratios = [*self.ratios, *(self.middle_ratios if 0 < k < len(levels) - 2 else ())]
            between = math.sqrt(scales[k] * scales[k + 1])
            cells.append([*(stretched(scales[k], ratio) for ratio in ratios), Shape(between, between)])
        return cells


def stretched(side: float, ratio: float) -> Shape:
    """The shape with area side**2 whose height is `ratio` times its width."""
    return Shape(side / math.sqrt(ratio), side * math.sqrt(ratio))
