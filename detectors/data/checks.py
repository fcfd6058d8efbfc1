"""Problems that only show in a whole split, or in two."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from hashlib import sha256
from itertools import combinations
from pathlib import Path

import numpy as np

from detectors.data.dataset import Dataset
from detectors.data.duplicates import nearest_duplicates, roboflow_photo
from detectors.data.names import base_name
from detectors.data.problems import listing


def box_problems(dataset: Dataset) -> list[str]:
    """Boxes that are empty, past the edge or repeated, what training does with them, and where they are written."""
    images = dataset.image_of_objects()
    corners = dataset.clipped_corners()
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
    """The image files that both splits hold, under any name."""
    return _shown(_shared_files(first, second))


def _shared_files(first: Dataset, second: Dataset) -> dict[str, str]:
    """For each file of `second` that `first` holds too, its twin there. Only files of equal length are read."""
    digest = cache(lambda path: sha256(path.read_bytes()).digest())
    by_length = defaultdict(list)
    for path in _image_files(first):
        by_length[path.stat().st_size].append(path)
    files = [path for path in _image_files(second) if path.stat().st_size in by_length]
    twins = {digest(path): path for length in {file.stat().st_size for file in files} for path in by_length[length]}
    return {str(path): str(twins[digest(path)]) for path in files if digest(path) in twins}


def leaks(splits: Mapping[str, Dataset], decode: bool = True) -> list[str]:
    """For each two splits, the images that both hold: as copies, as near-duplicates, or as Roboflow's augmentations."""
    problems = list[str]()
    for first, second in combinations(splits, 2):
        copies = _shared_files(splits[first], splits[second])
        problems += listing(f"Images are in both {first} and {second}", _shown(copies))
        ours = list(map(str, _image_files(splits[first])))
        theirs = [path for path in map(str, _image_files(splits[second])) if path not in copies]
        photos = {roboflow_photo(base_name(path)): path for path in ours if ".rf." in path}
        alike = {path: photos[photo] for path in theirs if (photo := roboflow_photo(base_name(path))) in photos}
        if decode:
            alike |= nearest_duplicates(theirs, ours)
        what = f"Images of {second} have a near-duplicate or an augmented copy in {first}, which flatters AP"
        problems += listing(what, [f"{path} ~ {twin}" for path, twin in alike.items()])
    return problems


def _shown(copies: Mapping[str, str]) -> list[str]:
    return [path if twin == path else f"{twin} = {path}" for path, twin in copies.items()]


def _image_files(dataset: Dataset) -> list[Path]:
    return [path for path in map(Path, dataset.image_paths()) if path.is_file()]
