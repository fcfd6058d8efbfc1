"""What the loader hands to a model. B is the number of images, G of object slots."""

from typing import NamedTuple

import torch
from torch import Tensor

PADDING = -1


class Targets(NamedTuple):
    boxes: Tensor  # [B, G, 4] x1, y1, x2, y2 on the canvas
    labels: Tensor  # [B, G] class indices, or PADDING
    ignore: Tensor  # [B, G] regions that are neither objects nor background
    keys: Tensor  # [B] seeds for random sampling, fixed by the run's seed, the epoch and the image

    @property
    def is_object(self) -> Tensor:
        """[B, G] neither padding nor an ignore region."""
        return (self.labels != PADDING) & ~self.ignore


class Batch(NamedTuple):
    images: Tensor  # [B, 3, H, W] uint8, channels last; each image lies at the canvas's top left
    sizes: Tensor  # [B, 2] each image's width and height on the canvas; 0 for the blanks that fill a short batch
    targets: Targets

    def to(self, device: torch.device | str) -> "Batch":
        images, sizes, *targets = (x.to(device, non_blocking=True) for x in (self.images, self.sizes, *self.targets))
        return Batch(images, sizes, Targets(*targets))

    def chunks(self, count: int) -> list["Batch"]:
        columns = (x.chunk(count) for x in (self.images, self.sizes, *self.targets))
        return [Batch(images, sizes, Targets(*targets)) for images, sizes, *targets in zip(*columns, strict=True)]


def object_slots(objects: int) -> int:
    """G for a batch whose fullest image has this many objects. Few values occur, since each costs a compile."""
    return next((slots for slots in (8, 32, 128) if objects <= slots), 1 << (objects - 1).bit_length())
