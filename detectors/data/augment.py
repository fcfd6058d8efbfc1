"""Random changes to a training image. They belong to the recipe, so every head sees the same ones.

Zooming and cropping only choose a window on the image. The pixels are then resampled once, to a size that fits
where the unchanged image would, so that an image keeps its canvas.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageEnhance

from detectors.ranges import check_range

CANVAS_COLOUR = (124, 116, 104)  # ImageNet's mean, which a model normalises to zero
CROP_IOUS = (None, 0, 0.1, 0.3, 0.5, 0.7, 0.9)  # SSD's choices; None leaves the image whole
CROP_TRIES = 50


class Labels(NamedTuple):
    """A Sample, with its image's size in place of the pixels."""

    size: tuple[int, int]
    boxes: NDArray[np.float64]
    labels: NDArray[np.int64]
    ignore: NDArray[np.bool_]


@dataclass(frozen=True)
class Sample:
    """One image and its objects, as a model will see them."""

    image: Image.Image  # at its size on the canvas
    boxes: NDArray[np.float64]  # [G, 4] x1, y1, x2, y2
    labels: NDArray[np.int64]  # [G]
    ignore: NDArray[np.bool_]  # [G]

    def without_pixels(self) -> Labels:
        return Labels(self.image.size, self.boxes, self.labels, self.ignore)

    def clipped(self) -> "Sample":
        """Boxes cut to the image, without those that have no area there."""
        boxes = self.boxes.clip(0, self.image.size * 2).astype(np.float32)  # as the model will see them
        keep = (boxes[:, 2:] > boxes[:, :2]).all(1)
        return Sample(self.image, boxes[keep].astype(np.float64), self.labels[keep], self.ignore[keep])


@dataclass(frozen=True)
class Augment:
    """A recipe's augmentation.

    Args:
        flip: the chance of a left-right mirror.
        scale_jitter: the least factor by which an image is scaled; the most is 1.
        zoom: the image is enlarged or shrunk by up to this factor, and shifted at random within its frame.
        zoom_out: half the time, the image is set in a blank up to this many times its size. SSD uses 4.
        crop: SSD's crop, which must overlap some object by a randomly chosen IoU.
        colour: SSD's changes of brightness, contrast, saturation and hue, each half the time.
    """

    flip: float = 0
    scale_jitter: float = 1
    zoom_out: float = 1
    crop: bool = False
    colour: bool = False
    zoom: float = 1

    def __post_init__(self) -> None:
        check_range("recipe.augment.flip", self.flip, 0, 1)
        check_range("recipe.augment.scale_jitter", self.scale_jitter, 0.05, 1)
        check_range("recipe.augment.zoom", self.zoom, 1, 4)
        check_range("recipe.augment.zoom_out", self.zoom_out, 1, 16)

    def __call__(
        self,
        read: Callable[[tuple[int, int]], Image.Image],
        size: NDArray,
        objects: tuple[NDArray, NDArray, NDArray],
        random: np.random.Generator,
    ) -> Sample:
        """
        Args:
            read: gives the image at any (width, height).
            size: [2] the width and height that it has when unchanged.
            objects: boxes on an image of that size, labels and ignore flags.
        """
        boxes, labels, ignore = objects
        flipped = random.random() < self.flip
        window = np.array([0, 0, *size], float)
        if self.zoom_out > 1 and random.random() < 0.5:
            extent = size * random.uniform(1, self.zoom_out)
            corner = (size - extent) * random.random(2)
            window = np.concatenate([corner, corner + extent])
        if self.zoom > 1:
            whole_extent = window[2:] - window[:2]
            extent = whole_extent * self.zoom ** random.uniform(-1, 1)
            corner = window[:2] + (whole_extent - extent) * random.random(2)
            window = np.concatenate([corner, corner + extent])
        if self.crop:
            window = _crop(window, boxes[~ignore], random)
        if self.crop or self.zoom > 1:
            ignore = ignore | ~_centred_in(window[None], boxes)[0]  # what is mostly cut off is not background either
        extent = window[2:] - window[:2]
        scale = (size / extent).min() * (random.uniform(self.scale_jitter, 1) if self.scale_jitter < 1 else 1)

        scaled, shown = (np.maximum(np.round(x * scale), 1).astype(int) for x in (size, extent))
        offset = np.round(window[:2] * scale).astype(int)
        image = read((int(scaled[0]), int(scaled[1])))
        if self.colour:
            image = _recolour(image, random)
        if offset.any() or (shown != scaled).any():
            image, whole = Image.new("RGB", tuple(shown.tolist()), CANVAS_COLOUR), image
            image.paste(whole, tuple((-offset).tolist()))
        sample = Sample(image, boxes * np.tile(scaled / size, 2) - np.tile(offset, 2), labels, ignore)
        return (_mirror(sample) if flipped else sample).clipped()


def _crop(window: NDArray, boxes: NDArray, random: np.random.Generator) -> NDArray:
    """The first of some random parts of the window that holds an object's centre and overlaps one enough."""
    least_iou, whole = CROP_IOUS[random.integers(len(CROP_IOUS))], window[2:] - window[:2]
    if least_iou is None or not len(boxes):
        return window
    shares = random.uniform(0.3, 1, (CROP_TRIES, 2))
    corners = window[:2] + whole * (1 - shares) * random.random((CROP_TRIES, 2))
    crops = np.hstack([corners, corners + whole * shares])
    sides = np.minimum(crops[:, None, 2:], boxes[:, 2:]) - np.maximum(crops[:, None, :2], boxes[:, :2])
    shared = sides.clip(0).prod(2)
    iou = shared / ((whole * shares).prod(1)[:, None] + (boxes[:, 2:] - boxes[:, :2]).prod(1) - shared)
    good = ((iou >= least_iou) & _centred_in(crops, boxes)).any(1) & (shares.max(1) <= 2 * shares.min(1))
    return crops[good.argmax()] if good.any() else window


def _centred_in(windows: NDArray, boxes: NDArray) -> NDArray[np.bool_]:
    """[W, 4] and [G, 4] -> [W, G]"""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    return ((windows[:, None, :2] <= centres) & (centres <= windows[:, None, 2:])).all(2)


def _recolour(image: Image.Image, random: np.random.Generator) -> Image.Image:
    for change, swing in ((ImageEnhance.Brightness, 0.125), (ImageEnhance.Contrast, 0.5), (ImageEnhance.Color, 0.5)):
        if random.random() < 0.5:
            image = change(image).enhance(1 + random.uniform(-swing, swing))
    if random.random() < 0.5:
        hue, *rest = image.convert("HSV").split()
        turn = int(random.integers(-13, 14))  # 18 degrees, of 256 steps
        image = Image.merge("HSV", [hue.point(lambda value: (value + turn) % 256), *rest]).convert("RGB")
    return image


def _mirror(sample: Sample) -> Sample:
    boxes = sample.boxes.copy()
    boxes[:, [0, 2]] = sample.image.width - sample.boxes[:, [2, 0]]
    return replace(sample, image=sample.image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), boxes=boxes)
