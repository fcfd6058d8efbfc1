"""Random changes to a training image. They belong to the recipe, so every head sees the same ones."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image, Transpose


@dataclass(frozen=True)
class Sample:
    image: Image  # at its size on the canvas
    boxes: NDArray[np.float64]  # [G, 4] x1, y1, x2, y2
    labels: NDArray[np.int64]  # [G]
    ignore: NDArray[np.bool_]  # [G]

    def clipped(self) -> "Sample":
        """Boxes cut to the image, without those that have no area there."""
        boxes = self.boxes.clip(0, self.image.size * 2).astype(np.float32)  # as the model will see them
        keep = (boxes[:, 2:] > boxes[:, :2]).all(1)
        return Sample(self.image, boxes[keep].astype(np.float64), self.labels[keep], self.ignore[keep])


@dataclass(frozen=True)
class Augment:
    flip: float = 0.5  # the chance of a left-right mirror

    def __call__(self, sample: Sample, random: np.random.Generator) -> Sample:
        if random.random() < self.flip:
            sample = mirror(sample)
        return sample


def mirror(sample: Sample) -> Sample:
    boxes = sample.boxes.copy()
    boxes[:, [0, 2]] = sample.image.width - sample.boxes[:, [2, 0]]
    return replace(sample, image=sample.image.transpose(Transpose.FLIP_LEFT_RIGHT), boxes=boxes)
