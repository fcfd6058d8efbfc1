"""One split of a data set, whatever format it came in. I is the number of images, M of objects."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

UserId = int | str
ImageSource = Callable[[int, tuple[int, int]], Image]
"""(image index, (width, height)) -> that image, upright, in RGB, resized."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Annotations exactly as read, in a few flat arrays that loader workers share without copying."""

    classes: tuple[str, ...]
    category_ids: tuple[UserId | None, ...]  # the user's id for each class; None where the files do not name it
    image_ids: NDArray  # [I] the user's ids
    sizes: NDArray[np.int64]  # [I, 2] width, height
    starts: NDArray[np.int64]  # [I + 1] image i owns the objects starts[i]:starts[i + 1]
    boxes: NDArray[np.float64]  # [M, 4] x, y, width, height in pixels, not clipped
    areas: NDArray[np.float64]  # [M] what decides small, medium or large
    labels: NDArray[np.int64]  # [M] index into classes
    ignore: NDArray[np.bool_]  # [M] crowd, `ignore` or `difficult`
    crowd: NDArray[np.bool_]  # [M] the ignore regions that match by overlap when scored
    read_image: ImageSource | None = None  # None for labels with no images
    problems: tuple[str, ...] = ()  # oddities that did not stop the reading, a sentence each

    def __len__(self) -> int:
        return len(self.sizes)

    def objects_of(self, image: int) -> slice:
        return slice(self.starts[image], self.starts[image + 1])
