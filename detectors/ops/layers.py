"""Layers that backbones, necks and heads share. Each equals PyTorch's own, and only takes a faster route to it."""

from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from detectors.ops.weight_gradients import ProductGradient

Layer = TypeVar("Layer", bound=nn.Conv2d | nn.Linear)

AVX2 = torch.backends.cpu.get_cpu_capability() == "AVX2"
WIDE = 128 * 64  # input times output channels, from which `ProductGradient` is the faster


def compiling_in_half_precision(x: Tensor) -> bool:
    """True as a GPU's step is compiled, where added pointwise work is fused away and layouts decide the speed."""
    return torch.compiler.is_compiling() and torch.is_autocast_enabled(x.device.type)


class Conv2d(nn.Conv2d):
    """An odd, square kernel, padded so that the map's size depends on the stride alone."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1, bias: bool = True) -> None:
        super().__init__(inputs, outputs, kernel, stride, kernel // 2, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.convolve(x, self.weight, self.bias)

    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """This layer's convolution with other weights."""
        learning = self.training and weight.requires_grad and not torch.compiler.is_compiling()
        on_avx2 = AVX2 and x.is_cpu and not torch.is_autocast_enabled("cpu")
        if learning and on_avx2 and self.in_channels * self.out_channels >= WIDE:
            return ProductGradient.apply(x, weight, bias, self.stride[0])
        if self.training and x.is_cpu and x.shape[3] == 1:
            # The same result. Striding across a single column, oneDNN's bfloat16 weight gradient is garbage.
            return F.conv2d(x, weight, bias, (self.stride[0], 1), self.padding)
        return F.conv2d(x, weight, bias, self.stride, self.padding)


class GroupNorm(nn.GroupNorm):
    """CUDA's kernel is channels-first, and costs a copy each way. From each channel's moments, the compiler can fuse
    the norm into its neighbours in any layout."""

    def forward(self, x: Tensor) -> Tensor:
        if not compiling_in_half_precision(x):
            return super().forward(x.float() if x.is_cpu else x)  # a CPU's bfloat16 backward takes five times as long
        x = x.float()
        moments = torch.stack([x.mean((2, 3)), x.square().mean((2, 3))]).unflatten(2, (self.num_groups, -1))
        mean, mean_square = moments.mean(3, keepdim=True).expand_as(moments).flatten(2)  # [B, channels] each
        gain = self.weight * ((mean_square - mean.square()).relu() + self.eps).rsqrt()
        return x * gain[..., None, None] + (self.bias - mean * gain)[..., None, None]


def group_norm(channels: int) -> nn.GroupNorm:
    """The papers' 32 groups at 256 channels or more. Narrower layers keep 8 channels a group, so that a group of a
    1x1 map still has something to normalise."""
    most = min(32, max(1, channels // 8))
    return GroupNorm(max(groups for groups in range(1, most + 1) if channels % groups == 0), channels)


def start_small(layer: Layer, std: float = 0.01) -> Layer:
    """The usual start of a head's layer: small normal weights and no bias."""
    nn.init.normal_(layer.weight, std=std)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer
