"""What is wrong with a data set. A problem is only reported; a fault also stops every command but `inspect`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np

from detectors.data.dataset import Dataset
from detectors.data.names import printable
from detectors.errors import UserError

MOST_BOXES = 20_000  # on one image: scoring holds the IoU of every box with every detection
TOO_MANY_BOXES = f"more than {MOST_BOXES:,} boxes, the limit for one image. Cut the image into tiles"

T = TypeVar("T")


class MissingSplit(UserError):
    """The files have no such split."""


class FaultyData(UserError):
    """The files can be read, but not trained on or scored."""

    dataset: Dataset  # as far as it could be read


class Listing(str):
    """A sentence that names the first few of its cases."""

    whole: str  # the same, naming them all


def listing(what: str, cases: Sequence[object], advice: str = "") -> tuple[str, ...]:
    """One sentence, or none when there are no cases."""
    start = printable(f"{what} ({len(cases):,}): ")
    end = f".\n{advice}" if advice else "."
    sentence = Listing(start + some_of(cases) + end)
    sentence.whole = start + some_of(cases, len(cases)) + end
    return (sentence,) if len(cases) else ()


def require_none(what: str, cases: Sequence[object], advice: str) -> None:
    if len(cases):
        raise UserError(str(*listing(what, cases, advice)))


def faultless(dataset: Dataset) -> Dataset:
    """Every reader's last step."""
    crowded = dataset.image_ids[np.diff(dataset.starts) > MOST_BOXES]
    dataset = dataset.noting(faults=[f"The image {image_id} has {TOO_MANY_BOXES}." for image_id in crowded])
    if not dataset.faults:
        return dataset
    first, *others = dataset.faults
    error = FaultyData(f"{first} `anchorlab inspect` lists {len(others):,} more." if others else first)
    error.dataset = dataset
    raise error


def repeated(values: Iterable[T]) -> list[T]:
    return [value for value, count in Counter(values).items() if count > 1]


def some_of(values: Sequence[object], shown: int = 5) -> str:
    """'a, b, c, d, e and 7 more'."""
    rest = f" and {len(values) - shown:,} more" if len(values) > shown else ""
    return printable(", ".join(map(str, values[:shown]))) + rest
