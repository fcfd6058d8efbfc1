"""A detector: backbone, neck and head."""

from collections.abc import Collection
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from detectors.backbones.base import IMAGENET_MEAN, IMAGENET_STD, Backbone, Features
from detectors.building import Spec, build
from detectors.errors import require
from detectors.heads import Head
from detectors.heads.branches import Branched
from detectors.necks import Neck
from detectors.ranges import check_range


class Detector(nn.Module):
    """A backbone, a neck and a head. `forward` gives raw outputs, which `head.losses` and `head.detect` take.

    Args:
        layer_norm: normalise each cell of the backbone's maps over its channels. Pretrained maps are small, and
            unequal between stages, which makes a short run's neck slow to start.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Backbone, neck: Neck, head: Head, layer_norm: bool = False) -> None:
        super().__init__()
        self.backbone = backbone
        self.neck = neck
        self.head = head
        self.layer_norm = layer_norm
        self.register_buffer("mean", 255 * torch.tensor(IMAGENET_MEAN)[:, None, None], persistent=False)
        self.register_buffer("std", 255 * torch.tensor(IMAGENET_STD)[:, None, None], persistent=False)
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor, features: Features | None = None, dropout: Tensor | None = None) -> Any:
        """
        Args:
            images: uint8 [B, 3, H, W], with sides that are multiples of 32.
            features: their maps, if those have been computed already; `images` then need hold no pixels.
            dropout: [B, channels or more] a factor for each channel of the maps.
        """
        inputs = images if features else self.normalized(images)

        def backbone(x: Tensor) -> Features:
            assert x is inputs or not features, "A neck that changes its images must leave `input_strides` empty."
            maps = features or self.features(x, self.neck.input_strides)
            if dropout is None:
                return maps
            return {stride: y * dropout[:, : y.shape[1], None, None].to(y.dtype) for stride, y in maps.items()}

        return self.head(self.neck(inputs, backbone))

    def normalized(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std

    def features(self, normalized: Tensor, strides: Collection[int] = ()) -> Features:
        """The backbone's maps of these strides, or all of them."""
        maps = {stride: x for stride, x in self.backbone(normalized).items() if stride in strides or not strides}
        if not self.layer_norm:
            return maps
        return {s: F.layer_norm(x.permute(0, 2, 3, 1), [x.shape[1]]).permute(0, 3, 1, 2) for s, x in maps.items()}

    @property
    def device(self) -> torch.device:
        return self.mean.device


def build_detector(backbone: Spec, neck: Spec, head: Spec, num_classes: int, seed: int = 0) -> Detector:
    """Each part is drawn afresh from the seed, so that its initial values do not depend on the other parts."""
    head = dict(head)
    neck = dict(neck)
    levels = head.pop("levels")
    layer_norm = neck.pop("layer_norm", False)
    require(
        isinstance(levels, list) and levels and levels == [level for level in range(2, 10) if level in levels],
        f"head.levels={levels} must be a list of pyramid levels from 2 to 9, in rising order, such as [3,4,5].",
    )
    require(isinstance(layer_norm, bool), f"neck.layer_norm={layer_norm} must be true or false.")
    if isinstance(neck.get("channels"), int):
        check_range("neck.channels", neck["channels"], 8, 2048)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        backbone_ = build(backbone, "backbone")
        torch.manual_seed(seed)
        neck_ = build(neck, "neck", in_channels=backbone_.channels, levels=levels)
        torch.manual_seed(seed + 2**31)  # or the head's first layer would repeat the backbone's random numbers
        head_ = build(head, "head", num_classes=num_classes, channels=neck_.channels, maps=neck_.maps)
    backbone_.trim(neck_.last_stride)
    if neck_.train_ranges:
        head_ = Branched(head_, neck_.train_ranges, neck_.test_ranges)
    return Detector(backbone_, neck_, head_, layer_norm)
