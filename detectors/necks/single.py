"""Necks that give one map. The priors of all the head's levels then sit on it together."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from detectors.errors import require
from detectors.necks.base import FeatureMap, Neck, RunBackbone, channels_at
from detectors.ops.layers import Conv2d, group_norm
from detectors.ranges import check_range


class Single(Neck):
    """The backbone's map of one `stride`, through the two convolutions that an FPN level has."""

    def __init__(
        self, in_channels: dict[int, int], levels: Sequence[int], channels: int = 256, stride: int = 16
    ) -> None:
        super().__init__()
        self.channels = channels
        self.maps = [FeatureMap(stride, tuple(levels))]
        self.last_stride = stride
        self.input_strides = [stride]
        self.lateral = Conv2d(channels_at(in_channels, stride), channels, 1)
        self.output = Conv2d(channels, channels, 3)
        self.initialise()

    def forward(self, images: Tensor, backbone: RunBackbone) -> list[Tensor]:
        return [self.output(self.lateral(backbone(images)[self.last_stride]))]


class Passthrough(Neck):
    """YOLOv2's: the stride-16 map is cut to `narrow` channels, folded 2x2 and joined to the stride-32 map.

    Priors of levels below 5 are smaller than such a cell, and would miss most objects. A head that has them reads the
    same joined map unfolded again, at stride 16.
    """

    def __init__(
        self, in_channels: dict[int, int], levels: Sequence[int], channels: int = 256, narrow: int = 64
    ) -> None:
        super().__init__()
        check_range("neck.narrow", narrow, 1, 2048)
        self.unfold = 2 if min(levels) < 5 else 1
        self.channels = channels
        self.maps = [FeatureMap(32 // self.unfold, tuple(levels))]
        self.input_strides = [16, 32]
        self.narrow = Conv2d(channels_at(in_channels, 16), narrow, 1)
        self.output = Conv2d((4 * narrow + channels_at(in_channels, 32)) // self.unfold**2, channels, 3)
        self.initialise()

    def forward(self, images: Tensor, backbone: RunBackbone) -> list[Tensor]:
        features = backbone(images)
        joined = torch.cat([F.pixel_unshuffle(self.narrow(features[16]).relu(), 2), features[32]], dim=1)
        return [self.output(F.pixel_shuffle(joined, self.unfold))]


class Trident(Single):
    """TridentNet (Li et al., 2019): residual blocks with one set of weights run at each dilation. The branches are
    stacked along the batch, and each has a range of object sizes.

    Args:
        ranges: each branch's least and most sqrt(width * height); null for no upper end.
        fast: train every branch on every object, and test with the middle one alone.
    """

    def __init__(
        self,
        in_channels: dict[int, int],
        levels: Sequence[int],
        channels: int = 256,
        blocks: int = 3,
        dilations: Sequence[int] = (1, 2, 3),
        ranges: Sequence[Sequence[float | None]] = ((0, 90), (30, 160), (90, None)),
        pixel_scale: float = 1,
        fast: bool = False,
    ) -> None:
        super().__init__(in_channels, levels, channels, stride=16)
        require(
            len(dilations) == len(ranges) and min(dilations, default=0) > 0 and all(len(pair) == 2 for pair in ranges),
            f"neck.ranges={ranges} needs a [least, most] for each of neck.dilations={dilations}, which are positive.",
        )
        check_range("neck.blocks", blocks, 1, 32)
        check_range("neck.pixel_scale", pixel_scale, 0.01, 100)
        for dilation, (least, most) in zip(dilations, ranges, strict=True):
            check_range("neck.dilations", dilation, 1, 32)
            require(
                0 <= (least or 0) < (math.inf if most is None else most),
                f"neck.ranges holds [{least}, {most}]. Each must be [least, most], from 0 up.",
            )
        self.convs: Any = nn.ModuleList(nn.Conv2d(channels, channels, 3, bias=False) for _ in range(blocks))
        self.norms = nn.ModuleList(group_norm(channels) for _ in range(blocks))
        self.initialise()
        self.dilations = self.test_dilations = list(dilations)
        self.train_ranges = self.test_ranges = [
            ((least or 0) * pixel_scale, (most or math.inf) * pixel_scale) for least, most in ranges
        ]
        if fast:
            self.test_dilations = [dilations[len(dilations) // 2]]
            self.train_ranges, self.test_ranges = [(0, math.inf)] * len(dilations), [(0, math.inf)]

    def forward(self, images: Tensor, backbone: RunBackbone) -> list[Tensor]:
        shared, branches = self.lateral(backbone(images)[self.last_stride]), []
        for dilation in self.dilations if self.training else self.test_dilations:
            x = shared
            for conv, norm in zip(self.convs, self.norms, strict=True):
                x = x + F.conv2d(norm(x).relu(), conv.weight, padding=dilation, dilation=dilation)
            branches.append(x)
        return [self.output(torch.cat(branches))]
