"""The COCO back end: an adapter to the two libraries with pycocotools' interface that match detections."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors.data.dataset import Dataset, box_areas
from detectors.data.ids import id_order
from detectors.errors import choose
from detectors.evaluation.detections import Detections, Indices
from detectors.evaluation.neighbours import LEAST_SIDE, widened

EVALUATORS = {"ultrafast": "ultrafast_pycocotools", "pycocotools": "pycocotools"}
IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
ALL, SMALL, MEDIUM, LARGE = range(4)
# Both ends count. COCO's "all" and "large" end at 1e10, which would excuse a larger false positive.
AREAS: list[list[float]] = [[0, np.inf], [0, 32**2], [32**2, 96**2], [96**2, np.inf]]
_PAIRS_AT_ONCE = 2**22  # the library holds every pair's IoU
_PAIRS_A_GROUP = 1000  # and each group's records, which take as much memory as so many pairs


class Accumulated(NamedTuple):
    """Over 10 IoU thresholds (0.5 to 0.95), K classes, 4 sizes (all, small, medium, large) and L limits.

    -1 where a class has no object of that size.
    """

    precision: NDArray[np.float64]  # [10, 101 recall levels, K, 4, L]
    recall: NDArray[np.float64]  # [10, K, 4, L]


def evaluate(dataset: Dataset, detections: Detections, limits: Sequence[int], evaluator: str) -> Accumulated:
    """The library's own account, from start to end. `limits` are the detections counted per image and class."""
    numbers = image_numbers(dataset)
    truth = _annotations(dataset, np.arange(len(dataset.boxes)), numbers[dataset.image_of_objects()], dataset.labels)
    found = np.column_stack(
        [numbers[detections.images], _boxes(dataset, detections), detections.scores, detections.labels]
    )
    with redirect_stdout(io.StringIO()):
        evaluation = _evaluation(evaluator, range(len(dataset)), len(dataset.classes), truth, found, limits)
        evaluation.evaluate()
        evaluation.accumulate()
    return Accumulated(evaluation.eval["precision"], evaluation.eval["recall"])


def match(dataset: Dataset, object_groups: Indices, detections: Detections, groups: Indices, sizes: int) -> Indices:
    """[sizes, 10, D] the object that each detection matches within its group, or -1, for the first sizes of AREAS.

    The detections come by their `groups` [D], and then by falling score. Each group is shown to the library as an
    image with one class, so that it spends nothing on the many pairs of image and class that have no detection.
    """
    objects = np.flatnonzero(np.isin(object_groups, groups))
    distinct, images, counts = np.unique(groups, return_inverse=True, return_counts=True)
    object_images = np.searchsorted(distinct, object_groups[objects])
    pairs = counts * np.bincount(object_images, minlength=len(distinct))
    turns = np.cumsum(pairs + _PAIRS_A_GROUP) // _PAIRS_AT_ONCE
    found = np.column_stack([images, _boxes(dataset, detections), detections.scores, np.zeros(len(images))])
    matched = [np.empty((len(IOU_THRESHOLDS), sizes, 0), np.int64)]
    for turn in np.unique(turns):
        first, stop = np.searchsorted(turns, [turn, turn + 1])
        own = (first <= object_images) & (object_images < stop)
        rows = slice(*np.searchsorted(images, [first, stop]))
        truth = _annotations(dataset, objects[own], object_images[own], np.zeros(own.sum(), np.int64))
        with redirect_stdout(io.StringIO()):
            evaluation = _evaluation("ultrafast", range(first, stop), 1, truth, found[rows], [counts.max()])
            evaluation.params.areaRng = AREAS[:sizes]
            evaluation.store_eval_imgs = True
            evaluation.evaluate()
        ids = np.concatenate([record["dtMatches"] for record in evaluation.evalImgs], axis=1)  # by size, then image
        matched.append(ids.astype(np.int64).reshape(len(IOU_THRESHOLDS), sizes, -1) - 1)
    return np.concatenate(matched, axis=2).swapaxes(0, 1)


def image_numbers(dataset: Dataset) -> Indices:
    """[I] the rank of each image's id. pycocotools breaks ties in score by image id, so the order must survive."""
    ids = dataset.image_ids.tolist()
    return np.argsort(sorted(range(len(ids)), key=lambda index: id_order(ids[index])))


def _evaluation(
    evaluator: str, images: range, classes: int, truth: list[dict[str, Any]], found: NDArray, limits: Sequence[int]
) -> Any:
    """The library's COCOeval, ready to run. `found` is [D, 7] image, x, y, width, height, score, class."""
    library = choose("evaluator", evaluator, EVALUATORS)
    coco, cocoeval = (import_module(f"{library}.{module}") for module in ("coco", "cocoeval"))

    def indexed(annotations: list[dict[str, Any]]) -> Any:
        handle = coco.COCO()
        handle.dataset = {
            "info": {},
            "images": [{"id": number} for number in images],
            "categories": [{"id": label} for label in range(classes)],
            "annotations": annotations,
        }
        handle.createIndex()
        return handle

    labelled = indexed(truth)
    evaluation = cocoeval.COCOeval(labelled, labelled.loadRes(found) if len(found) else indexed([]), "bbox")
    evaluation.params.maxDets = list(limits)
    evaluation.params.areaRng = AREAS
    return evaluation


def _annotations(dataset: Dataset, objects: Indices, images: Indices, labels: Indices) -> list[dict[str, Any]]:
    """These objects [N], on images [N] and of classes [N]."""
    # The libraries drop `ignore`, but they do ignore an object whose area is outside the size range, and match it
    # by IoU. -1 is outside every range.
    areas = np.where(dataset.ignore[objects], -1.0, dataset.areas[objects])
    ids = objects + 1
    boxes = widened(dataset.boxes[objects], LEAST_SIDE)  # id 0 would mean "unmatched"
    rows = zip(
        *(column.tolist() for column in (ids, images, labels, boxes, areas, dataset.crowd[objects])), strict=True
    )
    return [
        {"id": number, "image_id": image, "category_id": label, "bbox": box, "area": area, "iscrowd": int(crowd)}
        for number, image, label, box, area, crowd in rows
    ]


def _boxes(dataset: Dataset, detections: Detections) -> NDArray[np.float64]:
    """[D, 4] as the library gets them."""
    # Elsewhere an empty detection stays empty, as in pycocotools. A negative area would excuse a false positive.
    beside_empty_objects = np.isin(detections.images, dataset.image_of_objects()[box_areas(dataset.boxes) == 0])
    return widened(detections.boxes, LEAST_SIDE * beside_empty_objects[:, None])
