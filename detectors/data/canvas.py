"""How large an image is shown, and on which canvas. Both depend on that image alone. Sizes are (width, height)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

ALIGNMENT = 32  # the backbone's coarsest stride, so that its maps halve exactly


@dataclass(frozen=True)
class Resize:
    """Scale the short side to `short_side`, unless that takes the long side past `image_size`."""

    image_size: int
    short_side: int

    def __call__(self, sizes: NDArray) -> NDArray[np.int64]:
        """[..., 2] -> [..., 2]"""
        scale = np.minimum(self.short_side / sizes.min(-1), self.image_size / sizes.max(-1))
        return np.maximum(np.round(sizes * scale[..., None]), 1).astype(np.int64)

    @property
    def canvases(self) -> NDArray[np.int64]:
        """[3, 2] a wide, a tall and a squarer one, smallest first. Every resized image fits one of them."""
        long, short = self.image_size, self.short_side
        shapes: list[tuple[float, float]]
        if short <= 3 / 4 * long:
            shapes = [(4 / 3 * short, short), (long, short), (short, long)]
        else:
            shapes = [(long, 3 / 4 * long), (3 / 4 * long, long), (long, long)]
        return np.array([[math.ceil(side / ALIGNMENT) * ALIGNMENT for side in shape] for shape in shapes])

    def canvas_of(self, sizes: NDArray) -> NDArray[np.int64]:
        """For original sizes [..., 2], the index [...] of the first canvas that holds the resized image."""
        return (self(sizes)[..., None, :] <= self.canvases).all(-1).argmax(-1)
