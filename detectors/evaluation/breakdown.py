"""Everything beyond COCO's twelve metrics, from the one matching behind AP. D detections, M objects, K classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from detectors.data.dataset import Dataset
from detectors.evaluation.detections import Detections, Indices
from detectors.evaluation.errors import count_errors
from detectors.evaluation.matching import ByClass, Matching, class_mean
from detectors.evaluation.neighbours import nearest_objects
from detectors.evaluation.precision import Curves, best_f1
from detectors.evaluation.slices import ASPECT_RATIOS, OVERLAPS, aspect_ratio_slices, overlap_slices
from detectors.evaluation.tide import tide


def details(dataset: Dataset, detections: Detections, max_detections: int) -> dict[str, Any]:
    """Plain values for metrics.json; docs/scoring.md defines each."""
    return details_of(Matching.of(dataset, detections, max_detections))


def details_of(matching: Matching) -> dict[str, Any]:
    dataset = matching.dataset
    detections = matching.detections
    real = ~matching.dataset.ignore
    by_class = matching.by_class(real, matching.true_positives, matching.counted)
    shapes = aspect_ratio_slices(dataset.boxes), aspect_ratio_slices(detections.boxes)
    overlaps = overlap_slices(dataset)
    touched = nearest_objects(dataset, real, detections.images, detections.boxes)
    overlaps_touched = np.append(overlaps, 0)[touched.objects]  # UNMATCHED picks the appended 0

    ranked = matching.best_first[matching.counted[0, matching.best_first]]
    best = best_f1(matching.true_positives[0, ranked], detections.scores[ranked], int(real.sum()))
    kept = ranked if best["threshold"] is None else ranked[detections.scores[ranked] >= best["threshold"]]
    return {
        "by_class": {
            name: _metrics(ByClass._make(each[..., [label]] for each in by_class))
            for label, name in enumerate(dataset.classes)
            if by_class.objects[label]
        },
        "by_aspect_ratio": _by_slice(matching, ASPECT_RATIOS, *shapes),
        "by_overlap": _by_slice(matching, OVERLAPS, overlaps, overlaps_touched),
        "voc": _voc(matching),
        "best_f1": best,
        "tide": tide(matching),
        **count_errors(dataset, detections[kept], matching.objects[0, kept]),
    }


def _metrics(by_class: ByClass) -> dict[str, float | None]:
    objects, ap, recall = by_class
    metrics = {"AP": ap, "AP50": ap[0], "AR": recall}
    return {"objects": int(objects.sum()), **{name: class_mean(values, objects) for name, values in metrics.items()}}


def _by_slice(
    matching: Matching, names: Sequence[str], of_objects: Indices, of_false_positives: Indices
) -> dict[str, Any]:
    """A true positive counts in its object's slice alone, and a false positive in the one given for it."""
    dataset = matching.dataset
    true_positives = matching.true_positives
    slices = np.tile(of_false_positives.astype(np.int8), (len(true_positives), 1))  # [10, D]
    slices[true_positives] = of_objects[matching.objects[true_positives]]
    metrics = {}
    for index, name in enumerate(names):
        inside = matching.counted & (slices == index)
        wanted = ~dataset.ignore & (of_objects == index)
        metrics[name] = _metrics(matching.by_class(wanted, true_positives & inside, inside))
    return metrics


def _voc(matching: Matching) -> dict[str, float | None]:
    """VOC gives a box to the object it overlaps most, taken or not, where COCO would try the next free one.

    COCO's matching at IoU 0.5 still decides the limit and the crowds.
    """
    dataset = matching.dataset
    detections = matching.detections
    counted = matching.counted[0].copy()
    nearest = matching.nearest
    true_positives = np.zeros_like(counted)
    close = np.flatnonzero((matching.ranks < matching.max_detections) & (nearest.ious >= 0.5))
    counted[close] = ~dataset.ignore[nearest.objects[close]]
    firsts = close[np.unique(nearest.objects[close], return_index=True)[1]]
    true_positives[firsts] = counted[firsts]

    objects = np.bincount(dataset.labels[~dataset.ignore], minlength=len(dataset.classes))
    curves = Curves(detections.labels, true_positives[None], counted[None], len(objects))
    found, precision = curves.points()
    return {
        "AP50": class_mean(curves.areas(found, precision) / np.maximum(objects, 1), objects),
        "AP50_11_points": class_mean(curves.sampled_means(found, precision, objects[None], 11), objects),
    }
