"""Copies and near-duplicates among image files. N is the number of files."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors.cache import cache_folder
from detectors.data.images import load_image, map_images
from detectors.errors import UserError
from detectors.files import replacing

NEAR_CORRELATION = 0.97  # of two grey thumbnails: a photo that was resized, compressed or brightened
SIMILAR_CORRELATION = 0.9  # also one that was trimmed, and some scenes that only look alike
_SIDE = 16  # of a thumbnail
_PAIRS_AT_ONCE = 2**22
_LEAST_CACHED = 100  # fewer images are decoded in no time

Groups = NDArray[np.int64]  # [N] files with one number are in one group


class Duplicates(NamedTuple):
    """Groupings of the files, each wider than the last. A chain, such as a video's frames, is one group."""

    copies: Groups
    near: Groups
    similar: Groups


def find_duplicates(paths: Sequence[str]) -> Duplicates:
    """The answer is remembered until a file changes, since every job of a sweep asks again."""
    if len(paths) < _LEAST_CACHED:
        return _group_duplicates(paths)
    state = json.dumps([NEAR_CORRELATION, SIMILAR_CORRELATION, _SIDE, [_file_state(path) for path in paths]])
    file = cache_folder() / "duplicates" / f"{hashlib.sha256(state.encode()).hexdigest()[:32]}.npy"
    with suppress(OSError, ValueError, EOFError):
        return Duplicates(*np.load(file))
    found = _group_duplicates(paths)
    with suppress(UserError), replacing(file) as partial, partial.open("wb") as stream:  # the cache may be read-only
        np.save(stream, np.stack(found))
    return found


def nearest_duplicates(paths: Sequence[str], others: Sequence[str]) -> dict[str, str]:
    """For each of `paths` that has a near-duplicate among `others`, the likest one."""
    if not others:
        return {}
    found = {}
    for start, correlations in _correlations(_patterns(_thumbnails(paths)), _patterns(_thumbnails(others))):
        for row in np.flatnonzero(correlations.max(axis=1) >= NEAR_CORRELATION).tolist():
            found[paths[start + row]] = others[correlations[row].argmax()]
    return found


def roboflow_photo(name: str) -> str:
    """Roboflow names the augmented copies of a photo NAME.rf.HASH.jpg."""
    return name.partition(".rf.")[0]


def joined(first: Groups, second: Groups) -> Groups:
    """The groups in which files are together if they are in either grouping."""
    count = len(first)
    return _components(first, second + count, 2 * count)[first]


def _group_duplicates(paths: Sequence[str]) -> Duplicates:
    thumbnails = _thumbnails(paths)
    first_with: dict[bytes, int] = {}
    copies = np.array([first_with.setdefault(each.tobytes(), index) for index, each in enumerate(thumbnails)])
    near = similar = copies
    patterns = _patterns(thumbnails)
    for start, correlations in _correlations(patterns, patterns):
        near = _linked(near, start, correlations >= NEAR_CORRELATION)
        similar = _linked(similar, start, correlations >= SIMILAR_CORRELATION)
    return Duplicates(copies, near, similar)


def _linked(groups: Groups, start: int, links: NDArray[np.bool_]) -> Groups:
    """The groups once the files from `start` on have joined those that they have `links` [rows, N] to."""
    own = groups[start : start + len(links)]
    rows, columns = np.nonzero(links & (own[:, None] != groups))
    return _components(own[rows], groups[columns], len(groups))[groups] if len(rows) else groups


def _components(starts: NDArray, ends: NDArray, count: int) -> Groups:
    """[count] the connected component of each node of a graph, given its edges."""
    from scipy.sparse import coo_array, csgraph  # slow to import, and most data sets never need it

    edges = coo_array((np.ones(len(starts), bool), (starts, ends)), shape=(count, count))
    return csgraph.connected_components(edges, directed=False)[1].astype(np.int64)


def _thumbnails(paths: Sequence[str]) -> NDArray[np.uint8]:
    """[N, side * side, 3]. An unreadable file, which is reported elsewhere, gets noise that is like no other."""

    def thumbnail(index: int) -> NDArray[np.uint8]:
        try:
            return np.asarray(load_image(paths[index], (_SIDE, _SIDE)))
        except UserError:
            return np.random.default_rng().integers(256, size=(_SIDE, _SIDE, 3), dtype=np.uint8)

    return np.array(list(map_images(thumbnail, len(paths))), np.uint8).reshape(len(paths), _SIDE**2, 3)


def _patterns(thumbnails: NDArray[np.uint8]) -> NDArray[np.float32]:
    """[N, side * side] grey, of mean 0 and length 1, so that a dot product is a correlation. A flat image is all 0."""
    grey = thumbnails.sum(axis=2, dtype=np.float32)
    grey -= grey.mean(axis=1, keepdims=True)
    return grey / np.linalg.norm(grey, axis=1, keepdims=True).clip(min=1)


def _correlations(first: NDArray, second: NDArray) -> Iterator[tuple[int, NDArray[np.float32]]]:
    """The correlation matrix, some rows at a time, each block with the number of its first row."""
    step = max(_PAIRS_AT_ONCE // len(second), 1)
    for start in range(0, len(first), step):
        yield start, first[start : start + step] @ second.T


def _file_state(path: str) -> tuple[str, int, int, int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116  a Path for each would be slow
    except OSError:
        return None
    return path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
