"""Everything beyond COCO's twelve figures, from the one matching behind AP. D detections, M objects."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detectors.data.dataset import Dataset
from detectors.evaluation.detections import Detections
from detectors.evaluation.evaluators import UNMATCHED, found_objects, ranking
from detectors.evaluation.mistakes import mistakes
from detectors.evaluation.neighbours import grouped, nearest_objects
from detectors.evaluation.precision import best_f1, precision_curve, sampled_mean
from detectors.evaluation.slices import ASPECT_RATIOS, OVERLAPS, aspect_ratio_slices, overlap_slices

Mask = NDArray[np.bool_]
Indices = NDArray[np.int64]


def details(dataset: Dataset, detections: Detections, max_detections: int) -> dict[str, Any]:
    """Plain values for metrics.json; docs/scoring.md defines each."""
    order = ranking(dataset, detections)
    images, boxes = detections.images[order], detections.boxes[order]
    scores, labels = detections.scores[order], detections.labels[order]
    objects, counted = found_objects(dataset, detections, max_detections)
    objects, counted = objects[:, order], counted[:, order]
    hits, real = (objects != UNMATCHED) & counted, ~dataset.ignore  # [10, D], [M]

    def by_slice(names: Sequence[str], of_objects: Indices, of_false_alarms: Indices) -> dict[str, Any]:
        """A hit belongs to its object's slice, and counts in no other."""
        of_detections = np.where(hits, np.append(of_objects, 0)[objects], of_false_alarms)
        figures = {}
        for index, name in enumerate(names):
            inside = counted & (of_detections == index)
            own = inside.any(axis=0)  # leaving out the other detections only saves time
            curves = _curves(
                dataset, real & (of_objects == index), labels[own], (hits & inside)[:, own], inside[:, own]
            )
            figures[name] = _figures([curve for _, curve in curves])
        return figures

    overlaps = overlap_slices(dataset)
    touched = nearest_objects(dataset, images, boxes, lambda _, each: real[each]).objects
    best = best_f1(hits[0, counted[0]], scores[counted[0]], int(real.sum()))
    kept = counted[0] & (scores >= (-np.inf if best["threshold"] is None else best["threshold"]))
    return {
        "by_class": {name: _figures([curve]) for name, curve in _curves(dataset, real, labels, hits, counted)},
        "by_aspect_ratio": by_slice(ASPECT_RATIOS, aspect_ratio_slices(dataset.boxes), aspect_ratio_slices(boxes)),
        "by_overlap": by_slice(OVERLAPS, overlaps, np.append(overlaps, 0)[touched]),  # UNMATCHED picks the appended 0
        "voc": _voc(dataset, Detections(images, boxes, scores, labels), objects[0], counted[0]),
        "best_f1": best,
        **mistakes(dataset, images[kept], boxes[kept], labels[kept], objects[0, kept]),
    }


def _curves(
    dataset: Dataset, wanted: Mask, labels: Indices, hits: Mask, counted: Mask
) -> Iterator[tuple[str, NDArray]]:
    """The name and precision curve of each class that has one of the `wanted` [M] objects."""
    counts = np.bincount(dataset.labels[wanted], minlength=len(dataset.classes))
    for name, count, own in zip(dataset.classes, counts, grouped(labels, len(counts)), strict=True):
        if count:
            yield name, precision_curve(hits[:, own], counted[:, own], count)


def _figures(curves: list[NDArray[np.float64]]) -> dict[str, float | None]:
    """Means over classes, from each one's curve [10, objects]."""
    precisions = [sampled_mean(curve, 101) for curve in curves]
    return {
        "objects": sum(curve.shape[1] for curve in curves),
        "AP": _mean([each.mean() for each in precisions]),
        "AP50": _mean([each[0] for each in precisions]),
        "AR": _mean([(curve > 0).mean() for curve in curves]),
    }


def _voc(dataset: Dataset, ranked: Detections, objects: Indices, counted: Mask) -> dict[str, float | None]:
    """VOC gives a box to the object it overlaps most, taken or not, where COCO would try the next free one.

    `objects` and `counted` [D] are COCO's verdicts at IoU 0.5, which still decide the limit and the crowds.
    """
    nearest = nearest_objects(
        dataset, ranked.images, ranked.boxes, lambda box, each: ranked.labels[box] == dataset.labels[each]
    )
    within_limit = counted | (objects != UNMATCHED)
    close = np.flatnonzero(within_limit & (nearest.ious >= 0.5))
    counted, hits = counted.copy(), np.zeros_like(counted)
    counted[close] = ~dataset.ignore[nearest.objects[close]]
    firsts = close[np.unique(nearest.objects[close], return_index=True)[1]]
    hits[firsts] = counted[firsts]
    curves = [curve for _, curve in _curves(dataset, ~dataset.ignore, ranked.labels, hits[None], counted[None])]
    return {
        "AP50": _mean([curve.mean() for curve in curves]),
        "AP50_11_points": _mean([sampled_mean(curve, 11)[0] for curve in curves]),
    }


def _mean(values: list[float]) -> float | None:
    return float(np.mean(values)) if values else None
