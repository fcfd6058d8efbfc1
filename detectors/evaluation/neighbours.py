"""The labelled object that a box overlaps most."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors.data.dataset import Dataset
from detectors.evaluation.evaluators import LEAST_SIDE, UNMATCHED, widened

_PAIRS_AT_ONCE = 2**18  # bounds the memory on an image with thousands of objects


class Nearest(NamedTuple):
    objects: NDArray[np.int64]  # [N] UNMATCHED where the box touches none
    ious: NDArray[np.float64]  # [N]


def nearest_objects(
    dataset: Dataset, images: NDArray[np.int64], boxes: NDArray[np.float64], eligible: Callable[..., NDArray[np.bool_]]
) -> Nearest:
    """For boxes [N, 4] (x, y, width, height) on images [N].

    Args:
        eligible: (indices of boxes [n, 1], indices of objects [m]) -> which pairs count, broadcastable to [n, m].
    """
    nearest = Nearest(np.full(len(boxes), UNMATCHED), np.zeros(len(boxes)))
    boxes, labelled = widened(boxes, LEAST_SIDE), widened(dataset.boxes, LEAST_SIDE)
    for image, on_image in enumerate(grouped(images, len(dataset))):
        objects = np.arange(dataset.starts[image], dataset.starts[image + 1])
        if pairs := len(on_image) * len(objects):
            for rows in np.array_split(on_image, 1 + pairs // _PAIRS_AT_ONCE):
                ious = _iou(boxes[rows], labelled[objects]) * eligible(rows[:, None], objects)
                nearest.objects[rows], nearest.ious[rows] = objects[ious.argmax(axis=1)], ious.max(axis=1)
    nearest.objects[nearest.ious == 0] = UNMATCHED
    return nearest


def grouped(keys: NDArray[np.int64], count: int) -> list[NDArray[np.int64]]:
    """For each key from 0 to `count` - 1, the positions that hold it, in order."""
    return np.split(np.argsort(keys, kind="stable"), np.bincount(keys, minlength=count).cumsum())[:count]


def _iou(a: NDArray[np.float64], b: NDArray[np.float64]) -> NDArray[np.float64]:
    """[n, 4], [m, 4] -> [n, m]. `detectors.boxes` has this for tensors, but scoring must not import torch."""
    width, height = (
        np.minimum((a[:, axis] + a[:, axis + 2])[:, None], b[:, axis] + b[:, axis + 2])
        - np.maximum(a[:, axis, None], b[:, axis])
        for axis in (0, 1)
    )
    shared = np.maximum(width, 0) * np.maximum(height, 0)
    return shared / ((a[:, 2] * a[:, 3])[:, None] + b[:, 2] * b[:, 3] - shared)
