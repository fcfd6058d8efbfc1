"""Where may a box start? A prior lists the shapes that each cell of a pyramid level holds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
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
    the last two add `middle_ratios`. For a denser small end, `first_scale` gives the first level a scale of its own,
    and the formula spans the others.
    """

    min_scale: float = 0.2
    max_scale: float = 0.9
    ratios: Sequence[float] = (1, 2, 1 / 2)
    middle_ratios: Sequence[float] = (3, 1 / 3)
    first_scale: float | None = None
    relative = True

    def __post_init__(self) -> None:
        require(
            0 < self.min_scale < self.max_scale,
            f"SSD's min_scale={self.min_scale} must lie between 0 and max_scale={self.max_scale}.",
        )
        require(self.first_scale is None or self.first_scale > 0, f"first_scale={self.first_scale} must be positive.")
        require(min(1, 1, *self.ratios, *self.middle_ratios) > 0, "SSD's ratios and middle_ratios must be positive.")

    def shapes(self, levels: Sequence[int]) -> list[list[Shape]]:
        scales = [] if self.first_scale is None else [self.first_scale]
        spanned = len(levels) - len(scales)
        step = (self.max_scale - self.min_scale) / max(spanned - 1, 1)
        scales += [self.min_scale + k * step for k in range(spanned + 1)]
        cells = []
        for k in range(len(levels)):
            ratios = [*self.ratios, *(self.middle_ratios if 0 < k < len(levels) - 2 else ())]
            between = math.sqrt(scales[k] * scales[k + 1])
            cells.append([*(stretched(scales[k], ratio) for ratio in ratios), Shape(between, between)])
        return cells


@dataclass(frozen=True)
class ListedAnchors(Prior):
    """YOLO's: widths and heights in pixels, dealt out evenly by area, the smallest to the finest level."""

    sizes: Sequence[tuple[float, float]]
    pixel_scale: float = 1

    def shapes(self, levels: Sequence[int]) -> list[list[Shape]]:
        anchors = _by_area(self.sizes, self.pixel_scale)
        return [[a for i, a in enumerate(anchors) if i * len(levels) // len(anchors) == k] for k in range(len(levels))]


@dataclass(frozen=True)
class FittedAnchors(Prior):
    """`k` anchors from k-means on the training boxes. A run fits them when it starts, and stores them as `sizes`.

    Each goes to the level where its side is nearest to `size` strides, so some levels may get none.
    """

    sizes: Sequence[tuple[float, float]] | None = None  # in pixels at the recipe's image size
    k: int = 9
    seed: int = 0
    size: float = 5  # the middle of RetinaNet's three scales
    pixel_scale: float = 1

    def shapes(self, levels: Sequence[int]) -> list[list[Shape]]:
        require(self.sizes is not None, "These anchors are not fitted yet: train with them, or give head.prior.sizes.")

        def level_of(anchor: Shape) -> int:
            stride = math.sqrt(anchor.width * anchor.height) / (self.size * self.pixel_scale)
            return min(levels, key=lambda level: abs(level - math.log2(stride)))

        return [[anchor for anchor in _by_area(self.sizes or (), 1) if level_of(anchor) == level] for level in levels]


def densified(cells: list[list[Shape]], factors: Sequence[int]) -> list[list[Shape]]:
    """FaceBoxes' remedy for small objects: anchors of the smallest area are repeated factors[0] times each way about
    their cell's centre, those of the next area factors[1] times, and so on."""
    require(all(factor > 0 for factor in factors), f"head.densify={factors} must list positive numbers.")

    areas = sorted(shape.width * shape.height for cell in cells for shape in cell)
    areas = [area for below, area in pairwise([0, *areas]) if not math.isclose(below, area)]

    def copies(shape: Shape) -> list[Shape]:
        matches = (n for area, n in zip(areas, factors, strict=False) if math.isclose(area, shape.width * shape.height))
        n = next(matches, 1)
        return [shape._replace(x=(i + 0.5) / n, y=(j + 0.5) / n) for j in range(n) for i in range(n)]

    return [[copy for shape in cell for copy in copies(shape)] for cell in cells]


def _by_area(sizes: Sequence[tuple[float, float]], scale: float) -> list[Shape]:
    require(sizes and min(map(min, sizes)) > 0, f"The anchors' sizes must be positive [width, height] pairs: {sizes}.")
    return [Shape(width * scale, height * scale) for width, height in sorted(sizes, key=math.prod)]


def stretched(side: float, ratio: float) -> Shape:
    """The shape with area side**2 whose height is `ratio` times its width."""
    return Shape(side / math.sqrt(ratio), side * math.sqrt(ratio))
