"""Priors: the anchors or points from which boxes are regressed, laid over every cell of every feature map."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from detectors.heads.checks import check_each
from detectors.necks import FeatureMap
from detectors.ops.boxes import centers, from_centers


class Shape(NamedTuple):
    """One prior of a cell."""

    width: float
    height: float
    x: float = 0.5  # its center within the cell, from 0 to 1
    y: float = 0.5


class Prior:
    """A prior generator: it lists the shapes in one cell of each pyramid level. `anchors.py` has the anchors."""

    is_anchor: ClassVar[bool] = True  # whether its width and height mean anything
    relative: ClassVar[bool] = False  # whether they are shares of sqrt(image width * image height), not pixels

    def shapes(self, levels: Sequence[int]) -> list[list[Shape]]:
        """For each of the head's levels, the shapes in one cell. Level k has stride 2**k."""
        raise NotImplementedError


@dataclass(frozen=True)
class Points(Prior):
    """One point at each cell's center. Where a box is needed all the same, it is the cell."""

    is_anchor = False

    def shapes(self, levels: Sequence[int]) -> list[list[Shape]]:
        return [[Shape(2**level, 2**level)] for level in levels]


class Priors(NamedTuple):
    """All priors of a batch. A leading axis is 1 where the images share their priors."""

    boxes: Tensor  # [B or 1, N, 4]
    centers: Tensor  # [B or 1, N, 2]
    valid: Tensor  # [B, N] false where the center lies in the padding
    strides: Tensor  # [N]
    image_areas: Tensor  # [B, 1]
    map_shapes: tuple[tuple[int, int, int], ...]  # each map's rows, columns and priors in a cell
    levels: tuple[int, ...]  # each map's pyramid level; the highest, where several share a map
    location_logits: Tensor | None = None  # [B, N] where the priors are predicted, as in Guided Anchoring

    @property
    def counts(self) -> tuple[int, ...]:
        """The number of priors on each map."""
        return tuple(rows * columns * per_cell for rows, columns, per_cell in self.map_shapes)

    @property
    def per_cell(self) -> tuple[int, ...]:
        return tuple(per_cell for _, _, per_cell in self.map_shapes)

    def per_prior(self, values: Sequence[float]) -> Tensor:
        """One value for each map -> [N]."""
        return torch.cat([self.strides.new_full((n,), x) for n, x in zip(self.counts, values, strict=True)])

    @staticmethod
    def of_boxes(boxes: Tensor, valid: Tensor) -> "Priors":
        """Any boxes [B, N, 4], such as proposals, as the priors of one map of stride 1."""
        ones = torch.ones_like(boxes[0, :, 0])
        return Priors(boxes, centers(boxes), valid, ones, ones[:1], ((1, boxes.shape[1], 1),), (0,))


class PriorGrid(nn.Module):
    """Repeats a prior generator's shapes over the canvas, in float32 whatever the network runs in."""

    first_cells: Tensor  # [5, A of all maps] x, y, width, height and stride of the priors in each map's top left cell

    def __init__(self, prior: Prior, maps: Sequence[FeatureMap], densify: Sequence[int] = ()) -> None:
        super().__init__()
        levels = sorted({level for feature_map in maps for level in feature_map.levels})
        shapes = densified(prior.shapes(levels), densify) if densify else prior.shapes(levels)
        cells = [[shape for level in m.levels for shape in shapes[levels.index(level)]] for m in maps]
        if not prior.is_anchor:  # the points of several levels on one map would coincide
            cells = [cell[:1] for cell in cells]
        self.prior = prior
        self.used = [index for index, cell in enumerate(cells) if cell]  # fitted anchors may leave a map empty
        self.maps = [maps[index] for index in self.used]
        self.per_cell = tuple(len(cells[index]) for index in self.used)
        first_cells = [
            (shape.x * m.stride, shape.y * m.stride, shape.width, shape.height, m.stride)
            for m, cell in zip(maps, cells, strict=True)
            for shape in cell
        ]
        self.register_buffer("first_cells", torch.tensor(first_cells).T.contiguous(), persistent=False)

    def forward(self, canvas: Sequence[int], image_sizes: Tensor) -> Priors:
        """The priors on a canvas of (height, width) that holds images of these widths and heights [B, 2]."""
        tables = []
        map_shapes = []
        for m, cell in zip(self.maps, self.first_cells.split(self.per_cell, dim=1), strict=True):
            ys, xs = (torch.arange(-(-side // m.stride), device=cell.device)[:, None] * m.stride for side in canvas)
            x = (cell[0] + xs).flatten()  # [columns * A] along the top row
            y, width, height, stride = cell[1:].repeat(1, xs.shape[0])
            tables.append(torch.stack(torch.broadcast_tensors(x, y + ys, width, height, stride)).flatten(1))
            map_shapes.append((ys.shape[0], xs.shape[0], cell.shape[1]))
        table = torch.cat(tables, dim=1).T[None]  # [1, N, 5]
        points = table[..., :2]
        areas = (image_sizes[:, :1] * image_sizes[:, 1:]).clamp(min=1)
        sizes = table[..., 2:4] * areas.sqrt()[..., None] if self.prior.relative else table[..., 2:4]
        valid = (points[..., 0] < image_sizes[:, :1]) & (points[..., 1] < image_sizes[:, 1:])
        levels = tuple(max(m.levels) for m in self.maps)
        return Priors(from_centers(points, sizes), points, valid, table[0, :, 4], areas, tuple(map_shapes), levels)


def densified(cells: list[list[Shape]], factors: Sequence[int]) -> list[list[Shape]]:
    """FaceBoxes' anchor densification: anchors of the smallest area are repeated factors[0] times each way about
    their cell's center, those of the next area factors[1] times, and so on."""
    check_each("head.densify", factors, 1, 16)
    areas = sorted(shape.width * shape.height for cell in cells for shape in cell)
    areas = [area for below, area in pairwise([0, *areas]) if not math.isclose(below, area)]

    def copies(shape: Shape) -> list[Shape]:
        matches = (n for area, n in zip(areas, factors, strict=False) if math.isclose(area, shape.width * shape.height))
        n = next(matches, 1)
        return [shape._replace(x=(i + 0.5) / n, y=(j + 0.5) / n) for j in range(n) for i in range(n)]

    return [[copy for shape in cell for copy in copies(shape)] for cell in cells]
