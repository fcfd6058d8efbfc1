"""Predictors: the layers of a dense head."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from detectors.errors import choose
from detectors.heads.checks import check_positive
from detectors.ops.layers import Conv2d, compiling_in_half_precision, group_norm, start_small
from detectors.ranges import check_range

Maps = list[Tensor]


class DenseOutputs(NamedTuple):
    """A dense head's raw outputs, in the network's precision. The losses and the decoding convert them."""

    logits: Tensor  # [B, N, C], with one more under softmax
    codes: Tensor  # [B, N, code_size]
    quality: Tensor  # [B, N, 1], or [B, N, 0] for a head without
    guides: Any = None  # [B, N, 3] Guided Anchoring's location logit and shape


class BiasInit(NamedTuple):
    """The initial bias, and so the number, of each of a prior's outputs."""

    logits: list[float]
    codes: list[float]
    quality: list[float]


class Predictor(nn.Module):
    """Feature maps -> outputs. Built from the neck's `channels`, each map's priors `per_cell`, and `bias_init`.

    It works in two halves, so that Guided Anchoring can adapt the features between them.
    """

    branches = 1

    def hidden(self, features: Maps) -> list[Maps]:
        """The maps that each branch's output layer reads, the class branch first."""
        return [features]

    def predict(self, hidden: list[Maps]) -> DenseOutputs:
        raise NotImplementedError

    def forward(self, features: Maps) -> DenseOutputs:
        return self.predict(self.hidden(features))


class Output(Conv2d):
    """An output convolution, with len(bias_init) channels for each of a cell's priors."""

    bias: nn.Parameter

    def __init__(self, channels: int, per_cell: int, bias_init: Sequence[float], kernel: int = 3) -> None:
        super().__init__(channels, per_cell * len(bias_init), kernel)
        start_small(self)
        self.bias = nn.Parameter(torch.tensor(bias_init, dtype=torch.float32).repeat(per_cell))
        self.columns = len(bias_init)

    def forward(self, x: Tensor) -> Tensor:
        spare = -self.out_channels % 8  # tensor cores take channels in eights
        if not (spare and compiling_in_half_precision(x)):
            return super().forward(x)
        weight = F.pad(self.weight, (0, 0, 0, 0, 0, 0, 0, spare))
        bias = F.pad(self.bias, (0, spare))
        return self.convolve(x, weight, bias)[:, : self.out_channels]

    def rows(self, x: Tensor, per_cell: int = 1) -> Tensor:
        """[B, channels, h, w] -> [B, h * w * A, columns]. A map with fewer priors a cell uses the first ones."""
        return self(x)[:, : per_cell * self.columns].permute(0, 2, 3, 1).reshape(len(x), -1, self.columns)


class Towers(Predictor):
    """RetinaNet's and FCOS's: a class tower and a box tower, each shared by all maps.

    Args:
        level_scale: multiply each map's codes by a learned scalar of its own.
        quality_tower: which of the two predicts the quality, `box` or `class`.
        init_std: of the towers' first weights; see `tower`.
    """

    branches = 2

    def __init__(
        self,
        channels: int,
        per_cell: Sequence[int],
        bias_init: BiasInit,
        depth: int = 4,
        group_norm: bool = True,
        level_scale: bool = True,
        quality_tower: str = "box",
        init_std: float | None = None,
    ) -> None:
        super().__init__()
        check_range("head.predictor.depth", depth, 0, 64)
        check_positive("head.predictor.init_std", init_std, 10)
        self.per_cell = list(per_cell)
        self.bias_init = bias_init
        on_box = choose("head.predictor.quality_tower", quality_tower, {"box": True, "class": False})
        self.class_tower = tower(channels, depth, group_norm, init_std)
        self.box_tower = tower(channels, depth, group_norm, init_std)
        self.class_output = Output(channels, max(per_cell), bias_init.logits + ([] if on_box else bias_init.quality))
        self.box_output = Output(channels, max(per_cell), bias_init.codes + (bias_init.quality if on_box else []))
        self.scales = nn.Parameter(torch.ones(len(per_cell))) if level_scale else None

    def hidden(self, features: Maps) -> list[Maps]:
        return [[self.class_tower(x) for x in features], [self.box_tower(x) for x in features]]

    def predict(self, hidden: list[Maps]) -> DenseOutputs:
        num_logits = len(self.bias_init.logits)
        code_size = len(self.bias_init.codes)
        class_rows = torch.cat([*map(self.class_output.rows, hidden[0], self.per_cell)], dim=1)
        box_rows = [*map(self.box_output.rows, hidden[1], self.per_cell)]
        codes = [x[..., :code_size] for x in box_rows]
        if self.scales is not None:
            codes = [x * self.scales[level] for level, x in enumerate(codes)]
        # One of the two has the quality's column, and the other has none.
        quality = [class_rows[..., num_logits:], torch.cat([x[..., code_size:] for x in box_rows], dim=1)]
        return DenseOutputs(class_rows[..., :num_logits], torch.cat(codes, dim=1), torch.cat(quality, dim=2))


class SharedConv(Predictor):
    """The RPN's: one 3x3 convolution with ReLU and one 1x1 output, shared by all maps."""

    def __init__(self, channels: int, per_cell: Sequence[int], bias_init: BiasInit) -> None:
        super().__init__()
        self.per_cell = list(per_cell)
        self.bias_init = bias_init
        self.conv = tower(channels, depth=1, normalize=False)
        self.output = Output(channels, max(per_cell), [value for part in bias_init for value in part], kernel=1)

    def hidden(self, features: Maps) -> list[Maps]:
        return [[self.conv(x) for x in features]]

    def predict(self, hidden: list[Maps]) -> DenseOutputs:
        return _split_outputs([*map(self.output.rows, hidden[0], self.per_cell)], self.bias_init)


class PerLevelConv(Predictor):
    """SSD's and YOLO's: each map has one 3x3 output convolution of its own."""

    def __init__(self, channels: int, per_cell: Sequence[int], bias_init: BiasInit) -> None:
        super().__init__()
        self.per_cell = list(per_cell)
        self.bias_init = bias_init
        values = [value for part in bias_init for value in part]
        self.outputs: Any = nn.ModuleList(Output(channels, count, values) for count in per_cell)

    def predict(self, hidden: list[Maps]) -> DenseOutputs:
        return _split_outputs([*map(Output.rows, self.outputs, hidden[0], self.per_cell)], self.bias_init)


def _split_outputs(rows: list[Tensor], bias_init: BiasInit) -> DenseOutputs:
    return DenseOutputs(*torch.cat(rows, dim=1).split([len(part) for part in bias_init], dim=2))


def tower(channels: int, depth: int, normalize: bool, init_std: float | None = None) -> nn.Sequential:
    """3x3 convolutions, each with optional GroupNorm and a ReLU.

    He initialization is the default, as it keeps the activations' scale at any width. Without a norm, the papers' 0.01
    shrinks them threefold a layer at 256 channels, and more when narrower, which slows the start of training.
    """
    std = math.sqrt(2 / (9 * channels)) if init_std is None else init_std
    layers: list[nn.Module] = []
    for _ in range(depth):
        conv = start_small(Conv2d(channels, channels, 3), std)
        layers += [conv, *([group_norm(channels)] if normalize else []), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)
