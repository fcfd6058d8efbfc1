"""Assignment counted over a data set. M is the number of boxes, P of maps, and S of prior shapes on all maps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from detectors.data.loader import Batches, Plan
from detectors.heads import Head, Priors
from detectors.heads.assigners.base import IGNORED
from detectors.model import Detector
from detectors.tools.assign.assignment import (
    Ambiguity,
    ambiguity_of,
    assigner_of,
    cell_shapes,
    head_of,
    prior_grid,
    priors_of,
    training_outputs,
    without_forcing,
)
from detectors.tools.assign.resized_labels import ResizedLabels
from detectors.tools.assign.shortlist import Shortlist, subset

PAIRS_AT_ONCE = 2**18  # of an object and a prior; more would not stay in a CPU's cache
SHORTLIST_FROM = 16_000  # priors an image

Progress = Callable[[int], object]  # is told the number of images that have just been counted


@dataclass
class AssignmentStats:
    """Counts of positives, ignored priors and ambiguous ones."""

    shapes: NDArray[np.float64]  # [S, 3] stride, width and height
    strides: list[int]  # [P]
    positives: NDArray[np.int64]  # [M, P] each box's on each map
    has_candidate: NDArray[np.bool_]  # [M] all false where ambiguity is not counted
    by_shape: NDArray[np.int64]  # [S] positives
    priors: NDArray[np.int64]  # [P] without those in the padding
    ignored: int = 0
    ambiguous: int = 0
    ambiguous_other_class: int = 0
    ambiguity_counted: bool = False

    @staticmethod
    def empty(boxes: int, priors: Priors) -> "AssignmentStats":
        shapes = cell_shapes(priors)
        return AssignmentStats(
            shapes,
            strides=shapes[np.cumsum(priors.per_cell) - 1, 0].astype(int).tolist(),
            positives=np.zeros((boxes, len(priors.counts)), int),
            has_candidate=np.zeros(boxes, bool),
            by_shape=np.zeros(len(shapes), int),
            priors=np.zeros(len(priors.counts), int),
        )

    @property
    def has_positive(self) -> NDArray[np.bool_]:
        """[M]"""
        return self.positives.sum(1) > 0

    def add(self, objects: NDArray, priors: Priors, listed: NDArray[np.int64], boxes: NDArray[np.int64]) -> None:
        """Count one batch.

        Args:
            objects: [R, K] the assignment of the priors at `listed` [K]. The other priors are background.
            boxes: [B, G] the index of the box in each slot.
        """
        starts = np.cumsum([0, *priors.counts])
        per_cell = np.array(priors.per_cell)
        valid = priors.valid.numpy()
        row, column = np.nonzero(objects >= 0)
        on_map = np.searchsorted(starts, listed[column], side="right") - 1
        np.add.at(self.positives, (boxes[row % len(boxes), objects[row, column]], on_map), 1)
        shape = (per_cell.cumsum() - per_cell)[on_map] + (listed[column] - starts[on_map]) % per_cell[on_map]
        self.by_shape += np.bincount(shape, minlength=len(self.by_shape))
        self.priors += [np.count_nonzero(part) for part in np.split(valid, starts[1:-1], axis=1)]
        self.ignored += int(np.count_nonzero((objects == IGNORED) & valid.take(listed, axis=1)))

    def add_ambiguity(self, ambiguity: Ambiguity, boxes: NDArray[np.int64]) -> None:
        self.ambiguity_counted = True
        self.has_candidate[boxes[ambiguity.has_candidate.reshape(-1, *boxes.shape).any(0)]] = True
        self.ambiguous += int(np.count_nonzero(ambiguity.ambiguous))
        self.ambiguous_other_class += int(np.count_nonzero(ambiguity.other_class))


def count_assignments(
    model: Head | Detector,
    scenes: ResizedLabels,
    variants: Sequence[Head] = (),
    ambiguity: bool = False,
    progress: Progress = lambda images: None,
) -> list[AssignmentStats]:
    """The statistics of the model's head, and then of each variant.

    Args:
        model: a head, as training starts it; or a trained detector, which is then run on the images.
        variants: copies of that head with other assigners.
        ambiguity: count it too, for the model's own head. That runs its assigner a second time.
    """
    heads = [head.train() for head in (head_of(model), *variants)]
    typical = typical_priors(heads[0], scenes)
    totals = [AssignmentStats.empty(len(scenes.boxes), typical) for _ in heads]
    trained = model is not heads[0]
    many_priors = sum(typical.counts) >= SHORTLIST_FROM
    min_iou = min(assigner_of(head).background_iou or 0 for head in heads)
    shortlisting = many_priors and min_iou > 0 and not trained and prior_grid(heads[0]) is not None

    last_sizes = None
    for images in _groups(scenes, sum(typical.counts), one_by_one=trained or many_priors):
        batch, boxes = scenes.batch(images)
        outputs = None
        if isinstance(model, Detector):
            batch = batch._replace(images=pixels(scenes, images[0]))
            outputs = training_outputs(model, batch)
        if trained or batch.sizes.tolist() != last_sizes:  # images of one size come together, and share their priors
            last_sizes = batch.sizes.tolist()
            priors = priors_of(heads[0], outputs, batch)
            shortlist = Shortlist(priors) if shortlisting else None
        listed = shortlist(batch.targets, min_iou) if shortlist else np.arange(sum(priors.counts))
        listed_priors = subset(priors, listed) if shortlist else priors
        for head, stats in zip(heads, totals, strict=True):
            assignment = head.assign(outputs, batch, listed_priors)
            stats.add(assignment.objects.numpy(), priors, listed, boxes)
            if ambiguity and head is heads[0] and (found := ambiguity_of(assignment, batch.targets)):
                stats.add_ambiguity(found, boxes)
        progress(len(images))
    return totals


def count_forced_and_unforced(
    model: Head | Detector, scenes: ResizedLabels, ambiguity: bool = False, progress: Progress = lambda images: None
) -> tuple[AssignmentStats, AssignmentStats]:
    """As in training, and without forced matches."""
    unforced = without_forcing(head_of(model))
    variants = [] if unforced is head_of(model) else [unforced]
    totals = count_assignments(model, scenes, variants, ambiguity, progress)
    return totals[0], totals[-1]


def typical_priors(head: Head, scenes: ResizedLabels) -> Priors:
    """On the image of median area, since SSD's follow the image."""
    image = np.argsort(scenes.sizes.prod(1))[len(scenes.sizes) // 2]
    return priors_of(head, None, scenes.batch([image])[0])


def pixels(scenes: ResizedLabels, image: int) -> Tensor:
    """[1, 3, H, W] the image on its canvas."""
    plan = Plan([image], int(scenes.resize.canvas_of(scenes.dataset.sizes[image])))
    return Batches(scenes.dataset, scenes.resize, 1).batch(plan).images


def _groups(scenes: ResizedLabels, priors: int, one_by_one: bool) -> Iterator[list[int]]:
    """Batches of images that share a canvas and have about as many boxes; or single images, in order of size."""
    images = scenes.images
    counts = np.diff(scenes.dataset.starts).clip(min=1)
    canvases = scenes.resize.canvas_of(scenes.dataset.sizes)
    order = scenes.sizes[images].T if one_by_one else [counts[images]]
    group: list[int] = []
    for image in images[np.lexsort([*order, canvases[images]])].tolist():
        full = one_by_one or (len(group) + 1) * counts[image] * priors > PAIRS_AT_ONCE
        if group and (full or canvases[image] != canvases[group[0]]):
            yield group
            group = []
        group.append(image)
    yield group
