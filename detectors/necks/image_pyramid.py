"""What anchors and feature pyramids replaced: one sliding-window detector, run over rescaled copies of the image."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

from detectors.necks.base import RunBackbone, pyramid
from detectors.necks.single import Single


class ImagePyramid(Single):
    """Every level is the backbone's map of one `stride`, from an image scaled so that a cell spans 2**level pixels of
    the original. Objects of every level thus look the same size to the same weights."""

    def __init__(
        self, in_channels: dict[int, int], levels: Sequence[int], channels: int = 256, stride: int = 8
    ) -> None:
        super().__init__(in_channels, levels, channels, stride)
        self.maps = pyramid(levels)
        self.input_strides = ()  # it runs the backbone on rescaled images, whose maps are not cached

    def forward(self, images: Tensor, backbone: RunBackbone) -> list[Tensor]:
        maps = []
        for feature_map in self.maps:
            stride, (height, width) = feature_map.stride, images.shape[2:]
            scaled = F.pad(images, (0, -width % stride, 0, -height % stride))  # to whole cells, for an exact stride
            if stride > self.last_stride:
                scaled = F.avg_pool2d(scaled, stride // self.last_stride)
            elif stride < self.last_stride:
                scaled = F.interpolate(scaled, scale_factor=self.last_stride // stride, mode="bilinear")
            maps += super().forward(scaled, backbone)
        return maps
