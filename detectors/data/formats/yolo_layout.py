"""Where a YOLO set keeps its images, labels and class names: data.yaml, Darknet's lists, or just folders."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import msgspec
import yaml

from detectors.data import layout
from detectors.data.ids import distinct_names
from detectors.data.layout import UNSPLIT, Splits, files_below, shallowest, split_named
from detectors.data.names import IMAGE_SUFFIXES, PathFinder, base_name, folder_of
from detectors.data.problems import listing, require_none, some_of
from detectors.data.reading import TOO_DEEP, read_class_names, read_names, read_text
from detectors.errors import UserError, require

NAME_LISTS = ("classes.txt", "labels.txt", "_darknet.labels")  # besides *.names; the last is Roboflow's
_YAML_NULLS = ("", "~", "null", "Null", "NULL", "None")
_Paths = str | list[str]


class YoloSet(NamedTuple):
    """What is known before any label file is opened. Images and label files go by their absolute paths."""

    folder: Path
    classes: tuple[str, ...]  # empty where no file names them
    splits: Splits
    label_files: dict[str, str]  # of each image that has one
    keypoints: bool  # rows hold a box and then keypoints
    problems: list[str]


class _DataYaml(msgspec.Struct):
    names: list[str] | dict[int, str] | None = None
    nc: int | None = None
    path: str = ""
    train: _Paths = []
    val: _Paths = []
    valid: _Paths = []
    validation: _Paths = []
    test: _Paths = []
    kpt_shape: list[int] = []


def find_yolo_set(root: Path, version: int) -> YoloSet:
    is_yaml = root.suffix.lower() in (".yaml", ".yml") and root.is_file()
    yaml_file = root if is_yaml else _find_yaml(layout.checked_root(root))
    folder = yaml_file.parent if yaml_file else root
    described = _read_yaml(yaml_file) if yaml_file else _DataYaml()
    files = files_below(folder, (*IMAGE_SUFFIXES, ".names", *NAME_LISTS))
    names = [name for name in files if name.lower().endswith(IMAGE_SUFFIXES)]
    images = dict(zip(_absolute(folder, names), names, strict=True))
    name_lists = [folder / name for name in files if _is_name_list(name.lower() if version > 1 else name)]
    classes, problems = _classes(described, yaml_file, name_lists)

    stated = _stated_splits(folder, described, yaml_file, version, problems)
    require(images or stated, f"{folder} holds no images. Those read are {' '.join(IMAGE_SUFFIXES)}.")
    splits = layout.with_guessed_splits(stated, images, version)
    if "val" in splits and set(splits["val"]) == set(splits.get("train", ())):
        problems.append(f"{yaml_file or folder} gives the training images as `val`, which is not followed.")
        del splits["val"]
    if "train" in splits:  # `train: images` also takes in images/val, which must be taken out again
        splits[UNSPLIT] = splits.pop("train")
    used = set[str]().union(*splits.values())
    label_files, strays = _label_files(used.union(images))
    problems += listing("Label files that have no image are left out", strays)
    problems += listing("Images that are in no split are left out", sorted(images.keys() - used))
    return YoloSet(folder, classes, splits, label_files, bool(described.kpt_shape), problems)


def _stated_splits(
    folder: Path, described: _DataYaml, yaml_file: Path | None, version: int, problems: list[str]
) -> Splits:
    """The images that the YAML file gives each split, or else a list such as train.txt."""
    locator = _Locator(folder, described.path)
    val = described.val or described.valid or (described.validation if version > 1 else [])
    stated: Splits = {}
    named_places: set[Path | None] = set()
    for split, entries in {"train": described.train, "val": val, "test": described.test}.items():
        places = {entry: locator.find(entry) for entry in ([entries] if isinstance(entries, str) else entries)}
        images = {entry: locator.images_in(place) if place else [] for entry, place in places.items()}
        absent = [entry for entry in places if not images[entry]]
        what = f"{yaml_file} names a {split} path that is absent or holds no images"
        if len(absent) < len(places):
            require_none(what, absent, f"Correct `{split}:`.")
            stated[split] = [image for entry in places for image in images[entry]]
        outside = [place for place in places.values() if place and not place.is_relative_to(_tidy(folder))]
        problems += listing(what, absent)
        problems += listing(f"{yaml_file} names a {split} path outside its own folder, which is followed", outside)
        named_places.update(places.values())

    lists = layout.split_lists(folder, version)
    listed = {split: locator.images_in(path) for split, path in lists.items() if split not in stated}
    if version > 1:  # `val: train.txt` makes that list, or one of the same images, the val split and no other
        listed = {
            split: images
            for split, images in listed.items()
            if _tidy(lists[split]) not in named_places and set(images) != set(stated.get("val", ()))
        }
    return {split: images for split, images in listed.items() if images} | stated


class _Locator:
    """Finds what the YAML file and the lists name, though their paths are often another machine's."""

    def __init__(self, folder: Path, base: str) -> None:
        self._folder = folder
        self._base = base.replace("\\", "/")
        self._on_disk = PathFinder()

    def find(self, written: str) -> Path | None:
        """The path as written, or else the longest ending of it that is in the folder."""
        written = written.replace("\\", "/")
        parts = [part for part in written.split("/") if part not in ("", "..")]
        endings = ["/".join(parts[start:]) for start in range(len(parts))]
        # Cutting valid/images down to images would find another split's.
        endings = [each for each in endings if "/" in each or split_named(each) == split_named("/".join(parts[-2:]))]
        places = [self._folder / self._base / written, *(self._folder / each for each in (written, *endings))]
        found = next(filter(None, (self._on_disk(place.as_posix()) for place in places)), None)
        return _tidy(Path(found)) if found else None

    def images_in(self, place: Path) -> list[str]:
        """From a folder, an image, or a list of images."""
        if place.is_dir():
            return _absolute(place, files_below(place, IMAGE_SUFFIXES))
        if place.suffix.lower() in IMAGE_SUFFIXES:
            return [place.as_posix()]

        def names_a_file(line: str) -> bool:  # `find` would take "# old/images/a.jpg" for images/a.jpg
            return bool(self._on_disk((place.parent / line).as_posix()) or (line[0] != "#" and self.find(line)))

        lines = read_names(place, names_a_file)
        folders = {}
        for written in set(map(folder_of, lines)):
            beside = _tidy(place.parent / written)
            folders[written] = (beside if beside.is_dir() else self.find(written) or beside).as_posix()
        paths = [f"{folders[folder_of(line)]}/{base_name(line)}" for line in lines]
        return [self._on_disk(path) or path for path in paths]


def _label_files(images: Collection[str]) -> tuple[dict[str, str], list[str]]:
    """The label file of each image that has one, and the files among those that belong to no image."""
    image_folders = set(map(Path, set(map(folder_of, images))))
    # Labels lie beside their images, or in a folder such as `labels` beside one such as `images`.
    homes = image_folders | {folder.parent for folder in image_folders}
    homes |= {each.parent for folder in image_folders for each in folder.parents if _is_in(each, layout.IMAGE_WORDS)}
    label_folders = {each for home in homes for each in home.glob("*/") if _is_in(each, layout.LABEL_WORDS)}
    texts = {path.as_posix() for folder in image_folders for path in folder.glob("*.[tT][xX][tT]")}
    texts.update(text for folder in label_folders for text in _absolute(folder, files_below(folder, (".txt",))))
    texts = {text for text in texts if not base_name(text).startswith(".")}

    candidates = layout.partners(images, sorted(texts))
    label_files = {image: max(files, key=_precedence) for image, files in candidates.items()}
    in_use = set(map(folder_of, label_files.values()))
    unpaired = [text for text in texts.difference(*candidates.values()) if folder_of(text) in in_use]
    return label_files, sorted(text for text in unpaired if not _is_name_list(text.lower()))


def _precedence(label_file: str) -> tuple[int, int, int]:
    """`labels` first: VisDrone's `annotations`, and captions beside the images, are text files of another kind."""
    parts = label_file.lower().split("/")
    last_labels = max((index for index, part in enumerate(parts) if part == "labels"), default=-1)
    return last_labels, sum(part in layout.LABEL_WORDS for part in parts), -len(parts)


def _is_in(folder: Path, words: set[str]) -> bool:
    return folder.name.lower() in words


def _is_name_list(name: str) -> bool:
    return name.endswith(".names") or base_name(name) in NAME_LISTS


def _find_yaml(folder: Path) -> Path | None:
    names = [name for name in files_below(folder, (".yaml", ".yml")) if name.count("/") < 2]
    usual = [name for name in names if base_name(name).lower() in ("data.yaml", "dataset.yaml")]
    found = shallowest(usual or [name for name in names if b"names" in (folder / name).read_bytes()])
    require(len(found) < 2, f"{folder} has several YAML files: {some_of(found)}. Set data.root to one of them.")
    return folder / found[0] if found else None


def _read_yaml(path: Path) -> _DataYaml:
    expected = "It should hold `train`, `val`, and `names` as a list or a map."
    try:
        # BaseLoader leaves every value as text: a class may be called no, null or 010.
        content = yaml.load(read_text(path), yaml.BaseLoader)
        if isinstance(content, dict):
            content = {key.lower(): value for key, value in content.items() if value not in _YAML_NULLS}
        return msgspec.convert(content, _DataYaml, strict=False)
    except RecursionError as error:
        raise UserError(f"{path} {TOO_DEEP}.\n{expected}") from error
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        reason = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise UserError(f"{path}: {reason}.\n{expected}") from error


def _classes(described: _DataYaml, yaml_file: Path | None, lists: list[Path]) -> tuple[tuple[str, ...], list[str]]:
    names = described.names
    source = yaml_file
    if isinstance(names, dict):
        names = [names.get(number, "") for number in range(len(names))]
    if not names and not lists:
        return (), ["There is no data.yaml with `names` and no classes.txt, so classes are called by their numbers."]
    if not names:
        source = lists[0]
        names = read_class_names(source)
        agree = all(read_class_names(path) == names for path in lists)
        require(agree, f"{some_of(lists)} name different classes. Keep the right one.")
    if "" in names:
        raise UserError(f"{source} has no name for the class {names.index('')}. Name every class from 0 up.")
    classes, problems = distinct_names(names, range(len(names)), source)
    if described.nc not in (None, len(names)):
        problems.append(f"{yaml_file} has nc: {described.nc}, but the {len(names)} names are followed.")
    return classes, problems


def _absolute(folder: Path, names: list[str]) -> list[str]:
    prefix = _tidy(folder).as_posix()
    return [f"{prefix}/{name}" for name in names]


def _tidy(path: Path) -> Path:
    """Without `..`, but with its links: images/ is often a link, and labels/ lies beside the link."""
    return Path(os.path.normpath(path))
