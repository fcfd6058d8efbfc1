"""The feature pyramid network (Lin et al., 2017)."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from detectors.backbones import Backbone
from detectors.necks.base import Neck, pyramid

TOP = 5  # the backbone's coarsest level


class FPN(Neck):
    """P2 to P5 fuse the backbone's maps from the top down. P6 and above are stride-2 convolutions on P5."""

    def __init__(self, in_channels: dict[int, int], levels: Sequence[int], channels: int = 256) -> None:
        super().__init__()
        self.channels, self.maps, self.levels = channels, pyramid(levels), list(levels)
        self.fused_levels = list(range(TOP, min(*levels, TOP) - 1, -1))
        self.lateral, self.output, self.extra = nn.ModuleDict(), nn.ModuleDict(), nn.ModuleDict()
        for level in self.fused_levels:
            self.lateral[f"p{level}"] = nn.Conv2d(in_channels[2**level], channels, 1)
            if level in levels or level == TOP < max(levels):
                self.output[f"p{level}"] = nn.Conv2d(channels, channels, 3, padding=1)
        for level in range(TOP + 1, max(levels) + 1):
            self.extra[f"p{level}"] = nn.Conv2d(channels, channels, 3, stride=2, padding=1)
        self.initialise()

    def forward(self, images: Tensor, backbone: Backbone) -> list[Tensor]:
        features = backbone(images)
        maps: dict[int, Tensor] = {}
        above = None
        for level in self.fused_levels:
            fused = self.lateral[f"p{level}"](features[2**level])
            if above is not None:
                fused = fused + F.interpolate(above, scale_factor=2)
            if f"p{level}" in self.output:
                maps[level] = self.output[f"p{level}"](fused)
            above = fused
        for level, conv in enumerate(self.extra.values(), TOP + 1):
            maps[level] = conv(maps[TOP] if level == TOP + 1 else maps[level - 1].relu())
        return [maps[level] for level in self.levels]
