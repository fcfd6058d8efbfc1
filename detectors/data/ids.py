"""The user's ids, which may be any integers or strings, and the indices that stand for them inside."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from detectors.data.dataset import UserId
from detectors.data.reading import some_of
from detectors.errors import UserError


def id_array(ids: Sequence[UserId]) -> NDArray:
    """A flat array where one type holds all the ids unchanged, and an array of objects otherwise."""
    flat = np.array(ids)
    return flat if flat.dtype.kind in "iU" and flat.tolist() == list(ids) else np.array(ids, dtype=object)


def id_order(user_id: UserId) -> tuple[bool, UserId]:
    """A sort key that allows numbers and strings together."""
    return isinstance(user_id, str), user_id


def indices_of(ids: Sequence[UserId], known: Sequence[UserId | None], field: str, path: Path) -> NDArray[np.int64]:
    """[len(ids)] where each id stands in `known`; 7 and "7" are one id. `field` and `path` are for the message."""
    index_of = {str(user_id): index for index, user_id in enumerate(known) if user_id is not None}
    try:
        return np.array([index_of[str(user_id)] for user_id in ids], dtype=np.int64)
    except KeyError as error:
        raise UserError(
            f"{path} uses {field} {error.args[0]}, which is not among the labels' ids ({some_of(list(index_of))}).\n"
            "Correct the id, or remove the entries that use it."
        ) from None
