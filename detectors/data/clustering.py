"""Anchors fitted to a data set's boxes: k-means with the distance 1 - IoU (Redmon and Farhadi, 2017)."""

import numpy as np
from numpy.typing import NDArray

from detectors.data.canvas import Resize
from detectors.data.dataset import Dataset
from detectors.errors import require

MAX_BOXES = 20_000  # a larger set is sampled; more boxes hardly move the means
MAX_ITERATIONS = 100


def object_shapes(dataset: Dataset, resize: Resize) -> NDArray[np.float64]:
    """[M, 2] the widths and heights that training sees: clipped, resized, and without ignore regions."""
    scale = (resize(dataset.sizes) / dataset.sizes)[dataset.image_of_objects()]
    corners = dataset.clipped_corners()
    shapes = (corners[:, 2:] - corners[:, :2]) * scale
    return shapes[(shapes > 0).all(1) & ~dataset.ignore]


def shape_iou(shapes: NDArray, anchors: NDArray) -> NDArray:
    """[M, 2] and [k, 2] -> [M, k], as if all had one center."""
    overlap = np.minimum(shapes[:, :1], anchors[:, 0]) * np.minimum(shapes[:, 1:], anchors[:, 1])
    return overlap / (shapes.prod(1, keepdims=True) + anchors.prod(1) - overlap)


def fit_anchors(shapes: NDArray, k: int, seed: int = 0, restarts: int = 5) -> NDArray[np.float64]:
    """[k, 2] by rising area: of several k-means++ starts, the result with the best mean IoU."""
    require(seed >= 0, f"The k-means seed={seed} must not be negative.")
    random = np.random.default_rng(seed)
    if len(shapes) > MAX_BOXES:
        shapes = random.choice(shapes, MAX_BOXES, replace=False)
    distinct = len(np.unique(shapes, axis=0))
    require(0 < k <= distinct, f"k={k} anchors cannot be fitted to {distinct} distinct box shapes. Choose another k.")
    results = [_lloyd(shapes, _kmeans_plus_plus(shapes, k, random)) for _ in range(restarts)]
    best = max(results, key=lambda anchors: shape_iou(shapes, anchors).max(1).mean())
    return best[np.argsort(best.prod(1), kind="stable")]


def as_stored(anchors: NDArray) -> NDArray[np.float64]:
    """Rounded to a hundredth of a pixel, and never to zero."""
    return anchors.round(2).clip(min=0.01)


def _kmeans_plus_plus(shapes: NDArray, k: int, random: np.random.Generator) -> NDArray:
    anchors = random.choice(shapes, 1)
    while len(anchors) < k:
        chance = (1 - shape_iou(shapes, anchors).max(1)) ** 2 + 1e-30
        anchors = np.vstack([anchors, random.choice(shapes, p=chance / chance.sum())])
    return anchors


def _lloyd(shapes: NDArray, anchors: NDArray) -> NDArray:
    """Each anchor moves to the geometric mean of its boxes, since IoU depends on ratios of sizes, not differences."""
    logs = np.log(shapes)
    anchors = anchors.astype(np.float64)
    before = None
    for _ in range(MAX_ITERATIONS):
        nearest = shape_iou(shapes, anchors).argmax(1)
        if before is not None and (nearest == before).all():
            break
        counts = np.bincount(nearest, minlength=len(anchors))
        before = nearest
        sums = np.stack([np.bincount(nearest, column, len(anchors)) for column in logs.T], axis=1)
        anchors[counts > 0] = np.exp(sums[counts > 0] / counts[counts > 0, None])
    return anchors
