"""What the loader hands to a model. B is the number of images, G of object slots."""

import math
from operator import itemgetter
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

PADDING = -1


class Targets(NamedTuple):
    """A batch's ground truth, padded to G objects an image."""

    boxes: Tensor  # [B, G, 4] x1, y1, x2, y2 on the canvas
    labels: Tensor  # [B, G] class indices, or PADDING
    ignore: Tensor  # [B, G] regions that are neither objects nor background
    keys: Tensor  # [B] seeds for random sampling, fixed by the run's seed, the epoch and the image

    @property
    def is_object(self) -> Tensor:
        """[B, G] neither padding nor an ignore region."""
        return (self.labels != PADDING) & ~self.ignore


class Batch(NamedTuple):
    """Images on one canvas, with their targets."""

    images: Tensor  # [B, 3, H, W] uint8, channels last; each image lies at the canvas's top left
    sizes: Tensor  # [B, 2] each image's width and height on the canvas; 0 for the blanks that fill a short batch
    targets: Targets
    features: dict[int, Tensor] | None = None  # a frozen backbone's maps by stride; `images` is then [B, 0, H, W]

    def to(self, device: torch.device | str) -> "Batch":
        return tree_map_only(Tensor, lambda x: x.to(device, non_blocking=True), self)

    def chunks(self, count: int) -> list["Batch"]:
        size = math.ceil(len(self.sizes) / count)
        parts = [slice(start, start + size) for start in range(0, len(self.sizes), size)]
        return [tree_map_only(Tensor, itemgetter(part), self) for part in parts]


def object_slots(objects: int) -> int:
    """G for a batch whose fullest image has this many objects. Few values occur, since each costs a compile."""
    return next((slots for slots in (8, 32, 128) if objects <= slots), 1 << (objects - 1).bit_length())
