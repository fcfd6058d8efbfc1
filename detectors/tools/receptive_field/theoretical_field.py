"""The theoretical receptive field: the pixels from which any path through the layers leads to a cell.

Adding up kernels and strides needs a rule for every layer, and for every way of joining them. Instead, a copy of the
network is changed so that no path is blocked, and a cell's gradient is followed back along a strip of noise. Only the
width is found: the kernels are taken to be square.
"""

import copy
from collections.abc import Callable, Sequence
from statistics import mean
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from detectors.data.canvas import ALIGNMENT
from detectors.tools.receptive_field.probe import FrozenNormStatistics, input_gradient

STRIP_LENGTHS = (512, 1024, 2048, 4096, 8192)


class Span(NamedTuple):
    """A range of columns, in pixels from a cell's left edge. Pixel x covers x to x + 1."""

    start: int
    end: int

    def holds(self, other: "Span") -> bool:
        return self.start <= other.start and other.end <= self.end


class TheoreticalField(NamedTuple):
    """The spans that a map's cells see. Upsampling makes neighbors differ: cell i has spans[i % len(spans)]."""

    spans: list[Span]

    @property
    def size(self) -> int:
        return max(end - start for start, end in self.spans)

    @property
    def center(self) -> float:
        return mean((start + end) / 2 for start, end in self.spans)

    def span_of(self, cell: int) -> Span:
        return self.spans[cell % len(self.spans)]


def period(stride: int) -> int:
    """After how many cells a map's pattern repeats: as many as share one cell of the backbone's coarsest map."""
    return max(1, ALIGNMENT // stride)


def theoretical_fields(network: nn.Module, strides: Sequence[int]) -> list[TheoreticalField | None]:
    """For a network that takes images [1, 3, H, W] to maps [1, C, h, w] of these strides.

    A field is None if the longest strip does not hold it, as after global pooling or attention.
    """
    random = torch.Generator().manual_seed(0)
    network = _with_random_weights(network, random)
    fields: list[TheoreticalField | None] = [None] * len(strides)
    for length in STRIP_LENGTHS:
        strip = (255 * torch.rand(1, 3, ALIGNMENT, length, generator=random)).requires_grad_()
        with _OpenPaths():
            maps = network(strip)
        fields = [field or _field(x, stride, strip) for field, x, stride in zip(fields, maps, strides, strict=True)]
        if all(fields):
            break
    return fields


def support(gradient: Tensor, cell: int, stride: int) -> Span | None:
    """The columns of [H, W] that are not zero, if any."""
    columns = (gradient.any(0).nonzero()[:, 0] - cell * stride).tolist()
    return Span(columns[0], columns[-1] + 1) if columns else None


def _field(cells: Tensor, stride: int, strip: Tensor) -> TheoreticalField | None:
    length = strip.shape[3]
    middle = cells.shape[3] // 2
    spans = []
    for cell in range(middle, middle + period(stride)):
        channels = cells[0, :, :, cell]
        # Unequal shares, since the plain sum of a LayerNorm's channels may be constant.
        span = support(input_gradient(channels * torch.arange(1, len(channels) + 1)[:, None], strip), cell, stride)
        if span is None or cell * stride + span.start < stride or cell * stride + span.end > length - stride:
            return None  # within a stride of either end, the padding may have hidden some of it
        spans.append(span)
    return TheoreticalField(spans)


@torch.no_grad()
def _with_random_weights(network: nn.Module, random: torch.Generator) -> nn.Module:
    """A weight of zero, which is how many residual branches start, would hide the paths through it."""
    network = copy.deepcopy(network).eval().requires_grad_(False)
    for parameter in network.parameters():
        if parameter.ndim > 1:
            parameter.copy_(torch.randn(parameter.shape, generator=random) * parameter[0].numel() ** -0.5)
        else:
            parameter.fill_(0.5)
    for name, layer in network.named_modules():
        if name.endswith(".offsets"):  # a deformable convolution then samples its regular grid
            nn.init.zeros_(layer.get_parameter("weight"))
    return network


class _OpenPaths(FrozenNormStatistics):
    """ReLU passes everything. Max pooling may stay: on noise, some channel has its maximum in each column."""

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__.rstrip("_") in ("relu", "relu6", "hardtanh"):
            return args[0]
        return super().__torch_function__(func, types, args, kwargs)
