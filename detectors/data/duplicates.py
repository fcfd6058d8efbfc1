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
_PAIRS_AT_ONCE = 2**24  # up to here, every two images are compared
_TREES = 16
_LEAF_SIZE = 512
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
    best = np.full(len(paths), NEAR_CORRELATION)
    found = {}
    for members, correlations in _neighbourhoods(_thumbnails([*paths, *others])):
        count = np.count_nonzero(members < len(paths))
        across = correlations[:count, count:]
        for row in np.flatnonzero(across.max(axis=1, initial=0) >= best[members[:count]]).tolist():
            best[members[row]] = across[row].max()
            found[paths[members[row]]] = others[members[count + across[row].argmax()] - len(paths)]
    return found


def roboflow_photo(name: str) -> str:
    """Roboflow names the augmented copies of a photo NAME.rf.HASH.jpg."""
    return name.partition(".rf.")[0]


def joined(first: Groups, second: Groups) -> Groups:
    """The groups in which files are together if they are in either grouping."""
    count = len(first)
    return _components(np.stack([first, second + count]), 2 * count)[first]


def _group_duplicates(paths: Sequence[str]) -> Duplicates:
    thumbnails = _thumbnails(paths)
    first_with: dict[bytes, int] = {}
    copies = np.array([first_with.setdefault(each.tobytes(), index) for index, each in enumerate(thumbnails)])
    files = np.arange(len(paths))
    edges = {least: [np.stack([files, copies])] for least in (NEAR_CORRELATION, SIMILAR_CORRELATION)}
    for members, correlations in _neighbourhoods(thumbnails):
        for least, found in edges.items():
            found.append(members[_spanning_edges(correlations >= least)])
    near, similar = (_components(np.hstack(found), len(paths)) for found in edges.values())
    return Duplicates(copies, near, similar)


def _spanning_edges(links: NDArray[np.bool_]) -> NDArray[np.int64]:
    """[2, E] a few of the `links` [n, n] that connect all that they do (Boruvka). A fixed camera links every pair."""
    edges = np.zeros((2, 0), np.int64)
    np.fill_diagonal(links, False)
    while len(rows := np.flatnonzero(links.any(axis=1))):
        edges = np.hstack([edges, [rows, links[rows].argmax(axis=1)]])
        groups = _components(edges, len(links))
        links[rows] &= groups[rows, None] != groups
    return edges


def _components(edges: NDArray, count: int) -> Groups:
    """[count] the connected component of each node of a graph, given its edges [2, E]."""
    from scipy.sparse import coo_array, csgraph  # slow to import, and most data sets never need it

    graph = coo_array((np.ones(edges.shape[1], bool), tuple(edges)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1].astype(np.int64)


def _thumbnails(paths: Sequence[str]) -> NDArray[np.uint8]:
    """[N, side * side, 3]. An unreadable file, which is reported elsewhere, gets noise that is like no other."""

    def thumbnail(index: int) -> NDArray[np.uint8]:
        try:
            return np.asarray(load_image(paths[index], (_SIDE, _SIDE)))
        except UserError:
            return np.random.default_rng().integers(256, size=(_SIDE, _SIDE, 3), dtype=np.uint8)

    return np.array(list(map_images(thumbnail, len(paths))), np.uint8).reshape(len(paths), _SIDE**2, 3)


def _neighbourhoods(thumbnails: NDArray[np.uint8]) -> Iterator[tuple[NDArray[np.int64], NDArray[np.float32]]]:
    """Sets of images that may look alike: their indices [n] in rising order, and their correlations [n, n].

    A small set is one. A large one is cut into the leaves of random projection trees, so that time grows as N log N.
    """
    grey = thumbnails.sum(axis=2, dtype=np.float32)
    grey -= grey.mean(axis=1, keepdims=True)
    grey /= np.linalg.norm(grey, axis=1, keepdims=True).clip(min=1)  # a flat image stays 0, and is like no other
    is_small = len(grey) ** 2 <= _PAIRS_AT_ONCE
    random = np.random.default_rng(0)
    nodes = [np.arange(len(grey))] * (1 if is_small else _TREES)
    while nodes:
        members = np.sort(nodes.pop())
        patterns = grey[members]
        if is_small or len(members) <= _LEAF_SIZE:
            yield members, patterns @ patterns.T
        else:
            direction = random.standard_normal(8, np.float32) @ random.choice(patterns, 8)
            nodes += np.array_split(members[np.argsort(patterns @ direction, kind="stable")], 2)


def _file_state(path: str) -> tuple[str, int, int, int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116  a Path for each would be slow
    except OSError:
        return None
    return path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
