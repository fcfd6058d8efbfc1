"""Labels as training sees them, without augmentation and without pixels. M is the number of boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from detectors.data.batch import PADDING, Batch, Targets
from detectors.data.canvas import Resize
from detectors.data.dataset import Dataset
from detectors.errors import require


@dataclass(frozen=True, eq=False)
class ResizedLabels:
    """A data set's boxes at the recipe's image size, and the images among them that are counted."""

    dataset: Dataset
    resize: Resize
    images: NDArray[np.int64]  # those that are counted
    sizes: NDArray[np.int64]  # [I, 2] of all images, resized
    boxes: NDArray[np.float32]  # [M, 4] clipped and resized

    @staticmethod
    def of(dataset: Dataset, resize: Resize, max_images: int | None = None) -> "ResizedLabels":
        whole = max_images is None or (type(max_images) is int and max_images > 0)
        require(whole, f"images={max_images} must be a whole number from 1, auto, or null for all.")
        sizes = resize(dataset.sizes)
        boxes = dataset.clipped_corners() * np.tile(sizes / dataset.sizes, 2)[dataset.image_of_objects()]
        scenes = ResizedLabels(
            dataset, resize, spread(np.arange(len(dataset)), max_images), sizes, boxes.astype(np.float32)
        )
        way_out = f" images={max_images} is too few: raise it." if len(scenes.images) < len(dataset) else ""
        require(scenes.objects.any(), f"These labels have no object to look at.{way_out}")
        return scenes

    @cached_property
    def shapes(self) -> NDArray[np.float32]:
        """[M, 2] widths and heights."""
        return self.boxes[:, 2:] - self.boxes[:, :2]

    @cached_property
    def objects(self) -> NDArray[np.bool_]:
        """[M] the boxes that should be learned: on a counted image, with some area there, and no ignore regions."""
        counted = np.isin(self.dataset.image_of_objects(), self.images)
        return counted & (self.shapes > 0).all(1) & ~self.dataset.ignore

    def batch(self, images: Sequence[int], slots: int | None = None) -> tuple[Batch, NDArray[np.int64]]:
        """Images of one canvas, and the index [B, G] of the box in each slot. G is as small as it can be."""
        starts = self.dataset.starts[images]
        ends = self.dataset.starts[np.add(images, 1)]
        index = starts[:, None] + np.arange(slots or max(1, (ends - starts).max()))
        filled = index < ends[:, None]
        index = np.where(filled, index, 0)
        boxes = self.boxes[index]
        filled &= (boxes[..., 2:] > boxes[..., :2]).all(2)
        labels = np.where(filled, self.dataset.labels[index], PADDING)
        ignore = self.dataset.ignore[index] & filled
        targets = Targets(*map(torch.from_numpy, (boxes * filled[..., None], labels, ignore, starts)))
        width, height = self.resize.canvases[self.resize.canvas_of(self.dataset.sizes[images[0]])].tolist()
        blank = torch.zeros((), dtype=torch.uint8).expand(len(images), 3, height, width)
        return Batch(blank, torch.from_numpy(self.sizes[images]).float(), targets), index


def images_within(dataset: Dataset, images: int, boxes: int) -> int:
    """How many images to count, so that they number `images` at most and hold about `boxes` at most."""
    return max(1, min(images, boxes * len(dataset) // max(1, len(dataset.boxes))))


def spread(values: NDArray[np.int64], limit: int | None) -> NDArray[np.int64]:
    """All of them, or `limit` at even steps."""
    if limit is None or limit >= len(values):
        return values
    return values[np.linspace(0, len(values) - 1, limit).round().astype(int)]
