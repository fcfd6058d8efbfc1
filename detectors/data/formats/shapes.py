"""`shapes`: generated scenes, so that everything can be tried with no download.

A class is an outline with a hue of its own. Objects vary in size and aspect ratio and overlap one another, on a
mottled ground strewn with grey blobs and coloured strokes. The scenes depend on `seed` and the split alone.
"""

import colorsys
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from detectors.data.dataset import Dataset
from detectors.data.problems import MOST_BOXES
from detectors.data.splits import check_limit
from detectors.errors import choose, require

_TURN = np.linspace(0, 2 * np.pi, 32, endpoint=False)
OUTLINES = {  # each touches all four sides of the unit square
    "rectangle": np.array([(0, 0), (1, 0), (1, 1), (0, 1)]),
    "ellipse": (np.stack([np.cos(_TURN), np.sin(_TURN)], axis=1) + 1) / 2,
    "triangle": np.array([(0.5, 0), (1, 1), (0, 1)]),
    "diamond": np.array([(0.5, 0), (1, 0.5), (0.5, 1), (0, 0.5)]),
}
SPLITS = {"train": 0, "val": 1, "test": 2}
PLACEMENT_TRIES = 8
MOST_IMAGES = 10_000_000
MOST_SIDE = 13_000


def generate_shapes(
    split: str,
    train_images: int = 2000,
    val_images: int = 200,
    side: int = 128,
    objects: tuple[int, int] = (1, 5),
    size: tuple[float, float] = (0.14, 0.5),
    max_aspect: float = 2.5,
    max_overlap: float = 0.3,
    seed: int = 0,
    limit: int | None = None,
) -> Dataset:
    """One split of generated scenes.

    Args:
        objects: the least and the most in a scene; one that finds no room is left out.
        size: the range of sqrt(width * height), as a share of the image's `side`.
        max_aspect: the most that a long side exceeds a short one by, as a factor.
        max_overlap: the most that two boxes share, as a part of the smaller.
    """
    check_limit(limit)
    for name, value, is_valid, valid in (
        ("train_images", train_images, 1 <= train_images <= MOST_IMAGES, f"from 1 to {MOST_IMAGES:,}"),
        ("val_images", val_images, 1 <= val_images <= MOST_IMAGES, f"from 1 to {MOST_IMAGES:,}"),
        ("side", side, 8 <= side <= MOST_SIDE, f"from 8 to {MOST_SIDE:,} pixels"),
        ("objects", list(objects), 0 <= objects[0] <= objects[1] <= MOST_BOXES, f"[least, most], 0 to {MOST_BOXES:,}"),
        ("size", list(size), 0 < size[0] <= size[1] <= 1, "[least, most], above 0 and up to 1"),
        ("max_aspect", max_aspect, 1 <= max_aspect <= 1000, "from 1 to 1,000"),
        ("max_overlap", max_overlap, 0 <= max_overlap <= 1, "from 0 to 1"),
        ("seed", seed, seed >= 0, "0 or more"),
    ):
        require(is_valid, f"data.{name}={value} is out of range. It must be {valid}.")
    key = (seed, choose("split", split, SPLITS))
    count = min(train_images if split == "train" else val_images, limit or np.iinfo(np.int64).max)
    scenes = []
    labels = []
    for image in range(count):
        random = np.random.default_rng([*key, image, 0])
        scenes.append(_place(random, int(random.integers(objects[0], objects[1] + 1)), size, max_aspect, max_overlap))
        labels += random.integers(len(OUTLINES), size=len(scenes[-1])).tolist()
    boxes = np.concatenate([np.empty((0, 4)), *scenes]) * side
    starts = np.cumsum([0, *map(len, scenes)])
    return Dataset(
        classes=tuple(OUTLINES),
        category_ids=tuple(range(1, len(OUTLINES) + 1)),
        image_ids=np.arange(1, count + 1),
        sizes=np.full((count, 2), side),
        starts=starts,
        boxes=boxes,
        areas=boxes[:, 2] * boxes[:, 3],
        labels=np.array(labels, np.int64),
        ignore=np.zeros(len(boxes), bool),
        crowd=np.zeros(len(boxes), bool),
        read_image=_Painter(key, starts, boxes / side, np.array(labels, np.int64)),
    )


def _place(
    random: np.random.Generator, count: int, size: tuple[float, float], max_aspect: float, max_overlap: float
) -> NDArray:
    """[G, 4] x, y, width, height in the unit square, largest first so that small objects are painted on top."""
    sides = np.sort(np.exp(random.uniform(np.log(size[0]), np.log(size[1]), count)))[::-1]
    stretch = max_aspect ** random.uniform(-0.5, 0.5, count)
    boxes = np.empty((0, 4))
    for extent in np.minimum(np.stack([sides * stretch, sides / stretch], axis=1), 1):
        corners = random.random((PLACEMENT_TRIES, 1, 2)) * (1 - extent)
        shared = np.minimum(corners + extent, boxes[:, :2] + boxes[:, 2:]) - np.maximum(corners, boxes[:, :2])
        fits = (shared.clip(0).prod(2) <= max_overlap * extent.prod()).all(1)
        if fits.any():
            boxes = np.vstack([boxes, [*corners[fits.argmax(), 0], *extent]])
    return boxes


@dataclass(frozen=True)
class _Painter:
    """A Dataset's `read_image` that paints each scene when it is asked for."""

    key: tuple[int, int]
    starts: NDArray
    boxes: NDArray  # [M, 4] in the unit square
    labels: NDArray

    def __call__(self, image: int, size: tuple[int, int]) -> Image.Image:
        random = np.random.default_rng([*self.key, image, 1])
        ground = random.integers(60, 160, (6, 6, 1)) + random.integers(0, 30, (6, 6, 3))
        picture = Image.fromarray(ground.astype(np.uint8)).resize(size, Image.Resampling.BILINEAR)
        pen = ImageDraw.Draw(picture)
        for x, y, width, height, grey in random.random((6, 5)):
            blob = np.array([(x, y), (x + width / 4, y + height / 4)]) * size
            pen.ellipse(blob.ravel().tolist(), fill=_colour(0, 0, 0.2 + 0.6 * grey))
        for *ends, hue in random.random((5, 5)):
            pen.line((np.array(ends) * (size * 2)).tolist(), fill=_colour(hue, 0.6, 0.8))
        outlines = list(OUTLINES.values())
        for index in range(self.starts[image], self.starts[image + 1]):
            box = self.boxes[index]
            label = self.labels[index]
            hue = label / len(outlines) + random.uniform(-0.05, 0.05)
            # A pixel's centre is half a pixel inside its corner, and PIL draws a polygon's last row and column too.
            points = box[:2] * size + outlines[label] * np.maximum(box[2:] * size - 1, 0)
            fill = _colour(hue % 1, *random.uniform(0.65, 1, 2))
            pen.polygon(points.round().ravel().tolist(), fill=fill, outline="black")
        return picture


def _colour(hue: float, saturation: float, value: float) -> tuple[int, ...]:
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(hue, saturation, value))
