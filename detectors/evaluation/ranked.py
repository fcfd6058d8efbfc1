"""A matching cut down to what AP needs, on the whole split or on any bootstrap resample of its images.

T is the number of IoU thresholds, D of detections, M of objects, K of classes and R of resamples.
"""

from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from detectors.errors import UserError, first_line
from detectors.evaluation.matching import Matching
from detectors.evaluation.precision import Curves, Sums
from detectors.files import replacing

RECALLS = np.linspace(0, 1, 101)
_STORED_AS = [
    "classes",
    "image_count",
    "object_images",
    "object_labels",
    "images",
    "labels",
    "scores",
    "hits",
    "counted",
]
_CELLS_AT_ONCE = 2**16  # resamples times detections: bounds the memory, and keeps it in the processor's cache


@dataclass(frozen=True, eq=False)
class RankedDetections:
    """What a run stores in matches.npz. Detections come by class, then by falling score, then by image id."""

    classes: NDArray[np.str_]  # [K]
    image_count: NDArray[np.int64]  # []
    object_images: NDArray[np.int64]  # [M] without ignore regions
    object_labels: NDArray[np.int64]  # [M]
    images: NDArray[np.int64]  # [D]
    labels: NDArray[np.int64]  # [D]
    scores: NDArray[np.floating]  # [D]
    true_positives: NDArray[np.bool_]  # [T, D]
    counted: NDArray[np.bool_]  # [T, D] false for what matched an ignore region, or is past the limit

    @staticmethod
    def of(matching: Matching) -> "RankedDetections":
        dataset = matching.dataset
        detections = matching.detections
        real = ~matching.dataset.ignore
        return RankedDetections(
            np.array(dataset.classes),
            np.array(len(dataset)),
            dataset.image_of_objects()[real],
            dataset.labels[real],
            detections.images,
            detections.labels,
            detections.scores,
            matching.true_positives,
            matching.counted,
        )

    def save(self, path: Path) -> None:
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez_compressed(file, **dict(zip(_STORED_AS, vars(self).values(), strict=True)))

    @staticmethod
    def load(path: Path) -> "RankedDetections":
        try:
            with np.load(path) as arrays:
                return RankedDetections(*(arrays[name] for name in _STORED_AS))
        except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise UserError(f"{path} cannot be read: {first_line(error)}") from error

    def class_ap(self, weights: NDArray | None = None) -> NDArray[np.float64]:
        """[R, K] AP when image i counts weights[r, i] times, by default once. NaN for a class with no objects."""
        weights = np.ones((1, self.image_count), np.int64) if weights is None else weights.astype(np.int64)
        by_class = np.argsort(self.object_labels)
        bounds = np.searchsorted(self.object_labels[by_class], np.arange(len(self.classes) + 1))
        object_images = self.object_images[by_class]
        step = 1 + _CELLS_AT_ONCE // (len(self.labels) + len(by_class) + 1)
        curves = self._curves()
        rows = []
        for some in np.split(weights, range(step, len(weights), step)):
            objects = Sums(some.take(object_images, axis=1)).between(bounds[:-1], bounds[1:])
            ap = curves.sampled_means(*curves.points(some.take(self.images, axis=1)), objects, len(RECALLS))
            rows.append(np.where(objects > 0, ap.mean(axis=1), np.nan))
        return np.concatenate(rows)

    def ap(self, weights: NDArray | None = None) -> NDArray[np.float64]:
        """[R] the mean over the classes that have objects; 0 for a resample with none."""
        by_class = self.class_ap(weights)
        return np.nansum(by_class, axis=1) / np.maximum(np.isfinite(by_class).sum(1), 1)

    def precision_curve(self) -> NDArray[np.float64]:
        """[101] precision at each of RECALLS, at the first IoU threshold, as a mean over classes. Its mean is AP50."""
        curves = self._curves(slice(1))
        objects = np.bincount(self.object_labels, minlength=len(self.classes))
        (found,), (precision,) = curves.points()
        recall = found / objects[curves.labels]
        total = np.zeros(len(RECALLS))
        for own in np.split(np.arange(len(recall)), np.flatnonzero(np.diff(curves.labels)) + 1):
            total += np.append(precision[own], 0)[np.searchsorted(recall[own], RECALLS)]
        return total / np.maximum(np.count_nonzero(objects), 1)

    def _curves(self, thresholds: slice = slice(None)) -> Curves:
        return Curves(self.labels, self.true_positives[thresholds], self.counted[thresholds], len(self.classes))
