"""TIDE (Bolya et al., 2020): the AP50 that a detector would gain if one kind of error were fixed, and no other.

N is the number of counted detections, F of false positives, M of objects and K of classes.
"""

import numpy as np

from detectors.data.dataset import Dataset
from detectors.evaluation.detections import Detections, Indices, Mask
from detectors.evaluation.errors import BACKGROUND_IOU, FOREGROUND_IOU
from detectors.evaluation.matching import Matching, class_mean
from detectors.evaluation.neighbours import UNMATCHED, nearest_objects
from detectors.evaluation.precision import Curves

ERROR_TYPES = ("classification", "localization", "both", "duplicate", "background", "missed")
CLASSIFICATION, LOCALIZATION, BOTH, DUPLICATE, BACKGROUND = range(5)
_NO_ERROR = -1


def tide(matching: Matching) -> dict[str, float | None]:
    """The gain for each of ERROR_TYPES; None if there is no object to find. The gains need not add up to 1 - AP50."""
    dataset = matching.dataset
    rows = matching.best_first[matching.counted[0, matching.best_first]]
    labels = matching.detections.labels[rows]
    correct = matching.true_positives[0, rows]
    objects = np.bincount(dataset.labels[~dataset.ignore], minlength=len(dataset.classes))
    if not objects.any():
        return dict.fromkeys(ERROR_TYPES)

    types = np.full(len(rows), _NO_ERROR)
    targets = np.full(len(rows), UNMATCHED)
    types[~correct], targets[~correct] = _error_types(dataset, matching.detections[rows[~correct]])

    # Of the errors aimed at an object that was not found, the one with the best score can be put right.
    missed = ~dataset.ignore
    missed[matching.objects[0, rows[correct]]] = False
    aimed = np.flatnonzero((targets != UNMATCHED) & missed[targets])
    fixable = aimed[np.unique(targets[aimed], return_index=True)[1]]
    missed[targets[fixable]] = False

    after = []
    for error in (CLASSIFICATION, LOCALIZATION, BOTH, DUPLICATE, BACKGROUND):
        fixed = fixable[types[fixable] == error]
        new_labels = labels.copy()
        new_labels[fixed] = dataset.labels[targets[fixed]]
        now_correct = correct.copy()
        now_correct[fixed] = True
        kept = (types != error) | now_correct
        after.append(_ap50(new_labels[kept], now_correct[kept], objects))
    after.append(_ap50(labels, correct, objects - np.bincount(dataset.labels[missed], minlength=len(objects))))
    before = _ap50(labels, correct, objects)
    return {name: max(ap - before, 0.0) for name, ap in zip(ERROR_TYPES, after, strict=True)}


def _error_types(dataset: Dataset, false_positives: Detections) -> tuple[Indices, Indices]:
    """The type [F] of each, and the object [F] that a classification or localization error was aimed at."""
    where = (dataset, ~dataset.ignore, false_positives.images, false_positives.boxes)
    same = nearest_objects(*where, labels=false_positives.labels)
    other = nearest_objects(*where, except_labels=false_positives.labels)
    tests = {  # the first that holds decides
        LOCALIZATION: (same.ious >= BACKGROUND_IOU) & (same.ious < FOREGROUND_IOU),
        CLASSIFICATION: other.ious >= FOREGROUND_IOU,
        DUPLICATE: same.ious >= FOREGROUND_IOU,
        BACKGROUND: other.ious <= BACKGROUND_IOU,
    }
    types = np.select(list(tests.values()), list(tests), BOTH)
    targets = np.select([types == LOCALIZATION, types == CLASSIFICATION], [same.objects, other.objects], UNMATCHED)
    return types, targets


def _ap50(labels: Indices, correct: Mask, objects: Indices) -> float:
    """From detections by falling score: labels [N] and correct [N]. With no objects [K] left to find, it is 1."""
    order = np.argsort(labels.astype(np.min_scalar_type(len(objects))), kind="stable")  # short integers sort faster
    curves = Curves(labels[order], correct[None, order], np.ones((1, len(order)), bool), len(objects))
    ap = class_mean(curves.sampled_means(*curves.points(), objects[None], 101), objects)
    return 1.0 if ap is None else ap
