"""YOLO labels: a text file for each image, with a row for each object."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from detectors.data.dataset import Dataset, box_areas
from detectors.data.formats import yolo_rows
from detectors.data.formats.label_files import LabelledImage, Object, as_dataset
from detectors.data.formats.yolo_layout import YoloSet, find_yolo_set
from detectors.data.image_files import with_images
from detectors.data.names import base_name, folder_of, without_suffix
from detectors.data.problems import faultless, listing, repeated
from detectors.data.splits import SplitRequest


def read_yolo(
    split: str,
    root: str | Path,
    limit: int | None = None,
    val_share: float = 0.2,
    held_out: Sequence[str] | None = None,
    reader_version: int = 1,
    row_format: str = "auto",
) -> Dataset:
    """One split with its images; docs/data.md explains the settings. `root` may also be the data.yaml."""
    request = SplitRequest(split, limit, val_share, held_out, reader_version)
    yolo_rows.check_row_format(row_format, "data.row_format")
    found = find_yolo_set(Path(root).expanduser().absolute(), reader_version)
    if row_format == "auto" and found.keypoints:
        row_format = "box"
    sources = {name: partial(_read_labels, found, name, row_format) for name in found.splits}
    where = f"in {found.folder}.\nName its images under `{split}:` in data.yaml, or put them in {split}/images."
    dataset = with_images(request.read(sources, where).noting(found.problems))
    boxes = dataset.boxes * np.tile(dataset.sizes[dataset.image_of_objects()], 2)
    return faultless(replace(dataset, boxes=boxes, areas=box_areas(boxes)))


def _read_labels(found: YoloSet, split: str, row_format: str) -> Dataset:
    """Boxes are still fractions of the image. An image's id is its name below the split's folder, without suffix."""
    listed = found.splits[split]
    paths = list(dict.fromkeys(listed))
    folder = Path(os.path.commonpath({folder_of(path) for path in paths}))
    names = [path.removeprefix(folder.as_posix()).lstrip("/") for path in paths]
    namesakes = set(repeated(map(without_suffix, names)))  # a.jpg and a.png
    files = [found.label_files.get(path, "") for path in paths]
    objects: dict[str, list[Object]] = {file: [] for file in files if file}
    rows, faults = yolo_rows.read_boxes(objects, row_format, "data.row_format", len(found.classes))
    name_of = dict(enumerate(found.classes)) or {label: str(label) for label in sorted({row.label for row in rows})}
    for row in rows:
        objects[row.file].append(Object(name_of[row.label], row.box, row.line))
    if not objects:
        way_out = "Put NAME.txt beside each, or name the two folders `images` and `labels`."
        faults.append(f"No image of {folder} has a label file. {way_out}")

    shown = cache(lambda parent: os.path.relpath(parent, found.folder))
    images = []
    for name, file in zip(names, files, strict=True):
        image_id = name if without_suffix(name) in namesakes else without_suffix(name)
        label_file = file and f"{shown(folder_of(file))}/{base_name(file)}"
        images.append(LabelledImage(image_id, name, label_file, objects=objects.get(file, ())))
    unlabelled = [image.file_name for image in images if not image.label_file]
    problems = [
        *listing(f"Images of {folder} that have no label file are read as empty", unlabelled),
        *listing("Images that are listed again are read once", repeated(listed)),
    ]
    return as_dataset(images, {name: label for label, name in name_of.items()}, folder).noting(problems, faults)
