"""Kinds of object on which anchors and points are said to differ: by shape, and by overlap with other objects."""

import numpy as np
from numpy.typing import NDArray

from detectors.data.dataset import Dataset
from detectors.evaluation.neighbours import nearest_objects

ASPECT_RATIOS = ("under 1:3", "1:3 to 2:3", "2:3 to 3:2", "3:2 to 3:1", "over 3:1")  # width to height
OVERLAPS = ("under 0.1", "0.1 to 0.3", "0.3 to 0.5", "0.5 and over")  # the highest IoU with another object


def aspect_ratio_slices(boxes: NDArray[np.float64]) -> NDArray[np.int64]:
    """[N, 4] x, y, width, height -> [N] index into ASPECT_RATIOS. A ratio on an edge goes to the squarer side."""
    width = boxes[:, 2]
    height = boxes[:, 3]
    elongation = np.sum([np.maximum(width, height) > edge * np.minimum(width, height) for edge in (1.5, 3)], axis=0)
    return 2 + np.where(width > height, elongation, -elongation)


def overlap_slices(dataset: Dataset) -> NDArray[np.int64]:
    """[M] index into OVERLAPS. Neighbours of any class count, and ignore regions do not."""
    images = dataset.image_of_objects()
    itself = np.arange(len(dataset.boxes))
    neighbours = nearest_objects(dataset, ~dataset.ignore, images, dataset.boxes, other_than=itself)
    return np.digitize(neighbours.ious, (0.1, 0.3, 0.5))
