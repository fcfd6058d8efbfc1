"""Problems that only show in a whole split, or in two."""

from collections import defaultdict
from functools import cache
from hashlib import sha256
from pathlib import Path

import numpy as np

from detectors.data.dataset import Dataset
from detectors.data.problems import listing


def box_problems(dataset: Dataset) -> list[str]:
    """Boxes that are empty, past the edge or repeated, what training does with them, and where they are written."""
    images, corners = dataset.image_of_objects(), dataset.clipped_corners()
    sides = corners[:, 2:] - corners[:, :2]
    empty = (sides <= 0).any(axis=1)
    past_edge = (dataset.boxes[:, 2:] - sides > 0.01).any(axis=1) & ~empty  # more than rounding explains
    repeats = np.ones(len(images), bool)
    repeats[np.unique(np.column_stack([images, dataset.labels, dataset.boxes]), axis=0, return_index=True)[1]] = False
    kinds = {
        "Boxes with no area on their image are left out of training": empty,
        "Boxes past their image's edge are clipped for training": past_edge,
        "Boxes under a pixel each way are kept; were they meant as fractions?": (sides < 1).all(axis=1) & ~empty,
        "Boxes that repeat another of their class are kept": repeats,
    }
    measured = dataset.sizes[images].all(axis=1)
    return [
        sentence
        for what, mask in kinds.items()
        for sentence in listing(what, [dataset.place_of(each) for each in np.flatnonzero(mask & measured).tolist()])
    ]


def shared_images(first: Dataset, second: Dataset) -> list[str]:
    """The image files that both splits hold, under any name. Only files of equal length are read."""
    digest = cache(lambda path: sha256(path.read_bytes()).digest())
    by_length = defaultdict(list)
    for path in _image_files(first):
        by_length[path.stat().st_size].append(path)
    files = [path for path in _image_files(second) if path.stat().st_size in by_length]
    twins = {digest(path): path for length in {file.stat().st_size for file in files} for path in by_length[length]}
    pairs = [(twins[digest(path)], path) for path in files if digest(path) in twins]
    return [str(path) if twin == path else f"{twin} = {path}" for twin, path in pairs]


def _image_files(dataset: Dataset) -> list[Path]:
    if dataset.image_folder is None or dataset.file_names is None:
        return []
    paths = (dataset.image_folder / name for name in dataset.file_names.tolist())  # a name may be absolute
    return [path for path in paths if path.is_file()]
