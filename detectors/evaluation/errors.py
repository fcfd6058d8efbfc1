"""What went wrong at one score threshold and IoU 0.5: errors by type, and the confusion matrix."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detectors.data.dataset import Dataset
from detectors.evaluation.detections import Detections
from detectors.evaluation.neighbours import UNMATCHED, nearest_objects

FOREGROUND_IOU = 0.5
BACKGROUND_IOU = 0.1


def count_errors(dataset: Dataset, detections: Detections, objects: NDArray[np.int64]) -> dict[str, Any]:
    """From the counted detections above the threshold, best first. `objects` [N] is what each found, or UNMATCHED."""
    false_positives = detections[objects == UNMATCHED]
    found = objects[objects != UNMATCHED]
    missed = ~dataset.ignore
    missed[found] = False

    own = nearest_objects(
        dataset, ~dataset.ignore, false_positives.images, false_positives.boxes, false_positives.labels
    )
    nearest = nearest_objects(dataset, ~dataset.ignore, false_positives.images, false_positives.boxes)
    duplicate = own.ious >= FOREGROUND_IOU
    wrong_class = (nearest.ious >= FOREGROUND_IOU) & ~duplicate
    background = nearest.ious < BACKGROUND_IOU
    location = ~(duplicate | wrong_class | background)
    errors = {"class": wrong_class, "location": location, "duplicate": duplicate, "background": background}

    # Each object and each detection enters the matrix once: a missed object pairs with its best box of a wrong class.
    cells: Counter[tuple[str | None, str | None]] = Counter()
    cells.update((dataset.classes[label],) * 2 for label in dataset.labels[found])
    unpaired = missed.copy()
    for label, each, confused in zip(
        false_positives.labels.tolist(), nearest.objects.tolist(), wrong_class.tolist(), strict=True
    ):
        truth = None
        if confused and unpaired[each]:
            truth = dataset.classes[dataset.labels[each]]
            unpaired[each] = False
        cells[truth, dataset.classes[label]] += 1
    cells.update((dataset.classes[label], None) for label in dataset.labels[unpaired])
    return {
        "errors": {kind: int(mask.sum()) for kind, mask in (errors | {"missed": missed}).items()},
        "confusion": [{"object": truth, "detected": guess, "count": n} for (truth, guess), n in cells.most_common()],
    }
