"""What was read from a data set, and everything that is wrong with it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from detectors.data.checks import box_problems, leaks
from detectors.data.dataset import Dataset
from detectors.data.images import map_images
from detectors.data.names import normalized
from detectors.data.problems import FaultyData, MissingSplit, listing, repeated
from detectors.errors import UserError
from detectors.evaluation.slices import ASPECT_RATIOS, aspect_ratio_slices

SIZES = ("small", "medium", "large")  # COCO's, parted at 32 and 96 pixels squared
_PERCENTILES = {"least": 0, "5%": 5, "median": 50, "95%": 95, "most": 100}


def read_splits(read: Callable[[str], Dataset], names: Iterable[str]) -> tuple[dict[str, Dataset], list[str]]:
    """The splits as far as they can be read, with one list of classes, and what stopped the others."""
    splits = {}
    failures = []
    for name in names:
        try:
            splits[name] = read(name)
        except FaultyData as error:
            splits[name] = error.dataset
        except UserError as error:
            if name != "test" or not isinstance(error, MissingSplit):
                failures.append(error)
    if not splits:
        raise failures[0]
    classes = [name for dataset in splits.values() for name in dataset.classes]
    return {name: dataset.with_classes(classes) for name, dataset in splits.items()}, list(map(str, failures))


def undecodable(dataset: Dataset, progress: Callable[[], object] = lambda: None) -> list[str]:
    """A fault for each image that would stop a run when its turn came. Those of size 0 have a fault already."""

    def fault_of(image: int) -> str:
        assert dataset.read_image is not None
        try:
            if dataset.sizes[image].all():
                dataset.read_image(image, (8, 8))
        except UserError as error:
            return str(error)
        return ""

    faults = []
    for fault in map_images(fault_of, len(dataset)):
        faults.append(fault)
        progress()
    return list(filter(None, faults))


def problems_of(splits: Mapping[str, Dataset], decode: bool = True) -> list[str]:
    problems = [each for dataset in splits.values() for each in (*dataset.problems, *box_problems(dataset))]
    problems += leaks(splits, decode)
    classes = next(iter(splits.values())).classes
    plain = ["".join(normalized(name).split()) for name in classes]
    alike = set(repeated(plain))
    cases = [repr(name) for name, spelling in zip(classes, plain, strict=True) if spelling in alike]
    problems += listing("Class names that differ only in case or spaces are separate classes", cases)
    if "train" in splits and "val" in splits:
        taught, scored = (_objects_by_class(splits[name]) for name in ("train", "val"))
        for what, has, lacks in (("val but not in train", scored, taught), ("train but not in val", taught, scored)):
            problems += listing(
                f"Classes have objects in {what}", [name for name in has if has[name] and not lacks[name]]
            )
    return problems


def summary(dataset: Dataset) -> dict[str, Any]:
    """`boxes` counts every box as read, and `ignored` the ignore regions among them, which the rest leaves out."""
    boxes = dataset.boxes[~dataset.ignore]
    counts = np.diff(dataset.starts)
    sizes = np.digitize(dataset.areas[~dataset.ignore], (32**2, 96**2))
    measures = {
        "image width": dataset.sizes[:, 0][dataset.sizes.all(axis=1)],
        "image height": dataset.sizes[:, 1][dataset.sizes.all(axis=1)],
        "boxes an image": counts,
        "box width": boxes[:, 2],
        "box height": boxes[:, 3],
    }
    return {
        "images": len(dataset),
        "boxes": len(dataset.boxes),
        "ignored": int(dataset.ignore.sum()),
        "empty_images": int((counts == 0).sum()),
        "held_out": dataset.held_out,
        "by_class": _objects_by_class(dataset),
        "by_size": _counted(SIZES, sizes),
        "by_aspect_ratio": _counted(ASPECT_RATIOS, aspect_ratio_slices(boxes)),
        "spread": {
            name: {rank: float(np.percentile(values, percent)) for rank, percent in _PERCENTILES.items()}
            for name, values in measures.items()
            if len(values)
        },
    }


def _objects_by_class(dataset: Dataset) -> dict[str, int]:
    return _counted(dataset.classes, dataset.labels[~dataset.ignore])


def _counted(names: tuple[str, ...], indices: np.ndarray) -> dict[str, int]:
    return dict(zip(names, np.bincount(indices, minlength=len(names)).tolist(), strict=True))
