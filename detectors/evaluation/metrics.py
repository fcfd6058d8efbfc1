"""COCO's twelve figures."""

import numpy as np
from numpy.typing import NDArray

from detectors.data.dataset import Dataset
from detectors.errors import require
from detectors.evaluation.detections import Detections
from detectors.evaluation.evaluators import evaluate

_ALL, _SMALL, _MEDIUM, _LARGE = range(4)
_IOU_50, _IOU_75 = 0, 5
_COCO_LIMIT = 100


def detection_limit(dataset: Dataset, setting: int | None) -> int:
    """The setting, or else COCO's 100, or twice the objects of the most crowded image where 100 cannot cover them."""
    if setting is not None:
        whole = type(setting) is int and setting > 0
        require(whole, f"test.max_detections is {setting}. Give a whole number from 1, or null to follow the data.")
        return setting
    most = int(np.diff(dataset.starts).max(initial=0))
    return 2 * most if most > _COCO_LIMIT else _COCO_LIMIT


def limit_problems(dataset: Dataset, limit: int) -> list[str]:
    most = int(np.diff(dataset.starts).max(initial=0))
    return [f"An image has {most:,} objects, but only {limit:,} detections an image count."] * (most > limit)


def score(
    dataset: Dataset, detections: Detections, max_detections: int | None = None, evaluator: str = "ultrafast"
) -> dict[str, float | None]:
    """Fractions, None where there is no object to find. All but AR1, AR10 and AR100 follow `max_detections`."""
    max_detections = detection_limit(dataset, max_detections)
    limits = sorted({1, 10, 100, max_detections})
    curves = evaluate(dataset, detections, limits, evaluator)
    precision = curves.precision[..., limits.index(max_detections)]  # [IoU, recall level, class, size]
    recall = {limit: curves.recall[..., index] for index, limit in enumerate(limits)}  # [IoU, class, size] each
    return {
        "AP": _mean(precision[..., _ALL]),
        "AP50": _mean(precision[_IOU_50, ..., _ALL]),
        "AP75": _mean(precision[_IOU_75, ..., _ALL]),
        "APs": _mean(precision[..., _SMALL]),
        "APm": _mean(precision[..., _MEDIUM]),
        "APl": _mean(precision[..., _LARGE]),
        "AR1": _mean(recall[1][..., _ALL]),
        "AR10": _mean(recall[10][..., _ALL]),
        "AR100": _mean(recall[100][..., _ALL]),
        "ARs": _mean(recall[max_detections][..., _SMALL]),
        "ARm": _mean(recall[max_detections][..., _MEDIUM]),
        "ARl": _mean(recall[max_detections][..., _LARGE]),
    }


def _mean(values: NDArray[np.float64]) -> float | None:
    defined = values[values >= 0]
    return float(defined.mean()) if defined.size else None
