"""Pascal VOC XML: Annotations/, JPEGImages/ and ImageSets/Main/."""

import math
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from detectors.data.dataset import Dataset, box_areas
from detectors.data.images import IMAGE_SUFFIXES, with_images
from detectors.data.reading import SPLIT_NAMES, checked_root, read_text, repeated, some_of
from detectors.errors import UserError

_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


class _Object(NamedTuple):
    name: str
    box: tuple[float, float, float, float]  # x, y, width, height
    difficult: bool


class _Annotation(NamedTuple):
    file_name: str
    size: tuple[int, int]  # width, height; 0 where not stated
    objects: list[_Object]


def read_voc(split: str, root: str | Path, limit: int | None = None) -> Dataset:
    """One split with its images. `limit` keeps the first images of the split's list.

    An image's id is its name in the list. VOC has no class list, so the classes are the sorted names in all of
    Annotations/, with ids from 1: the same for every split and limit.
    """
    folder = _find_set(checked_root(split, root, limit))
    list_file, listed = _listed_images(split, folder / "ImageSets" / "Main")
    twice = repeated(listed)
    image_ids = list(dict.fromkeys(listed))[:limit]

    xml_files = _files_by_stem(folder / "Annotations", (".xml",))
    if missing := [f"{image_id}.xml" for image_id in image_ids if image_id not in xml_files]:
        raise UserError(
            f"{folder / 'Annotations'} lacks {some_of(missing)}.\nAdd them, or take them out of {list_file}."
        )
    every_annotation = {stem: _read_annotation(folder / "Annotations" / name) for stem, name in xml_files.items()}
    classes = tuple(sorted({each.name for annotation in every_annotation.values() for each in annotation.objects}))
    label_of = {name: label for label, name in enumerate(classes)}

    annotations = [every_annotation[image_id] for image_id in image_ids]
    objects = [each for annotation in annotations for each in annotation.objects]
    boxes = np.array([each.box for each in objects], dtype=np.float64).reshape(-1, 4)
    # <filename> goes stale when files are renamed, so an image named like its XML file comes first.
    image_files = _files_by_stem(folder / "JPEGImages", IMAGE_SUFFIXES)
    file_names = [image_files.get(stem) or every_annotation[stem].file_name or f"{stem}.jpg" for stem in image_ids]
    dataset = Dataset(
        classes=classes,
        category_ids=tuple(range(1, len(classes) + 1)),
        image_ids=np.array(image_ids),
        sizes=np.array([annotation.size for annotation in annotations], dtype=np.int64),
        starts=np.cumsum([0] + [len(annotation.objects) for annotation in annotations]),
        boxes=boxes,
        areas=box_areas(boxes),
        labels=np.array([label_of[each.name] for each in objects], dtype=np.int64),
        ignore=np.array([each.difficult for each in objects], dtype=bool),
        crowd=np.zeros(len(objects), dtype=bool),
        problems=(f"{list_file} repeats {some_of(twice)}; each image is read once.",) if twice else (),
        file_names=np.array(file_names),
    )
    return with_images(dataset, folder / "JPEGImages")


def _find_set(root: Path) -> Path:
    for pattern in ("Annotations", "*/Annotations", "VOCdevkit/*/Annotations"):
        found = sorted(annotations.parent for annotations in root.glob(pattern))
        if len(found) > 1:
            names = some_of([folder.relative_to(root) for folder in found])
            raise UserError(f"{root} holds several VOC sets: {names}. Set data.root to one of them.")
        if found:
            return found[0]
    raise UserError(
        f"{root} has no Annotations folder.\n"
        "Set data.root to the folder with Annotations, JPEGImages and ImageSets, or to a VOCdevkit."
    )


def _listed_images(split: str, lists: Path) -> tuple[Path, list[str]]:
    """The split's list file and the names in it. trainval.txt is never read, since it contains val."""
    path = next((file for name in SPLIT_NAMES[split] for file in lists.glob(f"{name}.txt")), None)
    if path is None:
        raise UserError(f"{lists / f'{split}.txt'} is missing. List the split's images in it, one name a line.")
    names = [name.replace("\\", "/") for line in read_text(path).splitlines() if (name := line.strip())]
    if not names:
        raise UserError(f"{path} is empty. List the split's images in it, one name a line.")
    return path, names


def _files_by_stem(folder: Path, suffixes: tuple[str, ...]) -> dict[str, str]:
    """{"a/b": "a/b.JPG"} for the files below `folder`. Hidden ones, such as macOS's ._ copies, are left out."""
    files = (path.relative_to(folder) for path in sorted(folder.rglob("[!.]*")) if path.suffix.lower() in suffixes)
    return {file.with_suffix("").as_posix(): file.as_posix() for file in files}


def _read_annotation(path: Path) -> _Annotation:
    try:
        root = ElementTree.parse(path).getroot()
        if root.tag != "annotation":
            raise ValueError(f"the outermost element is <{root.tag}>, not <annotation>")
        width, height = (round(_number(root, tag)) if _text(root, tag) else 0 for tag in ("size/width", "size/height"))
        objects = [_read_object(element) for element in root.findall("object")]
    except (OSError, ElementTree.ParseError, LookupError, ValueError) as error:
        raise UserError(f"{path}: {error}. Correct the file, or move it out of the folder.") from error
    return _Annotation(_text(root, "filename").replace("\\", "/"), (width, height), objects)


def _read_object(element: ElementTree.Element) -> _Object:
    """Only direct children count: a person's <part> has a name and a box of its own."""
    name, difficult = _text(element, "name"), _text(element, "difficult")
    if not name:
        raise ValueError("an <object> has no <name>")
    if difficult.lower() not in _FLAGS:
        raise ValueError(f"<difficult> is {difficult!r}, not 0 or 1")
    left, top, right, bottom = (_number(element, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax"))
    return _Object(name, (left, top, right - left, bottom - top), _FLAGS[difficult.lower()])


def _text(element: ElementTree.Element, tag: str) -> str:
    return element.findtext(tag, "").strip()


def _number(element: ElementTree.Element, tag: str) -> float:
    text = _text(element, tag)
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not abs(number) < 2**31:  # false for NaN too
        raise ValueError(f"<{tag}> is {repr(text) if text else 'missing'}; it should be a number of pixels")
    return number
