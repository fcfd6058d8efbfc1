"""Dataset -> Batch. Nothing here has a random state: order and augmentation are functions of the seed, the epoch
and the image, so they are the same for every head, for any number of workers, and after a resume."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from detectors.data.augment import CANVAS_COLOUR, Augment, Sample
from detectors.data.batch import PADDING, Batch, Targets, object_slots
from detectors.data.canvas import Resize
from detectors.data.dataset import Dataset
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
        randoms = [np.random.default_rng([self.seed, plan.epoch, image, 1]) for image in plan.images]
        samples = [self.sample(image, random) for image, random in zip(plan.images, randoms, strict=True)]
        width, height = self.resize.canvases[plan.canvas]
        shape = self.batch_size, object_slots(max((len(sample.labels) for sample in samples), default=0))

        images = np.empty((self.batch_size, height, width, 3), np.uint8)
        images[:] = np.tile(np.array(CANVAS_COLOUR, np.uint8), (width, 1))  # whole rows copy much faster than pixels
        sizes = np.zeros((self.batch_size, 2), np.float32)
        boxes, labels, ignore = np.zeros((*shape, 4), np.float32), np.full(shape, PADDING), np.zeros(shape, bool)
        keys = np.zeros(self.batch_size, np.int64)
        for row, (sample, random) in enumerate(zip(samples, randoms, strict=True)):
            images[row, : sample.image.height, : sample.image.width] = np.asarray(sample.image)
            sizes[row], keys[row] = sample.image.size, random.integers(2**31)
            count = len(sample.labels)
            boxes[row, :count], labels[row, :count], ignore[row, :count] = sample.boxes, sample.labels, sample.ignore
        targets = Targets(*map(torch.from_numpy, (boxes, labels, ignore, keys)))
        return Batch(torch.from_numpy(images).permute(0, 3, 1, 2), torch.from_numpy(sizes), targets)

    def sample(self, image: int, random: np.random.Generator) -> Sample:
        dataset, objects = self.dataset, self.dataset.objects_of(image)
        if dataset.read_image is None:
            raise UserError("These annotations come without images: give data= and data.root=.")
        size = self.resize(dataset.sizes[image])
        boxes = dataset.clipped_corners(image) * np.tile(size / dataset.sizes[image], 2)
        labelled = boxes, dataset.labels[objects], dataset.ignore[objects]
        return self.augment(partial(dataset.read_image, image), size, labelled, random)
