"""COCO JSON."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
import numpy as np

from detectors.data.dataset import Dataset, Origins, UserId, box_areas, box_array
from detectors.data.formats import coco_layout
from detectors.data.formats.coco_boxes import box_of
from detectors.data.ids import distinct_names, id_array, id_order, positions_of
from detectors.data.image_files import check_boxes_follow, with_images
from detectors.data.layout import SPLITS, UNSPLIT, checked_root, where_to_find
from detectors.data.names import base_name
from detectors.data.problems import faultless, listing, repeated, some_of
from detectors.data.reading import read_json
from detectors.data.splits import SplitRequest
from detectors.errors import require

_Pixels = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_Flag = bool | int | None  # int lets in the 0.0 and 1.0 of files written from tables


class _Image(msgspec.Struct, gc=False):
    id: UserId
    file_name: str = ""
    width: _Pixels | None = None
    height: _Pixels | None = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: UserId
    category_id: UserId
    bbox: tuple[float, ...] | None = None
    segmentation: msgspec.Raw = msgspec.Raw(b"null")  # bulky, so it is decoded only where there is no bbox
    id: UserId | None = None
    area: float | None = None
    iscrowd: _Flag = None
    ignore: _Flag = None
    difficult: _Flag = None
    attributes: object = None


class _Category(msgspec.Struct):
    id: UserId
    name: str | int | None = None


class _Labels(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


_Entry = TypeVar("_Entry", _Image, _Category)


def read_coco(
    split: str,
    root: str | Path,
    limit: int | None = None,
    val_share: float = 0.2,
    boxes_follow: str = "auto",
    train_labels: str | Path | None = None,
    train_images: str | Path | None = None,
    val_labels: str | Path | None = None,
    val_images: str | Path | None = None,
    test_labels: str | Path | None = None,
    test_images: str | Path | None = None,
    held_out: Sequence[str] | None = None,
    reader_version: int = 1,
) -> Dataset:
    """One split with its images; docs/data.md explains the settings. Once a label file is given, no other is sought."""
    request = SplitRequest(split, limit, val_share, held_out, reader_version)
    check_boxes_follow(boxes_follow)
    given, folders = (
        {name: Path(path).expanduser().absolute() for name, path in zip(SPLITS, paths, strict=True) if path}
        for paths in ((train_labels, val_labels, test_labels), (train_images, val_images, test_images))
    )
    root = Path(root).expanduser().absolute() if given else checked_root(root, "coco")
    files = {name: [path] for name, path in given.items()} or coco_layout.label_files(root, reader_version)

    def read(name: str) -> Dataset:
        path = given.get(name) or coco_layout.the_one(files[name], root, name)
        near = root if path.is_relative_to(root) else coco_layout.home_of(path)
        return _with_folder(_read_labels(path), path, name, near, folders.get("train" if name == UNSPLIT else name))

    where = f"among the label files given. Add data.{split}_labels=FILE."
    if not given:
        way_out = f"Name its JSON file or folder `{split}`." if files else where_to_find("coco")
        where = f"of COCO labels in {root}.\n{way_out}"
    dataset = request.read({name: partial(read, name) for name in files}, where)
    unused = files.get(UNSPLIT, []) if "train" in files else []
    problems = listing("Label files that name no single split are left out", unused)
    return faultless(with_images(dataset.noting(problems), boxes_follow))


def read_coco_labels(path: str | Path) -> Dataset:
    """One annotation file, with no images. A size that it does not state is 0."""
    return faultless(_read_labels(Path(path).expanduser()))


def _with_folder(dataset: Dataset, path: Path, split: str, near: Path, given: Path | None) -> Dataset:
    assert dataset.file_names is not None
    unnamed = dataset.image_ids[dataset.file_names == ""].tolist()
    require(not unnamed, f"{path}: the image with id {some_of(unnamed)} has no file_name. Add it.")

    def folder_of(names: list[str]) -> Path | None:
        if given is None:
            return coco_layout.image_folder(near, path, split, names)
        return given if given.is_dir() and coco_layout.count_present(given, names) else None

    names = dataset.file_names.tolist()
    if folder := folder_of(names):
        return replace(dataset, image_folder=folder, file_names=np.array(coco_layout.as_on_disk(folder, names)))
    # Some tools write the path that the image had on their own server.
    bare = [base_name(name) for name in names]
    if bare != names and not repeated(bare) and (folder := folder_of(bare)):
        note = f"The folders in the file names of {path} are not there, so its images are taken from {folder}."
        file_names = np.array(coco_layout.as_on_disk(folder, bare))
        return replace(dataset, image_folder=folder, file_names=file_names).noting([note])
    return replace(dataset, image_folder=given or coco_layout.usual_folder(path))


def _read_labels(path: Path) -> Dataset:
    file = read_json(path, _Labels, 'COCO labels: an object with "images", "annotations" and "categories"')
    require(file.images, f'{path} has an empty "images" list. Export the labels again with their images.')
    problems = list[str]()
    images = _once_each(file.images, "image", path, problems)
    categories = sorted(_once_each(file.categories, "category", path, problems), key=lambda each: id_order(each.id))
    image_ids = [image.id for image in images]
    category_ids = tuple(category.id for category in categories)
    names = [str(category.id if category.name is None else category.name) for category in categories]
    classes, renamed = distinct_names(names, category_ids, path)
    problems += renamed

    objects = file.annotations
    if twice := repeated(str(each.id) for each in objects if each.id is not None):
        problems.append(f"{path} repeats the annotation id {some_of(twice)}; every object is kept.")
    owners = positions_of([each.image_id for each in objects], image_ids)
    labels = positions_of([each.category_id for each in objects], category_ids)
    boxes = box_array(box_of(each.bbox, each.segmentation, each.attributes) for each in objects)
    areas = np.array([each.area for each in objects], dtype=np.float64)  # None becomes NaN
    crowd = np.array([each.iscrowd for each in objects], dtype=bool)
    ignore = crowd | np.array([each.ignore or each.difficult for each in objects], dtype=bool)

    for index in np.flatnonzero(areas == 0):
        sides = (objects[index].bbox or ())[2:]
        if not any(sides) or min(sides) < 0:
            areas[index] = np.nan  # the tool made that 0 of a box that it did not have, or had flipped
    no_area = [f"{path.name} annotations[{index}]" for index in np.flatnonzero((areas == 0) & (box_areas(boxes) > 0))]
    problems += listing("Boxes whose `area` is 0 count as small, whatever their size", no_area)

    faults = list[str]()
    usable = np.ones(len(objects), bool)
    for field, what, wrong in (
        ("image_id", "an image that is not listed", owners < 0),
        ("category_id", "a category that is not listed", labels < 0),
        ("bbox", "no bbox of four numbers, or segmentation in its place", ~(abs(boxes) < 2**31).all(axis=1)),
    ):
        cases = [f"{field} {getattr(objects[index], field)} at annotations[{index}]" for index in np.flatnonzero(wrong)]
        faults += listing(f"{path} has annotations with {what}", cases, "Correct or remove them.")
        usable &= ~wrong
    order = np.flatnonzero(usable)[np.argsort(owners[usable], kind="stable")]
    boxes = boxes[order]
    areas = areas[order]
    return Dataset(
        classes=classes,
        category_ids=category_ids,
        image_ids=id_array(image_ids),
        sizes=np.array([(image.width or 0, image.height or 0) for image in images], dtype=np.int64),
        starts=np.concatenate([[0], np.bincount(owners[order], minlength=len(images)).cumsum()]),
        boxes=boxes,
        areas=np.where(np.isfinite(areas) & (areas >= 0), areas, box_areas(boxes)),
        labels=labels[order],
        ignore=ignore[order],
        crowd=crowd[order],
        file_names=np.array([image.file_name.replace("\\", "/") for image in images]),
        # A line would not help: these files are usually one long line.
        origins=Origins(np.broadcast_to(f"{path.parent.name}/{path.name}", len(images)), order, "{} annotations[{}]"),
    ).noting(problems, faults)


def _once_each(entries: Sequence[_Entry], kind: str, path: Path, problems: list[str]) -> list[_Entry]:
    """Merged exports repeat whole entries, which is harmless. Two different ones with one id cannot be told apart."""
    first: dict[str, _Entry] = {}
    clashes = [each.id for each in entries if first.setdefault(str(each.id), each) != each]
    require(not clashes, f"{path} lists the {kind} id {some_of(clashes)} more than once. Give each {kind} its own id.")
    if len(first) < len(entries):
        problems += listing(f"{path} repeats {kind} entries, which count once", repeated(each.id for each in entries))
    return list(first.values())
