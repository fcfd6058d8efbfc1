"""The labelled object that a box overlaps most."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors.data.dataset import Dataset
from detectors.evaluation.detections import Indices

UNMATCHED = -1
LEAST_SIDE = 1e-6  # what an object of no width or height is given, so that its own box can match it
_PAIRS_AT_ONCE = 2**15  # few enough to stay in the processor's cache


class Nearest(NamedTuple):
    """For each of N boxes, an object and their IoU."""

    objects: Indices  # [N] UNMATCHED where the box touches none
    ious: NDArray[np.float64]  # [N]


def nearest_objects(
    dataset: Dataset,
    among: NDArray[np.bool_],
    images: Indices,
    boxes: NDArray[np.float64],
    labels: Indices | None = None,
    other_than: Indices | None = None,
    except_labels: Indices | None = None,
) -> Nearest:
    """For boxes [N, 4] (x, y, width, height) on images [N]. Of objects that tie, the first.

    Args:
        among: [M] the objects that may be chosen.
        labels: [N] keeps each box to the objects of this class.
        other_than: [N] an object that each box may not choose.
        except_labels: [N] a class that each box may not choose.
    """
    groups = images
    object_groups = dataset.image_of_objects()
    if labels is not None:
        groups = group_of(dataset, groups, labels)
        object_groups = group_of(dataset, object_groups, dataset.labels)
    candidates = np.flatnonzero(among)[np.argsort(object_groups[among], kind="stable")]
    own = _edges(boxes)
    theirs = _edges(dataset.boxes[candidates])
    nearest = Nearest(np.full(len(boxes), UNMATCHED), np.zeros(len(boxes)))
    for rows, columns in _pairs(groups, object_groups[candidates], own[0]):
        if len(columns) == 1:  # on a crowded image these boxes lie in a narrow strip, which most objects miss
            (left, _, right, _, _) = theirs.take(columns[0], axis=1)
            strip = own.take(rows, axis=1)
            columns = columns[:, (left < strip[2].max()) & (right > strip[0].min())]
            if not columns.size:
                continue
        ious = _iou(own.take(rows[:, None], axis=1), theirs.take(columns, axis=1))
        if other_than is not None:
            ious[candidates[columns] == other_than[rows, None]] = 0
        if except_labels is not None:
            ious[dataset.labels[candidates[columns]] == except_labels[rows, None]] = 0
        best = np.arange(len(rows)), ious.argmax(axis=1)
        nearest.objects[rows] = candidates[np.broadcast_to(columns, ious.shape)[best]]
        nearest.ious[rows] = ious[best]
    nearest.objects[nearest.ious == 0] = UNMATCHED
    return nearest


def group_of(dataset: Dataset, images: Indices, labels: Indices) -> Indices:
    """[N] one number for each image and class. Matching happens within such a group."""
    return images * len(dataset.classes) + labels


def widened(boxes: NDArray[np.float64], least_side: float | NDArray[np.floating]) -> NDArray[np.float64]:
    """[N, 4] x, y, width, height, with no side under `least_side`."""
    return np.hstack([boxes[:, :2], np.maximum(boxes[:, 2:], least_side)])


def _pairs(groups: Indices, sorted_groups: Indices, lefts: NDArray[np.float64]) -> Iterator[tuple[Indices, Indices]]:
    """Positions [n] in `groups`, and for each the positions [n or 1, m] in `sorted_groups` that hold the same group.

    Groups of one size m go together, so that thousands of small ones take a few steps. Within a group,
    positions are ordered by `lefts`.
    """
    distinct, group_of_row = np.unique(groups, return_inverse=True)
    firsts, stops = (np.searchsorted(sorted_groups, distinct, side)[group_of_row] for side in ("left", "right"))
    counts = stops - firsts
    rows = np.flatnonzero(stops > firsts)
    across = lefts / abs(lefts).max(initial=1) / 4  # too small to outweigh a whole number
    rows = rows[np.argsort((counts * len(sorted_groups) + firsts + across)[rows])]  # by size, group and left edge
    sizes, starts = np.unique(counts[rows], return_index=True)
    for size, alike in zip(sizes.tolist(), np.split(rows, starts)[1:], strict=True):
        step = 1 + _PAIRS_AT_ONCE // size
        for start in range(0, len(alike), step):
            chunk = alike[start : start + step]
            one_group = firsts[chunk[0]] == firsts[chunk[-1]]
            yield chunk, firsts[chunk[:1] if one_group else chunk, None] + np.arange(size)


def _edges(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    """[N, 4] x, y, width, height -> [5, N] x1, y1, x2, y2, area."""
    x, y, width, height = widened(boxes, LEAST_SIDE).T
    return np.stack([x, y, x + width, y + height, width * height])


def _iou(a: NDArray[np.float64], b: NDArray[np.float64]) -> NDArray[np.float64]:
    """[5, ...] `_edges` that broadcast. `ops.boxes` has this for tensors, but scoring must not import torch."""
    width, height = (np.minimum(a[axis + 2], b[axis + 2]) - np.maximum(a[axis], b[axis]) for axis in (0, 1))
    shared = np.maximum(width, 0) * np.maximum(height, 0)
    return shared / (a[4] + b[4] - shared)
