"""How well do sets of anchors fit the objects' shapes, wherever those lie? Shapes are widths and heights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detectors.data.clustering import as_stored, fit_anchors, shape_iou
from detectors.errors import require
from detectors.heads.anchors import MAX_ANCHORS
from detectors.tools.assign.resized_labels import spread

MAX_CURVE_K = 15  # the curve of mean IoU against k ends here
MAX_CURVE_BOXES = 3000  # that its points are fitted to
BOXES_AT_ONCE = 50_000


def fit_of(shapes: NDArray, anchors: NDArray) -> dict[str, Any]:
    parts = np.array_split(shapes, 1 + len(shapes) // BOXES_AT_ONCE)
    best = np.concatenate([shape_iou(part, anchors).max(1) for part in parts])
    return {"anchors": anchors.tolist(), "mean_iou": float(best.mean()), "above_half": float((best >= 0.5).mean())}


def anchor_fit(shapes: NDArray, k: int, seed: int, hand_set: Mapping[str, NDArray]) -> dict[str, Any]:
    """The anchors that `head/prior=kmeans` would fit, beside hand-set ones and other values of k."""
    require(type(k) is int and 0 < k <= MAX_ANCHORS, f"k={k} must be a whole number from 1 to {MAX_ANCHORS}.")
    require(type(seed) is int and seed >= 0, f"seed={seed} must be a whole number from 0.")
    fitted = fit_of(shapes, as_stored(fit_anchors(shapes, k, seed)))
    sample = shapes[spread(np.arange(len(shapes)), MAX_CURVE_BOXES)]
    others = [n for n in range(1, min(MAX_CURVE_K, len(np.unique(sample, axis=0))) + 1) if n != k]
    curve = {n: fit_of(shapes, fit_anchors(sample, n, seed, restarts=3))["mean_iou"] for n in others}
    return fitted | {
        "boxes": len(shapes),
        "by_k": [{"k": n, "mean_iou": value} for n, value in sorted((curve | {k: fitted["mean_iou"]}).items())],
        "hand_set": {name: fit_of(shapes, as_stored(anchors)) for name, anchors in hand_set.items()},
    }
