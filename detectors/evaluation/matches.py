"""Which detections were hits. That is all that AP needs, on the whole split or on any resample of its images.

T is the number of IoU thresholds, D of detections, M of objects, K of classes and R of resamples.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from detectors.data.dataset import Dataset
from detectors.errors import UserError, first_line
from detectors.evaluation.detections import Detections
from detectors.evaluation.evaluators import matched, ranking
from detectors.files import replacing

RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True, eq=False)
class Matches:
    """Detections stand in COCO's order: by class, then by falling score, then by image id."""

    classes: NDArray[np.str_]  # [K]
    image_count: NDArray[np.int64]  # []
    object_images: NDArray[np.int64]  # [M] without ignore regions
    object_labels: NDArray[np.int64]  # [M]
    images: NDArray[np.int64]  # [D]
    labels: NDArray[np.int64]  # [D]
    scores: NDArray[np.floating]  # [D]
    hits: NDArray[np.bool_]  # [T, D]
    counted: NDArray[np.bool_]  # [T, D] false for what matched an ignore region, or is past the limit

    @staticmethod
    def of(dataset: Dataset, detections: Detections, max_detections: int) -> "Matches":
        hits, counted = matched(dataset, detections, max_detections)
        order, real = ranking(dataset, detections), ~dataset.ignore
        order = order[np.argsort(detections.labels[order], kind="stable")]
        return Matches(
            np.array(dataset.classes),
            np.array(len(dataset)),
            dataset.image_of_objects()[real],
            dataset.labels[real],
            detections.images[order],
            detections.labels[order],
            detections.scores[order],
            (hits & counted)[:, order],
            counted[:, order],
        )

    def save(self, path: Path) -> None:
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez_compressed(file, **vars(self))

    @staticmethod
    def load(path: Path) -> "Matches":
        try:
            with np.load(path) as arrays:
                return Matches(**arrays)
        except (OSError, ValueError, TypeError, EOFError, BadZipFile) as error:
            raise UserError(f"{path} cannot be read: {first_line(error)}") from error

    def class_ap(self, weights: NDArray | None = None) -> NDArray[np.float64]:
        """[R, K] AP when image i counts weights[r, i] times, by default once. NaN for a class with no objects."""
        weights = np.ones((1, self.image_count)) if weights is None else weights
        sums = np.full((len(weights), len(self.classes)), np.nan)
        for label, objects, curves in self._curves(weights):
            sums[objects > 0, label] = 0
            for recall, precision in curves:
                # Each hit's precision stands for the recall levels that it is the first to reach.
                reached = np.searchsorted(RECALLS, recall, side="right")
                sums[:, label] += (np.diff(reached, axis=1, prepend=0) * precision).sum(1)
        return sums / len(RECALLS) / len(self.hits)

    def ap(self, weights: NDArray | None = None) -> NDArray[np.float64]:
        """[R] the mean over the classes that have objects; 0 for a resample with none."""
        by_class = self.class_ap(weights)
        return np.nansum(by_class, axis=1) / np.maximum(np.isfinite(by_class).sum(1), 1)

    def precision_curve(self) -> NDArray[np.float64]:
        """[101] precision at each of RECALLS, at the first IoU threshold, as a mean over classes. Its mean is AP50."""
        rows = []
        for _, _, curves in self._curves(np.ones((1, self.image_count))):
            recall, precision = next(curves)
            rows.append(np.append(precision[0], 0)[np.searchsorted(recall[0], RECALLS)])
        return np.mean(rows, axis=0) if rows else np.zeros(len(RECALLS))

    def _curves(self, weights: NDArray) -> Iterator[tuple[int, NDArray, Iterator[tuple[NDArray, NDArray]]]]:
        """For each class with objects: its count [R], and for each threshold the recall and precision at its hits."""
        weights = weights.astype(np.float32)  # whole numbers, exact up to 16 million
        for label in np.unique(self.object_labels).tolist():
            objects = weights[:, self.object_images[self.object_labels == label]].sum(1, dtype=np.float64)
            own = slice(*np.searchsorted(self.labels, [label, label + 1]))
            yield (
                label,
                objects,
                _class_curves(weights[:, self.images[own]], self.hits[:, own], self.counted[:, own], objects),
            )


def _class_curves(
    weights: NDArray, hits: NDArray, counted: NDArray, objects: NDArray
) -> Iterator[tuple[NDArray, NDArray]]:
    """Only the hits are visited at each threshold, which is what makes hundreds of resamples cheap."""
    seen = weights.cumsum(1)  # [R, D]
    for threshold in range(len(hits)):
        at, skipped = np.flatnonzero(hits[threshold]), np.flatnonzero(~counted[threshold])
        found = weights[:, at].cumsum(1, dtype=np.float64)
        left_out = np.pad(weights[:, skipped].cumsum(1), ((0, 0), (1, 0)))[:, np.searchsorted(skipped, at)]
        precision = found / np.maximum(seen[:, at] - left_out, 1)
        best_from_here = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
        yield found / np.maximum(objects, 1)[:, None], best_from_here
