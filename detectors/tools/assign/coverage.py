"""What `anchorlab assign` reports, as plain values. docs/diagnostics.md defines each."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detectors.data.batch import object_slots
from detectors.evaluation.slices import ASPECT_RATIOS, aspect_ratio_slices
from detectors.heads import Head
from detectors.tools.assign.assignment import assigner_of, prior_grid, priors_of, with_assigner
from detectors.tools.assign.assignment_stats import AssignmentStats, count_assignments
from detectors.tools.assign.resized_labels import ResizedLabels, images_within, spread
from detectors.tools.bench.memory import peak_bytes

SIZE_EDGES = (8, 16, 32, 64, 128, 256)  # sqrt(width * height), in pixels at the recipe's image size
SIZES = ("under 8", *(f"{edge} to {2 * edge}" for edge in SIZE_EDGES[:-1]), "256 and over")
TIMED_IMAGES = 5  # images


def slices_of(scenes: ResizedLabels) -> dict[str, tuple[Sequence[str], NDArray[np.int64]]]:
    """For each way of sorting objects, the slices' names and each box's slice [M]."""
    shapes = scenes.shapes.astype(np.float64)
    return {
        "by_size": (SIZES, np.digitize(np.sqrt(shapes.prod(1)), SIZE_EDGES)),
        "by_aspect_ratio": (ASPECT_RATIOS, aspect_ratio_slices(np.tile(shapes, 2))),
        "by_class": (scenes.dataset.classes, scenes.dataset.labels),
    }


def coverage(head: Head, scenes: ResizedLabels, stats: AssignmentStats, unforced: AssignmentStats) -> dict[str, Any]:
    objects = scenes.objects
    images = len(scenes.images)
    positives = int(stats.positives.sum())
    priors = int(stats.priors.sum())
    lost = stats.has_candidate & ~stats.has_positive
    columns = {
        "recall": stats.has_positive,
        "recall_unforced": unforced.has_positive,
        "positives_per_object": stats.positives.sum(1),
    }

    def by_slice(names: Sequence[str], slices: NDArray[np.int64]) -> dict[str, Any]:
        counts = np.bincount(slices[objects], minlength=len(names))
        sums = {key: np.bincount(slices[objects], x[objects], len(names)) for key, x in columns.items()}
        return {
            name: {"objects": int(counts[i])} | {key: float(x[i] / counts[i]) for key, x in sums.items()}
            for i, name in enumerate(names)
            if counts[i]
        }

    return {
        "images": images,
        "objects": int(objects.sum()),
        **{key: float(values[objects].mean()) for key, values in columns.items()},
        "lost_in_contests": float(lost[objects].mean()) if stats.ambiguity_counted else None,
        **_ambiguity(stats),
        "priors_per_image": priors / images,
        "negatives_per_positive": (priors - positives - stats.ignored) / positives if positives else None,
        "ignored_per_positive": stats.ignored / positives if positives else None,
        **_costs(head, scenes),
        "levels": [
            {"stride": stride if prior_grid(head) else None}  # YOLOv1's grid has none
            | {"priors_per_image": int(stats.priors[index]) / images}
            | {"share_of_positives": int(on_map.sum()) / max(positives, 1), "objects": int(np.count_nonzero(on_map))}
            for index, (stride, on_map) in enumerate(zip(stats.strides, stats.positives.T, strict=True))
        ],
        **{key: by_slice(*slices) for key, slices in slices_of(scenes).items()},
        "ambiguity": _ablations(head, scenes),
    }


def _ambiguity(stats: AssignmentStats) -> dict[str, float | None]:
    positives = max(1, int(stats.positives.sum()))
    counts = {"ambiguous": stats.ambiguous, "ambiguous_other_class": stats.ambiguous_other_class}
    return {key: count / positives if stats.ambiguity_counted else None for key, count in counts.items()}


def _ablations(head: Head, scenes: ResizedLabels) -> list[dict[str, Any]]:
    """The ambiguity and recall of each variant that the assigner offers, on a sample of the images."""
    sample = replace(scenes, images=spread(scenes.images, images_within(scenes.dataset, images=500, boxes=5000)))
    rows = []
    for switches, assigner in assigner_of(head).ablations():
        (stats,) = count_assignments(with_assigner(head, assigner), sample, ambiguity=True)
        recall = float(stats.has_positive.sum() / max(1, sample.objects.sum()))
        rows.append(switches | {"images": len(sample.images), "recall": recall} | _ambiguity(stats))
    return rows


def _costs(head: Head, scenes: ResizedLabels) -> dict[str, float]:
    """For one image on this CPU, with every prior and the object slots padded as in training: medians over a few."""
    rows = []
    for image in spread(scenes.images, TIMED_IMAGES).tolist():
        slots = object_slots(int(np.diff(scenes.dataset.starts[image : image + 2])[0]))
        batch, _ = scenes.batch([image], slots)
        assign = partial(head.assign, None, batch, priors_of(head, None, batch))
        memory = peak_bytes(assign, batch.sizes.device)  # this also warms up
        start = time.perf_counter()
        assign()
        rows.append((time.perf_counter() - start, memory))
    seconds, memory = map(statistics.median, zip(*rows, strict=True))
    return {"seconds_per_image": seconds, "bytes_per_image": memory}
