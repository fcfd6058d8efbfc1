"""What VOC and YOLO share: a label file for each image."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np

from detectors.data.dataset import Dataset, Origins, UserId, box_areas, box_array
from detectors.data.formats.geometry import Box


class Object(msgspec.Struct, gc=False):  # there may be millions, which would keep the garbage collector busy
    """One labelled object."""

    name: str
    box: Box
    line: int
    difficult: bool = False


class LabelledImage(msgspec.Struct, gc=False):
    """An image and the objects of its label file."""

    id: str
    file_name: str
    label_file: str  # as messages show it; empty if there is none
    size: tuple[int, int] = (0, 0)  # width, height; 0 where not stated
    objects: Sequence[Object] = ()


def as_dataset(images: Sequence[LabelledImage], class_ids: Mapping[str, UserId], image_folder: Path) -> Dataset:
    label_of = {name: label for label, name in enumerate(class_ids)}
    objects = [each for image in images for each in image.objects]
    boxes = box_array(each.box for each in objects)
    lines = np.array([each.line for each in objects], dtype=np.int64)
    return Dataset(
        classes=tuple(class_ids),
        category_ids=tuple(class_ids.values()),
        image_ids=np.array([image.id for image in images], dtype=str),
        sizes=np.array([image.size for image in images], dtype=np.int64).reshape(-1, 2),
        starts=np.cumsum([0] + [len(image.objects) for image in images]),
        boxes=boxes,
        areas=box_areas(boxes),
        labels=np.array([label_of[each.name] for each in objects], dtype=np.int64),
        ignore=np.array([each.difficult for each in objects], dtype=bool),
        crowd=np.zeros(len(objects), dtype=bool),
        file_names=np.array([image.file_name for image in images], dtype=str),
        image_folder=image_folder,
        origins=Origins(np.array([image.label_file for image in images], dtype=str), lines, "{}:{}"),
    )
