"""Anchor generators: each lists the shapes that one cell of each pyramid level holds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from detectors.errors import require
from detectors.heads.checks import MAX_PIXELS, MAX_STRIDES, check_each, check_pixel_scale, check_positive
from detectors.heads.priors import Prior, Shape
from detectors.ranges import check_range

MAX_ANCHORS = 100  # that k-means fits


@dataclass(frozen=True)
class ScaleRatioAnchors(Prior):
    """Anchors of side `size` strides, times each of `scales`, at each ratio of height to width with the area kept."""

    size: float = 8
    scales: Sequence[float] = (1,)
    ratios: Sequence[float] = (0.5, 1, 2)
    pixel_scale: float = 1

    def __post_init__(self) -> None:
        check_positive("head.prior.size", self.size, MAX_STRIDES)
        check_positive("head.prior.scales", self.scales, 1000)
        check_each("head.prior.ratios", self.ratios, 0.001, 1000)
        check_pixel_scale("head.prior", self.pixel_scale)
        require(self.scales and self.ratios, "head.prior.scales and head.prior.ratios must each list a number.")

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
        check_positive("head.prior.min_scale", self.min_scale, 2)
        check_positive("head.prior.max_scale", self.max_scale, 2)
        check_positive("head.prior.first_scale", self.first_scale, 2)
        check_each("head.prior.ratios", self.ratios, 0.001, 1000)
        check_each("head.prior.middle_ratios", self.middle_ratios, 0.001, 1000)
        require(
            self.min_scale < self.max_scale,
            f"head.prior.min_scale={self.min_scale} must be below head.prior.max_scale={self.max_scale}.",
        )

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
    """YOLO's: widths and heights in pixels, split evenly by area, the smallest to the finest level."""

    sizes: Sequence[tuple[float, float]]
    pixel_scale: float = 1

    def __post_init__(self) -> None:
        _check_sizes(self.sizes)
        check_pixel_scale("head.prior", self.pixel_scale)

    def shapes(self, levels: Sequence[int]) -> list[list[Shape]]:
        anchors = _by_area(self.sizes, self.pixel_scale)
        return [[a for i, a in enumerate(anchors) if i * len(levels) // len(anchors) == k] for k in range(len(levels))]


@dataclass(frozen=True)
class FittedAnchors(Prior):
    """`k` anchors from k-means on the training boxes. A run fits them when it bias_init, and stores them as `sizes`.

    Each goes to the level where its side is nearest to `size` strides, so some levels may get none.
    """

    sizes: Sequence[tuple[float, float]] | None = None  # in pixels at the recipe's image size
    k: int = 9
    seed: int = 0
    size: float = 5  # the middle of RetinaNet's three scales
    pixel_scale: float = 1

    def __post_init__(self) -> None:
        if self.sizes is not None:
            _check_sizes(self.sizes)
        check_range("head.prior.k", self.k, 1, MAX_ANCHORS)
        check_range("head.prior.seed", self.seed, 0, 2**63)
        check_positive("head.prior.size", self.size, MAX_STRIDES)
        check_pixel_scale("head.prior", self.pixel_scale)

    def shapes(self, levels: Sequence[int]) -> list[list[Shape]]:
        require(self.sizes is not None, "These anchors are not fitted yet: train with them, or give head.prior.sizes.")

        def level_of(anchor: Shape) -> int:
            stride = math.sqrt(anchor.width * anchor.height) / (self.size * self.pixel_scale)
            return min(levels, key=lambda level: abs(level - math.log2(stride)))

        return [[anchor for anchor in _by_area(self.sizes or (), 1) if level_of(anchor) == level] for level in levels]


def _check_sizes(sizes: Sequence[tuple[float, float]]) -> None:
    require(len(sizes), "head.prior.sizes must list a [width, height] pair.")
    check_positive("head.prior.sizes", sizes, MAX_PIXELS)


def _by_area(sizes: Sequence[tuple[float, float]], scale: float) -> list[Shape]:
    return [Shape(width * scale, height * scale) for width, height in sorted(sizes, key=math.prod)]


def stretched(side: float, ratio: float) -> Shape:
    """The shape with area side**2 whose height is `ratio` times its width."""
    return Shape(side / math.sqrt(ratio), side * math.sqrt(ratio))
