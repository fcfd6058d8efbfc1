"""The user's ids, which may be any integers or strings, and the indices that stand for them inside."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from detectors.data.dataset import UserId
from detectors.data.names import printable


def id_array(ids: Sequence[UserId]) -> NDArray:
    """A flat array where one type holds all the ids unchanged, and an array of objects otherwise."""
    flat = np.array(ids)
    return flat if flat.dtype.kind in "iU" and flat.tolist() == list(ids) else np.array(ids, dtype=object)


def id_order(user_id: UserId) -> tuple[bool, UserId]:
    """A sort key that allows numbers and strings together."""
    return isinstance(user_id, str), user_id


def positions_of(ids: Sequence[UserId], known: Sequence[UserId | None]) -> NDArray[np.int64]:
    """[len(ids)] where each id stands in `known`, or -1; 7 and "7" are one id."""
    index_of = {printable(str(user_id)): index for index, user_id in enumerate(known) if user_id is not None}
    positions = {user_id: index_of.get(printable(str(user_id)), -1) for user_id in set(ids)}
    return np.fromiter(map(positions.get, ids), np.int64, len(ids))


def distinct_names(names: Sequence[str], ids: Sequence[UserId], path: Path | None) -> tuple[tuple[str, ...], list[str]]:
    """Distinct class names, since splits are matched by name, and a problem for each that had to change.

    The last class keeps a shared name: Roboflow's unused category 0 is often named after a real class.
    """
    keeper = {name: index for index, name in enumerate(names)}
    distinct = tuple(name if keeper[name] == index else f"{name} (id {ids[index]})" for index, name in enumerate(names))
    changed = [(old, new) for old, new in zip(names, distinct, strict=True) if old != new]
    return distinct, [f"{path} has several classes named {old!r}; one is read as {new!r}." for old, new in changed]
