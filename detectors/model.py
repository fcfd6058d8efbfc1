"""A detector: backbone, neck and head."""

from typing import Any

import torch
from torch import Tensor, nn

from detectors.backbones.base import IMAGENET_MEAN, IMAGENET_STD, Backbone
from detectors.building import Spec, build
from detectors.errors import require
from detectors.heads import Head
from detectors.heads.branches import Branched
from detectors.necks import Neck
from detectors.ranges import check_range


class Detector(nn.Module):
    """`forward` gives raw outputs, which `head.losses` and `head.detect` take."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Backbone, neck: Neck, head: Head) -> None:
        super().__init__()
        self.backbone, self.neck, self.head = backbone, neck, head
        self.register_buffer("mean", 255 * torch.tensor(IMAGENET_MEAN)[:, None, None], persistent=False)
        self.register_buffer("std", 255 * torch.tensor(IMAGENET_STD)[:, None, None], persistent=False)
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Any:
        """uint8 images [B, 3, H, W], with sides that are multiples of 32."""
        return self.head(self.neck((images - self.mean) / self.std, self.backbone))

    @property
    def device(self) -> torch.device:
        return self.mean.device


def build_detector(backbone: Spec, neck: Spec, head: Spec, num_classes: int, seed: int = 0) -> Detector:
    """Each part is drawn afresh from the seed, so that its initial values do not depend on the other parts."""
    head = dict(head)
    levels = head.pop("levels")
    require(
        isinstance(levels, list) and levels and levels == [level for level in range(2, 10) if level in levels],
        f"head.levels={levels} must be a list of pyramid levels from 2 to 9, in rising order, such as [3,4,5].",
    )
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
    return Detector(backbone_, neck_, head_)
