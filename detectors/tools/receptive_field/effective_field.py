"""The effective receptive field (Luo et al., 2016): how much each pixel moves a cell, averaged over real images."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from detectors.data.canvas import ALIGNMENT
from detectors.tools.receptive_field.probe import FrozenNormStatistics, Probe, input_gradient
from detectors.tools.receptive_field.theoretical_field import Span, support

TWO_SIGMA = 0.9545  # of a Gaussian's mass lies within two standard deviations
FAINT = 1 - TWO_SIGMA


@dataclass
class EffectiveField:
    """The sum of some cells' gradients, each laid with its cell's center on the middle of `total`."""

    stride: int
    total: NDArray[np.float32] = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    supports: list[tuple[int, Span]] = field(default_factory=list)  # each cell's column, and what its gradient reached
    at_edge: list[float] = field(default_factory=list)  # each gradient at the input's edge, as a share of its peak
    support_cut_off: bool = False

    def add(self, gradient: Tensor, row: int, column: int) -> None:
        """A cell's `input_gradient` [H, W]. One with no gradient, as behind inactive ReLUs, is not counted."""
        if (span := support(gradient, column, self.stride)) is None:
            return
        self.supports.append((column, span))
        self.support_cut_off |= bool(gradient[:, [0, -1]].any())
        self.at_edge.append(max(float(line[[0, -1]].max() / line.max()) for line in (gradient.sum(0), gradient.sum(1))))
        height, width = gradient.shape
        y, x = (cell * self.stride + self.stride // 2 for cell in (row, column))
        self.total = np.pad(self.total, max(0, max(y, x, height - y, width - x) - self.radius))
        top = self.radius - y
        left = self.radius - x
        self.total[top : top + height, left : left + width] += gradient.numpy()

    @property
    def radius(self) -> int:
        return len(self.total) // 2

    @property
    def size_by_mass(self) -> float:
        """The width that holds the central 95.45% of the gradient; of across and down, the geometric mean. For a
        Gaussian it is 4 standard deviations."""
        return math.sqrt(math.prod(np.ptp(self._quantiles(axis, [FAINT / 2, 1 - FAINT / 2])) for axis in (0, 1)))

    @property
    def size_by_peak(self) -> float:
        """The root of the number of pixels above 4.55% of the peak. For a Gaussian it is 4.41 standard deviations."""
        return math.sqrt((self.total > FAINT * self.total.max()).sum())

    @property
    def center(self) -> tuple[float, float]:
        """x and y, from the cell's center, of the lines that halve the gradient."""
        x, y = (float(self._quantiles(axis, [0.5])[0]) for axis in (0, 1))
        return x, y

    @property
    def cut_off(self) -> bool:
        """Whether the gradient is more than faint where the input ends, so that the sizes are too small."""
        return bool(np.mean(self.at_edge) > FAINT)

    def _quantiles(self, axis: int, shares: Sequence[float]) -> NDArray[np.float64]:
        """In pixels from the middle, once `axis` is summed away."""
        mass = np.concatenate([[0], self.total.sum(axis, dtype=np.float64).cumsum()])
        return np.interp(shares, mass / mass[-1], np.arange(-self.radius, self.radius + 1))


class Cell(NamedTuple):
    """A cell to measure, and the field that it adds to."""

    image: int
    level: int  # among the probe's
    x: float  # any point of the cell, on the canvas
    y: float
    field: EffectiveField
    channel: int | None = None  # or all


def measure(
    probe: Probe,
    canvas_of: Callable[[int], Tensor],
    cells: Sequence[Cell],
    margin: int = 0,
    progress: Callable[[int], object] = lambda cells: None,
) -> None:
    """Adds each cell's gradient to its field.

    Args:
        canvas_of: an image's index -> uint8 [1, 3, H, W].
        margin: at least this many pixels of mirror images surround the canvas.
    """
    coarsest = max(ALIGNMENT, *(level.stride for level in probe.levels))
    margin = math.ceil(margin / coarsest) * coarsest  # so that each pixel keeps its place in its cell
    for index, group in groupby(sorted(cells, key=lambda cell: cell.image), lambda cell: cell.image):
        mirrored = np.pad(canvas_of(index)[0].numpy(), [(0, 0), (margin, margin), (margin, margin)], "symmetric")
        image = torch.from_numpy(mirrored)[None].float().contiguous(memory_format=torch.channels_last).requires_grad_()
        with FrozenNormStatistics():
            maps = probe(image)
        for cell in group:
            row, column = (int((position + margin) // cell.field.stride) for position in (cell.y, cell.x))
            channels = maps[cell.level][0, :, row, column]
            cell.field.add(
                input_gradient(channels if cell.channel is None else channels[cell.channel], image), row, column
            )
            progress(1)
