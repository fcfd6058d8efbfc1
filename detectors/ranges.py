"""Checks that a setting lies in its range."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from detectors.errors import require

_stored = ContextVar("stored", default=False)


def check_range(key: str, value: float | None, least: float, most: float) -> None:
    """Both ends are allowed, and so is None. NaN is in no range."""
    require_sensible(value is None or least <= value <= most, f"{key}={value} must be from {least:,} to {most:,}.")


def require_sensible(condition: object, message: str) -> None:
    """For a setting that would run, but that nobody can mean."""
    require(condition or _stored.get(), message)


@contextmanager
def stored_settings(stored: bool = True) -> Iterator[None]:
    """No range is checked in here: a stored run must open, even if today's ranges would refuse its settings."""
    token = _stored.set(stored)
    try:
        yield
    finally:
        _stored.reset(token)
