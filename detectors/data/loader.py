"""Dataset -> Batch. Nothing here has a random state: order and augmentation are functions of the seed, the epoch
and the image, so they are the same for every head, for any number of workers, and after a resume."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from detectors.data.augment import CANVAS_COLOUR, Augment, Labels, Sample
from detectors.data.batch import PADDING, Batch, Targets, object_slots
from detectors.data.canvas import Resize
from detectors.data.dataset import Dataset, ImageSource
from detectors.data.workers import in_workers
from detectors.errors import UserError


class Plan(NamedTuple):
    """The images that make one batch."""

    images: list[int]
    canvas: int
    epoch: int = 0


@dataclass(frozen=True)
class Batches:
    """Plans the batches of a data set, and loads them."""

    dataset: Dataset
    resize: Resize
    batch_size: int
    augment: Augment = field(default_factory=Augment)
    seed: int = 0
    views: int | None = None  # an image takes turns among so many fixed augmented forms, which no seed changes
    static_shapes: bool = True  # G takes few values, for the compiler's sake; otherwise it is the least that fits

    def in_order(self) -> list[Plan]:
        return self._group(np.arange(len(self.dataset)), epoch=0)

    def shuffled(self, epoch: int) -> list[Plan]:
        """Every image once. All epochs have the same number of batches."""
        random = np.random.default_rng([self.seed, epoch])
        plans = self._group(random.permutation(len(self.dataset)), epoch)
        return [plans[position] for position in random.permutation(len(plans))]

    def _group(self, images: np.ndarray, epoch: int) -> list[Plan]:
        canvases = self.resize.canvas_of(self.dataset.sizes[images])
        plans = []
        for canvas in np.unique(canvases).tolist():
            group = images[canvases == canvas].tolist()
            for start in range(0, len(group), self.batch_size):
                plans.append(Plan(group[start : start + self.batch_size], canvas, epoch))
        return plans

    def load(self, plans: Iterable[Plan], workers: int = 0, pin_memory: bool = False) -> Iterator[Batch]:
        """The planned batches, in order."""
        return in_workers(self.batch, plans, workers, pin_memory)

    def batch(self, plan: Plan) -> Batch:
        randoms = self.randoms(plan)
        if self.views:
            samples = [self.view_reader(image)(self.view_of(image, plan.epoch)) for image in plan.images]
        else:
            samples = [self.sample(image, random) for image, random in zip(plan.images, randoms, strict=True)]
        images = on_canvas(samples, self.resize.canvases[plan.canvas], self.batch_size)
        return Batch(images, *self.collate([sample.without_pixels() for sample in samples], randoms))

    def randoms(self, plan: Plan) -> list[np.random.Generator]:
        return [np.random.default_rng([self.seed, plan.epoch, image, 1]) for image in plan.images]

    def collate(self, samples: Sequence[Labels], randoms: Sequence[np.random.Generator]) -> tuple[Tensor, Targets]:
        """A batch's `sizes` and `targets`."""
        most_objects = max([1, *(len(sample.labels) for sample in samples)])
        shape = self.batch_size, object_slots(most_objects) if self.static_shapes else most_objects
        sizes = np.zeros((self.batch_size, 2), np.float32)
        boxes = np.zeros((*shape, 4), np.float32)
        labels = np.full(shape, PADDING)
        ignore = np.zeros(shape, bool)
        keys = np.zeros(self.batch_size, np.int64)
        for row, (sample, random) in enumerate(zip(samples, randoms, strict=True)):
            count = len(sample.labels)
            sizes[row] = sample.size
            boxes[row, :count] = sample.boxes
            labels[row, :count] = sample.labels
            ignore[row, :count] = sample.ignore
            keys[row] = random.integers(2**31)
        return torch.from_numpy(sizes), Targets(*map(torch.from_numpy, (boxes, labels, ignore, keys)))

    def sample(self, image: int, random: np.random.Generator) -> Sample:
        return self.augment(partial(self._read_image, image), *self._resized(image), random)

    def view_of(self, image: int, epoch: int) -> int:
        """The seed decides only with which view an image begins."""
        assert self.views
        first = np.random.default_rng([self.seed, image, 2]).integers(self.views)
        return int(first + epoch) % self.views

    def view_reader(self, image: int) -> Callable[[int], Sample]:
        """Gives any view of an image, and decodes its file at most once."""
        size, objects = self._resized(image)
        name = zlib.crc32(ascii(self.dataset.image_ids[image : image + 1].tolist()).encode())  # its index may change
        width, height = np.minimum(self.dataset.sizes[image], 2 * size).tolist()
        source = cache(partial(self._read_image, image, (width, height)))

        def read(view: int) -> Sample:
            flip_draw = (name / 2**32 + view / 2) % 1  # so that a chance of 0.5 mirrors every other view
            augment = replace(self.augment, flip=float(flip_draw < self.augment.flip))
            random = np.random.default_rng([name, view])
            return augment(lambda shown: source().resize(shown, Image.Resampling.BILINEAR), size, objects, random)

        return read

    def _resized(self, image: int) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """An image's size before augmentation, with its boxes at that size, its labels and its ignore flags."""
        dataset = self.dataset
        objects = dataset.objects_of(image)
        size = self.resize(dataset.sizes[image])
        boxes = dataset.clipped_corners(image) * np.tile(size / dataset.sizes[image], 2)
        return size, (boxes, dataset.labels[objects], dataset.ignore[objects])

    @property
    def _read_image(self) -> ImageSource:
        if self.dataset.read_image is None:
            raise UserError("These annotations come without images: give data= and data.root=.")
        return self.dataset.read_image


def on_canvas(samples: Sequence[Sample], canvas: Iterable[int], batch_size: int) -> Tensor:
    """uint8 [B, 3, H, W], channels last, on a canvas of (width, height)."""
    width, height = canvas
    images = np.empty((batch_size, height, width, 3), np.uint8)
    images[:] = np.tile(np.array(CANVAS_COLOUR, np.uint8), (width, 1))  # whole rows copy much faster than pixels
    for row, sample in enumerate(samples):
        images[row, : sample.image.height, : sample.image.width] = np.asarray(sample.image)
    return torch.from_numpy(images).permute(0, 3, 1, 2)
