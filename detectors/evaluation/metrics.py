"""COCO's twelve metrics."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from detectors.data.dataset import Dataset
from detectors.errors import require
from detectors.evaluation.coco_backend import ALL, LARGE, MEDIUM, SMALL, evaluate
from detectors.evaluation.detections import Detections
from detectors.evaluation.matching import COCO_LIMIT, Matching, objects_of_size

_IOU_50 = 0
_IOU_75 = 5


def detection_limit(dataset: Dataset, setting: int | None) -> int:
    """The setting, or else COCO's 100, or twice the objects of the most crowded image where 100 cannot cover them."""
    if setting is not None:
        whole = type(setting) is int and setting > 0
        require(whole, f"test.max_detections is {setting}. Give a whole number from 1, or null to follow the data.")
        return setting
    most = int(np.diff(dataset.starts).max(initial=0))
    return 2 * most if most > COCO_LIMIT else COCO_LIMIT


def limit_problems(dataset: Dataset, limit: int) -> list[str]:
    most = int(np.diff(dataset.starts).max(initial=0))
    if most <= limit:
        return []
    return [f"An image has {most:,} objects, but only {limit:,} detections an image count."]


def score(
    dataset: Dataset, detections: Detections, max_detections: int | None = None, evaluator: str = "ultrafast"
) -> dict[str, float | None]:
    """Fractions, None where there is no object to find. All but AR1, AR10 and AR100 follow `max_detections`."""
    limit = detection_limit(dataset, max_detections)
    if evaluator == "ultrafast":
        return score_of(Matching.of(dataset, detections, limit))
    limits = sorted({1, 10, COCO_LIMIT, limit})
    precision, recall = evaluate(dataset, detections, limits, evaluator)

    def curves(size: int, limit: int) -> tuple[NDArray, NDArray]:
        return precision[..., size, limits.index(limit)], recall[..., size, limits.index(limit)]

    return _twelve(limit, curves)


def score_of(matching: Matching, evaluator: str = "ultrafast") -> dict[str, float | None]:
    """As `score`. pycocotools, being the reference, takes nothing from the matching but its inputs."""
    if evaluator != "ultrafast":
        return score(matching.dataset, matching.detections, matching.max_detections, evaluator)

    @cache
    def curves(size: int, limit: int) -> tuple[NDArray, NDArray]:
        wanted = objects_of_size(matching.dataset, size)
        objects, ap, recall = matching.by_class(wanted, *matching.outcomes(size, limit))
        return ap[:, objects > 0], recall[:, objects > 0]

    return _twelve(matching.max_detections, curves)


def _twelve(limit: int, curves: Callable[[int, int], tuple[NDArray, NDArray]]) -> dict[str, float | None]:
    """`curves` gives precision [10, ...] and recall [10, ...] for a size and a limit; negative where undefined."""
    sizes = {"s": SMALL, "m": MEDIUM, "l": LARGE}
    precision, _ = curves(ALL, limit)
    return {
        "AP": _mean(precision),
        "AP50": _mean(precision[_IOU_50]),
        "AP75": _mean(precision[_IOU_75]),
        **{f"AP{letter}": _mean(curves(size, limit)[0]) for letter, size in sizes.items()},
        **{f"AR{most}": _mean(curves(ALL, most)[1]) for most in (1, 10, COCO_LIMIT)},
        **{f"AR{letter}": _mean(curves(size, limit)[1]) for letter, size in sizes.items()},
    }


def _mean(values: NDArray[np.float64]) -> float | None:
    defined = values[values >= 0]
    return float(defined.mean()) if defined.size else None
