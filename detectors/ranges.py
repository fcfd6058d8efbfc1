"""Checks that a setting lies in its range."""

from detectors.errors import require


def check_range(key: str, value: float | None, least: float, most: float) -> None:
    """Both ends are allowed, and so is None. NaN is in no range."""
    require(value is None or least <= value <= most, f"{key}={value} must be from {least:,} to {most:,}.")
