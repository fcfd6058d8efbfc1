"""YOLO labels: a text file for each image, with a row for each object."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from detectors.data import layout
from detectors.data.dataset import Dataset, box_areas
from detectors.data.image_files import with_images
from detectors.data.label_files import LabelledImage, Object, as_dataset
from detectors.data.layout import base_name, folder_of, without_suffix
from detectors.data.problems import MOST_BOXES, TOO_MANY_BOXES, faultless, listing, repeated
from detectors.data.reading import read_text
from detectors.data.splits import read_split
from detectors.data.yolo_layout import YoloSet, find_yolo_set
from detectors.errors import UserError

_LARGEST_FRACTION = 2  # a box may pass the edge, but beyond this its numbers must be pixels or percentages


def read_yolo(
    split: str,
    root: str | Path,
    limit: int | None = None,
    val_share: float = 0.2,
    held_out: Sequence[str] | None = None,
) -> Dataset:
    """One split with its images; docs/data.md explains the settings. `root` may also be the data.yaml."""
    found = find_yolo_set(Path(root).expanduser().absolute())
    sources = {name: partial(_read_labels, found, name) for name in found.splits}
    where = f"in {found.folder}.\nName its images under `{split}:` in data.yaml, or put them in {split}/images."
    dataset = with_images(read_split(split, sources, limit, val_share, where, held_out).noting(found.problems))
    boxes = dataset.boxes * np.tile(dataset.sizes[dataset.image_of_objects()], 2)
    return faultless(replace(dataset, boxes=boxes, areas=box_areas(boxes)))


def _read_labels(found: YoloSet, split: str) -> Dataset:
    """Boxes are still fractions of the image. An image's id is its name below the split's folder, without suffix."""
    listed = found.splits[split]
    paths = list(dict.fromkeys(listed))
    label_files, strays = _label_files(paths)
    folder = Path(os.path.commonpath({folder_of(path) for path in paths}))
    names = [path.removeprefix(folder.as_posix()).lstrip("/") for path in paths]
    namesakes = set(repeated(map(without_suffix, names)))  # a.jpg and a.png

    shown = cache(lambda parent: os.path.relpath(parent, found.folder))
    images, faults = [], list[str]()
    for path, name in zip(paths, names, strict=True):
        file = label_files.get(path, "")
        objects = _read_objects(Path(file), found, faults) if file else []
        image_id = name if without_suffix(name) in namesakes else without_suffix(name)
        label_file = file and f"{shown(folder_of(file))}/{base_name(file)}"
        images.append(LabelledImage(image_id, name, label_file, (0, 0), objects))
    if not label_files:
        way_out = "Put NAME.txt beside each, or name the two folders `images` and `labels`."
        faults.append(f"No image of {folder} has a label file. {way_out}")

    numbers = enumerate(found.classes) if found.classes else {(int(o.name), o.name) for i in images for o in i.objects}
    dataset = as_dataset(images, {name: number for number, name in sorted(numbers)}, folder, found.folder, _line)
    unlabelled = [image.file_name for image in images if not image.label_file]
    problems = [
        *listing(f"Images of {folder} that have no label file are read as empty", unlabelled),
        *listing("Label files that have no image are left out", strays),
        *listing("Images that are listed again are read once", repeated(listed)),
    ]
    return dataset.noting(problems, faults)


def _label_files(images: list[str]) -> tuple[dict[str, str], list[str]]:
    """The label file of each image that has one, and the label files that no image on disk has."""
    by_folder = defaultdict(list)
    for image in images:
        by_folder[folder_of(image)].append(image)
    label_files, strays = dict[str, str](), []
    for folder, its_images in by_folder.items():
        stems = {image: without_suffix(base_name(image)) for image in its_images}
        for place in _label_folders(Path(folder)):
            texts = _by_stem(place, (".txt",))
            if paired := {image: texts[stem] for image, stem in stems.items() if stem in texts}:
                label_files |= paired
                others = {*_by_stem(Path(folder), layout.IMAGE_SUFFIXES), *stems.values(), "classes", "labels"}
                strays += [texts[stem] for stem in sorted(texts.keys() - others)]
                break
    return label_files, strays


def _label_folders(folder: Path) -> list[Path]:
    """Where the labels of the images in `folder` may be: first the same path with `labels` in place of `images`."""
    named = [each for each in (folder, *folder.parents) if each.name.lower() in layout.IMAGE_WORDS]
    names = ("labels", "Labels", "annotations")
    mirrored = [each.parent / name / folder.relative_to(each) for each in named[:1] for name in names]
    return [*mirrored, folder, folder / "labels", folder.parent / "labels" / folder.name]


def _by_stem(folder: Path, suffixes: tuple[str, ...]) -> dict[str, str]:
    names = sorted(os.listdir(folder)) if folder.is_dir() else []  # noqa: PTH208  a Path for each would be slow
    prefix = folder.as_posix()
    return {without_suffix(n): f"{prefix}/{n}" for n in names if n.lower().endswith(suffixes) and n[0] != "."}


def _read_objects(path: Path, found: YoloSet, faults: list[str]) -> list[Object]:
    """The rows that can be read. The others are added to `faults`."""
    try:
        rows = [(number, row) for number, row in enumerate(read_text(path).split("\n"), start=1) if row.strip()]
    except UserError as error:
        faults.append(str(error))
        return []
    if len(rows) > MOST_BOXES:
        faults.append(f"{path} has {TOO_MANY_BOXES}.")
        return []
    objects = []
    for number, row in rows:
        try:
            objects.append(_read_row(row.split(), number, found))
        except ValueError as error:
            faults.append(f"{path}:{number}: {error}.\nCorrect or remove the row {row.strip()[:80]!r}.")
    return objects


def _read_row(fields: list[str], line: int, found: YoloSet) -> Object:
    is_box = len(fields) == 5 or (found.keypoints and len(fields) > 5)
    if not is_box and (len(fields) < 7 or len(fields) % 2 == 0):
        raise ValueError(f"a row is a class and 4 numbers, or a class and a polygon, but this has {len(fields)} fields")
    number, *values = map(float, fields[:5] if is_box else fields)
    if not (number.is_integer() and 0 <= number < (len(found.classes) or 2**31)):
        raise ValueError(f"the class is {fields[0]}, not a number from 0 to {(len(found.classes) or 2**31) - 1}")
    if not all(abs(value) <= _LARGEST_FRACTION for value in values):  # false for NaN too
        raise ValueError("coordinates should be fractions of the image's width and height, from 0 to 1")
    if is_box:
        x, y, width, height = values
        box = x - width / 2, y - height / 2, width, height
    else:
        left, top = min(values[::2]), min(values[1::2])
        box = left, top, max(values[::2]) - left, max(values[1::2]) - top
    return Object(found.classes[int(number)] if found.classes else str(int(number)), box, line)


def _line(path: Path, number: int) -> str:
    return f":{number}"
