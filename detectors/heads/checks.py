"""Range checks for the settings of heads and their parts."""

from typing import Any

import numpy as np

from detectors.ranges import check_range, require_sensible

MAX_WEIGHT = 1000  # of a loss or of a box delta
MAX_PIXELS = 100_000
MAX_STRIDES = 1000
MAX_COUNT = 1_000_000  # of boxes in an image


def check_each(key: str, values: Any, low: float, high: float) -> None:
    """Refuse a list with a number outside [low, high]."""
    for value in _numbers(values):
        check_range(key, value, low, high)


def check_positive(key: str, value: Any, high: float) -> None:
    """Refuse a number, or a list with a number, outside (0, high]. None passes, and NaN does not."""
    in_range = all(0 < x <= high for x in _numbers(value))
    require_sensible(in_range, f"{key}={value} must be above 0 and at most {high:,}.")


def check_pixel_scale(part: str, value: float) -> None:
    check_positive(f"{part}.pixel_scale", value, 1000)


def _numbers(value: Any) -> list[float]:
    return [] if value is None else np.ravel(value).tolist()
