"""What a head may expect of a neck."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from detectors.backbones.base import Features
from detectors.errors import require

RunBackbone = Callable[[Tensor], Features]


@dataclass(frozen=True)
class FeatureMap:
    """One map that a neck returns. On an H x W canvas it has ceil(H / stride) x ceil(W / stride) cells."""

    stride: int
    levels: tuple[int, ...]  # whose priors sit on it; in a pyramid, only the level with 2**level == stride


def pyramid(levels: Sequence[int]) -> list[FeatureMap]:
    return [FeatureMap(2**level, (level,)) for level in levels]


def channels_at(in_channels: dict[int, int], stride: int) -> int:
    require(
        stride in in_channels,
        f"The neck needs a map of stride {stride}, and the backbone has {list(in_channels)}. Choose another of either.",
    )
    return in_channels[stride]


class Neck(nn.Module):
    """Built from the backbone's `in_channels` by stride, the `levels` that the head names, and a width."""

    channels: int
    maps: list[FeatureMap]
    last_stride = 32  # of the backbone's maps that it reads
    # The maps that it reads, if it runs the backbone once, on the images as they come. Only then can they be cached.
    input_strides: Sequence[int] = ()
    # A neck with branches stacks them along the batch, and gives each one's range of object sizes.
    train_ranges: Sequence[tuple[float, float]] = ()
    test_ranges: Sequence[tuple[float, float]] = ()

    def forward(self, images: Tensor, backbone: RunBackbone) -> list[Tensor]:
        """One [B, channels, h, w] tensor for each of `maps`. The neck decides how often `backbone` runs."""
        raise NotImplementedError

    def initialise(self) -> None:
        """Draw each convolution from the seed and its own name, so that heads which read different levels still
        start from the same values in the layers that they share."""
        for name, layer in self.named_modules():
            if isinstance(layer, nn.Conv2d):
                generator = torch.Generator().manual_seed(zlib.crc32(f"{torch.initial_seed()} {name}".encode()))
                nn.init.kaiming_uniform_(layer.weight, a=1, generator=generator)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)
