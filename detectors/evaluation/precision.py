"""Precision against recall, from matched detections.

T is the number of IoU thresholds, K of classes, D of detections, P of points on all curves, and R of weightings.
"""

import numpy as np
from numpy.typing import NDArray

from detectors.evaluation.detections import Indices


class Curves:
    """The curves of all thresholds and classes, end to end, so that nothing loops over classes.

    Precision only rises along a streak of true positives, so one point, at its end, stands for each streak.
    """

    def __init__(
        self, labels: Indices, true_positives: NDArray[np.bool_], counted: NDArray[np.bool_], classes: int
    ) -> None:
        """From detections by class and then by falling score: labels [D], true_positives [T, D] and counted [T, D]."""
        self._shape = (len(true_positives), classes)
        self._detections = len(labels)
        joined = true_positives[:, :-1] & true_positives[:, 1:] & (labels[:-1] == labels[1:])
        begins = true_positives.copy()
        ends = true_positives.copy()
        begins[:, 1:] &= ~joined
        ends[:, :-1] &= ~joined
        at = np.flatnonzero(ends)
        skipped = np.flatnonzero(~counted)  # positions in the flattened [T, D]
        thresholds, lasts = np.divmod(at, len(labels))
        self.labels = labels[lasts]  # [P]
        self._curve_of = thresholds * classes + self.labels  # [P]
        self._firsts = np.flatnonzero(np.diff(self._curve_of, prepend=-1))  # of each curve that has a point

        # Spans to add up for each point: of detections, of points, and of the detections that are not counted.
        class_starts = np.searchsorted(labels, np.arange(classes))[self.labels]
        self._streak = (np.flatnonzero(begins) % len(labels), lasts + 1)
        self._so_far = (class_starts, lasts + 1)
        self._points_so_far = np.repeat(self._firsts, np.diff(self._firsts, append=len(at))), np.arange(len(at)) + 1
        self._skipped = skipped % len(labels)
        self._skipped_so_far = np.searchsorted(skipped, [thresholds * len(labels) + class_starts, at])

    def points(self, weights: NDArray | None = None) -> tuple[Indices, NDArray[np.float64]]:
        """The objects found [R, P] up to each point, and the best precision [R, P] with that many or more.

        Args:
            weights: [R, D] how many times each detection counts; by default once.
        """
        weights = np.ones((1, self._detections), np.int64) if weights is None else weights
        detections = Sums(weights)
        found = Sums(detections.between(*self._streak)).between(*self._points_so_far)
        tried = detections.between(*self._so_far)
        if len(self._skipped):
            tried -= Sums(weights.take(self._skipped, axis=1)).between(*self._skipped_so_far)
        # Complex numbers are ordered by their real part first, so the running maximum starts afresh on each curve.
        keyed = np.empty(found.shape, complex)
        keyed.real = -self._curve_of
        keyed.imag = found / np.maximum(tried, 1)
        return found, np.maximum.accumulate(keyed[:, ::-1], axis=1).imag[:, ::-1]

    def areas(self, x: NDArray, y: NDArray | float) -> NDArray[np.float64]:
        """[R, P] each -> [R, T, K] the area under each curve's steps, from x = 0."""
        widths = np.diff(x, axis=1, prepend=0)
        widths[:, self._firsts] = x[:, self._firsts]
        areas = np.zeros((len(x), np.prod(self._shape)))
        areas[:, self._curve_of[self._firsts]] = np.add.reduceat(widths * y, self._firsts, axis=1)
        return areas.reshape(len(x), *self._shape)

    def sampled_means(self, found: NDArray, precision: NDArray, objects: NDArray, levels: int) -> NDArray[np.float64]:
        """[R, T, K] the mean precision at evenly spaced recalls of objects [R, K]: COCO takes 101, VOC 2007 took 11."""
        recall = found / np.maximum(objects, 1).take(self.labels, axis=1)
        reached = np.searchsorted(np.linspace(0, 1, levels), recall, side="right")
        return self.areas(reached, precision) / levels


class Sums:
    """Sums over spans of whole numbers [R, N]."""

    def __init__(self, values: NDArray) -> None:
        self._before = np.zeros((len(values), values.shape[1] + 1), np.int64)
        np.cumsum(values, axis=1, out=self._before[:, 1:])

    def between(self, starts: Indices, stops: Indices) -> Indices:
        """[S] each -> [R, S] the sums of values[:, start:stop]."""
        return self._before.take(stops, axis=1) - self._before.take(starts, axis=1)


def best_f1(true_positives: NDArray[np.bool_], scores: NDArray[np.floating], objects: int) -> dict[str, float | None]:
    """The score threshold with the highest F1, from the counted detections [D] of all classes together."""
    if not objects:
        return dict.fromkeys(("threshold", "precision", "recall", "F1"))
    if not len(scores):
        return {"threshold": None, "precision": None, "recall": 0.0, "F1": 0.0}
    kept = 1 + np.flatnonzero(np.diff(scores, append=-np.inf))[::-1]  # no threshold can part equal scores
    found = true_positives.cumsum()[kept - 1]
    f1 = 2 * found / (kept + objects)
    best = f1.argmax()  # of equal ones, the lowest threshold
    metrics = {"threshold": scores[kept[best] - 1], "precision": found[best] / kept[best]}
    return {name: float(value) for name, value in (metrics | {"recall": found[best] / objects, "F1": f1[best]}).items()}
