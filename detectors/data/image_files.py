"""Joins labels to their image files, and settles what to do when a stated size is not the file's."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from detectors.data.dataset import Dataset
from detectors.data.images import Size, load_image, read_header
from detectors.data.problems import listing, repeated
from detectors.errors import UserError, choose

HEADERS_CHECKED_UP_FRONT = 2000  # opening all of COCO's would hold up every start; each is checked again when decoded
_SLACK = 0.02  # of a side: how far a careless box may pass the edge without telling anything about the size
_ASK = "Set data.boxes_follow=stated if the boxes were drawn at the stated size, or =file if at the file's."


@dataclass(frozen=True, eq=False)
class ImageFiles:
    """A Dataset's `read_image` for files in a folder."""

    folder: Path
    names: NDArray[np.str_]  # [I]
    sizes: NDArray[np.int64]  # [I, 2] what each file should measure, upright; 0 for one that could not be opened
    unturned: NDArray[np.bool_]  # [I] labelled without the EXIF rotation

    def __call__(self, index: int, size: Size) -> Image:
        path = self.folder / self.names[index]
        found = read_header(path).size
        if found != tuple(self.sizes[index]):
            raise UserError(f"{_mismatch(path, found, self.sizes[index])}.\n{_ASK}")
        return load_image(path, size, turn=not self.unturned[index])


def check_boxes_follow(boxes_follow: str) -> None:
    choose("data.boxes_follow", boxes_follow, dict.fromkeys(("auto", "stated", "file")))


def with_images(dataset: Dataset, boxes_follow: str = "auto") -> Dataset:
    """A size of 0 in `dataset` stands for one that the labels do not state. In the result, it marks a fault."""
    folder = dataset.image_folder
    names = dataset.file_names
    assert folder is not None and names is not None
    paths = dataset.image_paths()
    present = np.array(list(map(os.path.isfile, paths)), bool)
    advice = "Put them there, or take them out of the labels."
    faults = [*listing(f"{folder} lacks images", names[~present].tolist(), advice)]
    stated = dataset.sizes * (dataset.sizes > 0).all(axis=1, keepdims=True)
    actual = stated * present[:, None]
    sideways = np.zeros(len(names), bool)

    def measure(images: Iterable[int]) -> None:
        for image in images:
            try:
                actual[image], sideways[image] = read_header(paths[image])
            except UserError as error:
                actual[image] = 0
                faults.append(str(error))

    def mismatched() -> NDArray[np.bool_]:
        return stated.any(axis=1) & actual.any(axis=1) & (stated != actual).any(axis=1)

    first = stated[:, 0] == 0
    first[:: math.ceil(len(names) / HEADERS_CHECKED_UP_FRONT) or 1] = True
    measure(np.flatnonzero(present & first))
    if mismatched().any() or boxes_follow != "auto":
        measure(np.flatnonzero(present & ~first))

    def cases(images: NDArray[np.bool_]) -> list[str]:
        return [_mismatch(names[image], actual[image], stated[image]) for image in np.flatnonzero(images)]

    odd = mismatched()
    unturned = odd & sideways & (stated == actual[:, ::-1]).all(axis=1)
    if boxes_follow == "auto" and odd.any():
        by_stated, by_file = _frames(dataset, odd, actual, unturned)
    else:
        by_stated = odd & (boxes_follow == "stated")
        by_file = odd & (boxes_follow == "file")
    faults += listing(f"In {folder}, the boxes could follow either size", cases(odd & ~by_stated & ~by_file), _ASK)
    problems = [
        *listing("Images are scaled to the size at which they were labelled", cases(by_stated & ~unturned)),
        *listing("Images were labelled without their EXIF rotation, and are read so", cases(by_stated & unturned)),
        *listing("Stated sizes are replaced by the files' own", cases(by_file)),
        *listing(f"Images of {folder} are labelled more than once, and count each time", repeated(names.tolist())),
    ]
    files = ImageFiles(folder, names, actual, by_stated & unturned)
    sizes = np.where(by_stated[:, None], stated, actual)
    return replace(dataset, sizes=sizes, read_image=files).noting(problems, faults)


def _frames(
    dataset: Dataset, odd: NDArray[np.bool_], actual: NDArray[np.int64], unturned: NDArray[np.bool_]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which `odd` images' boxes follow the stated size, and which the file's; neither where that cannot be told.

    One tool labelled the whole set, so a box that fits in only one of its image's two sizes speaks for all.
    """
    stated = dataset.sizes
    reach = np.zeros(actual.shape)  # [I, 2] how far right and down each image's boxes go
    np.maximum.at(reach, dataset.image_of_objects(), dataset.boxes[:, :2] + dataset.boxes[:, 2:])
    in_stated, in_file = ((reach <= size * (1 + _SLACK) + 1).all(axis=1) for size in (stated, actual))
    for_stated = (odd & in_stated & ~in_file).any()
    for_file = (odd & in_file & ~in_stated).any()
    # Rounding a resized side moves it by up to a pixel of the smaller picture.
    skew = abs(stated[:, 0] * actual[:, 1] - stated[:, 1] * actual[:, 0])
    same_shape = skew <= np.maximum(stated, actual).max(axis=1)
    turned_since = (stated == actual[:, ::-1]).all(axis=1) & ~unturned  # and nothing says which way
    by_stated = odd & (same_shape | for_stated) & ~turned_since & ~for_file
    no_boxes = np.diff(dataset.starts) == 0
    return by_stated, odd & ~by_stated & (no_boxes | (for_file & ~for_stated))


def _mismatch(name: object, actual: Iterable[int], stated: Iterable[int]) -> str:
    return "{} is {}x{} but stated as {}x{}".format(name, *actual, *stated)
