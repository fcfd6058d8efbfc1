"""COCO's twelve figures."""

import numpy as np
from numpy.typing import NDArray

from detectors.data.dataset import Dataset
from detectors.errors import UserError
from detectors.evaluation.detections import Detections
from detectors.evaluation.evaluators import evaluate

_ALL, _SMALL, _MEDIUM, _LARGE = range(4)
_IOU_50, _IOU_75 = 0, 5


def score(
    dataset: Dataset, detections: Detections, max_detections: int = 100, evaluator: str = "ultrafast"
) -> dict[str, float | None]:
    """Fractions, None where there is no object to find. All but AR1, AR10 and AR100 follow `max_detections`."""
    if max_detections < 1:
        raise UserError(f"max_detections is {max_detections}. Give 1 or more; COCO uses 100.")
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
