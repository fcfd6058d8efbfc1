"""Layers that backbones, necks and heads share."""

from typing import TypeVar

from torch import nn

Layer = TypeVar("Layer", nn.Conv2d, nn.Linear)


def group_norm(channels: int) -> nn.GroupNorm:
    """The papers' 32 groups at 256 channels or more. Narrower layers keep 8 channels a group, so that a group of a
    1x1 map still has something to normalise."""
    most = min(32, max(1, channels // 8))
    return nn.GroupNorm(max(groups for groups in range(1, most + 1) if channels % groups == 0), channels)


def start_small(layer: Layer, std: float = 0.01) -> Layer:
    """The usual start of a head's layer: small normal weights and no bias."""
    nn.init.normal_(layer.weight, std=std)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer
