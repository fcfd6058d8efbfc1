"""COCO JSON, in the official folders or in Roboflow's."""

from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from detectors.data.dataset import Dataset, UserId, box_areas
from detectors.data.ids import id_array, id_order, indices_of
from detectors.data.images import with_images
from detectors.data.reading import SPLIT_NAMES, checked_root, read_json, repeated, some_of
from detectors.errors import UserError

_Pixels = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_Flag = bool | int | None  # int lets in the 0.0 and 1.0 of files written from tables


# Fields left out here, such as the bulky segmentations, are skipped without being built.
class _Image(msgspec.Struct, gc=False):
    id: UserId
    file_name: str = ""
    width: _Pixels | None = None
    height: _Pixels | None = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: UserId
    category_id: UserId
    bbox: tuple[float, float, float, float]
    id: UserId | None = None
    area: float | None = None
    iscrowd: _Flag = None
    ignore: _Flag = None
    difficult: _Flag = None


class _Category(msgspec.Struct):
    id: UserId
    name: str | int | None = None


class _Labels(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def read_coco(split: str, root: str | Path, limit: int | None = None) -> Dataset:
    """One split with its images. `limit` keeps the first images of the file, and all its classes."""
    labels_file, image_folder = _find_split(split, checked_root(split, root, limit))
    dataset = read_coco_labels(labels_file, limit)
    if dataset.file_names is not None and len(unnamed := dataset.image_ids[dataset.file_names == ""]):
        raise UserError(f"{labels_file}: the image with id {unnamed[0]} has no file_name. Add it.")
    return with_images(dataset, image_folder)


def read_coco_labels(path: str | Path, limit: int | None = None) -> Dataset:
    """One annotation file, with no images. A size that it does not state is 0."""
    path = Path(path).expanduser()
    file = read_json(path, _Labels, 'COCO labels: an object with "images", "annotations" and "categories"')
    if not file.images:
        raise UserError(f'{path} has an empty "images" list. Export the labels again with their images.')
    categories = sorted(file.categories, key=lambda category: id_order(category.id))
    category_ids = tuple(category.id for category in categories)
    image_ids = [image.id for image in file.images]
    for kind, ids in (("image", image_ids), ("category", category_ids)):
        if twice := repeated(map(str, ids)):
            raise UserError(f"{path} lists the {kind} id {some_of(twice)} more than once. Give each {kind} its own id.")

    images = file.images[:limit]
    owners = indices_of([each.image_id for each in file.annotations], image_ids, "image_id", path)
    starts = np.concatenate([[0], np.bincount(owners, minlength=len(images)).cumsum()])[: len(images) + 1]
    objects = [file.annotations[index] for index in np.argsort(owners, kind="stable")[: starts[-1]].tolist()]

    boxes = np.array([each.bbox for each in objects], dtype=np.float64).reshape(-1, 4)
    if len(broken := np.flatnonzero(~np.isfinite(boxes).all(axis=1))):
        first = objects[broken[0]]
        raise UserError(f"{path}: image {first.image_id} has the bbox {list(first.bbox)}. Correct or remove it.")
    stated_areas = np.array([each.area for each in objects], dtype=np.float64)  # None becomes NaN
    crowd = np.array([each.iscrowd for each in objects], dtype=bool)
    classes, problems = _class_names(categories, path)
    if twice := repeated(str(each.id) for each in objects if each.id is not None):
        problems.append(f"{path} repeats the annotation id {some_of(twice)}; every object is kept.")

    return Dataset(
        classes=classes,
        category_ids=category_ids,
        image_ids=id_array(image_ids[:limit]),
        sizes=np.array([(image.width or 0, image.height or 0) for image in images], dtype=np.int64),
        starts=starts,
        boxes=boxes,
        areas=np.where(np.isfinite(stated_areas) & (stated_areas >= 0), stated_areas, box_areas(boxes)),
        labels=indices_of([each.category_id for each in objects], category_ids, "category_id", path),
        ignore=crowd | np.array([each.ignore or each.difficult for each in objects], dtype=bool),
        crowd=crowd,
        problems=tuple(problems),
        file_names=np.array([image.file_name.replace("\\", "/") for image in images]),
    )


def _class_names(categories: list[_Category], path: Path) -> tuple[tuple[str, ...], list[str]]:
    """Distinct names, since splits are matched by name, and a problem for each that had to change.

    The highest id keeps a shared name: Roboflow's unused category 0 is often named after a real class.
    """
    names = [str(category.id if category.name is None else category.name) for category in categories]
    keeper = {name: index for index, name in enumerate(names)}
    problems = []
    for index, (name, category) in enumerate(zip(tuple(names), categories, strict=True)):
        if keeper[name] != index:
            names[index] = f"{name} (id {category.id})"
            problems.append(f"{path} has several categories named {name!r}; one is read as {names[index]!r}.")
    return tuple(names), problems


def _find_split(split: str, root: Path) -> tuple[Path, Path]:
    """The split's annotation file and image folder."""
    found = [
        (file, root / file.stem.removeprefix("instances_"))
        for pattern in (f"instances_{split}.json", f"instances_{split}[0-9][0-9][0-9][0-9].json")
        for file in sorted(root.glob(f"annotations/{pattern}"))
    ]
    found += [
        (file, file.parent) for name in SPLIT_NAMES[split] for file in root.glob(f"{name}/_annotations.coco.json")
    ]
    if not found:
        raise UserError(
            f"{root} has no COCO {split} split: neither annotations/instances_{split}2017.json (any year) "
            f"nor {split}/_annotations.coco.json.\nSet data.root to the folder that holds one of these."
        )
    # Several years' labels often lie together beside one year's images.
    usable = [(file, folder) for file, folder in found if folder.is_dir()] or found[-1:]
    if len(usable) > 1:
        files = some_of([file.relative_to(root) for file, _ in usable])
        raise UserError(f"{root} has several {split} splits: {files}.\nSet data.root to a folder with only one.")
    return usable[0]
