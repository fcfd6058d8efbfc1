"""Average precision from matched detections, which come ranked by score. T is the number of IoU thresholds."""

import numpy as np
from numpy.typing import NDArray


def precision_curve(hits: NDArray[np.bool_], counted: NDArray[np.bool_], objects: int) -> NDArray[np.float64]:
    """[T, D] each -> [T, objects] the best precision with at least 1, 2, ... objects found; 0 if they never are."""
    curve, at_hits = np.zeros((len(hits), objects)), np.nonzero(hits)
    found, tried = hits.cumsum(axis=1)[at_hits], counted.cumsum(axis=1)[at_hits]
    curve[at_hits[0], found - 1] = found / tried
    return np.maximum.accumulate(curve[:, ::-1], axis=1)[:, ::-1]


def sampled_mean(curve: NDArray[np.float64], levels: int) -> NDArray[np.float64]:
    """[T] the curve's mean at evenly spaced recalls: COCO takes 101, and VOC 2007 took 11."""
    recalls = np.arange(1, curve.shape[1] + 1) / curve.shape[1]
    return curve[:, np.searchsorted(recalls, np.linspace(0, 1, levels))].mean(axis=1)


def best_f1(hits: NDArray[np.bool_], scores: NDArray[np.floating], objects: int) -> dict[str, float | None]:
    """The score threshold with the highest F1, from the counted detections [D] of all classes together."""
    if not objects:
        return dict.fromkeys(("threshold", "precision", "recall", "F1"))
    if not len(scores):
        return {"threshold": None, "precision": None, "recall": 0.0, "F1": 0.0}
    kept = 1 + np.flatnonzero(np.diff(scores, append=-np.inf))[::-1]  # no threshold can part equal scores
    found = hits.cumsum()[kept - 1]
    f1 = 2 * found / (kept + objects)
    best = f1.argmax()  # of equal ones, the lowest threshold
    figures = {"threshold": scores[kept[best] - 1], "precision": found[best] / kept[best]}
    return {name: float(value) for name, value in (figures | {"recall": found[best] / objects, "F1": f1[best]}).items()}
