"""Finding files, and telling from their names what they are. Names are relative to a folder, with forward slashes."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from detectors.errors import UserError

SPLITS = ("train", "val", "test")
UNSPLIT = "unsplit"  # images that may include the other splits': `trainval`, or files whose names give no split
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif")
IMAGE_WORDS = {"images", "image", "imgs", "img", "jpegimages", "photos", "pictures"}
LABEL_WORDS = {"labels", "label", "annotations", "annotation", "anns", "ann", "xmls", "xml"}
_SPLIT_WORDS = {
    "train": {"train", "training", "trainset", "trainval"},
    "val": {"val", "valid", "validation", "valset", "trainval"},
    "test": {"test", "testing", "testset"},
}


def checked_root(root: str | Path, download: str = "") -> Path:
    """The root as an absolute path. `download` names the public set that could fill it."""
    folder = Path(root).expanduser().absolute()
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder.\n{where_to_find(download)}")
    return folder


def where_to_find(download: str) -> str:
    fetch = f", or fetch the official one with `anchorlab download {download}`" if download else ""
    return f"Set data.root to the folder that holds the data set{fetch}."


def files_below(folder: Path, suffixes: tuple[str, ...]) -> list[str]:
    """Sorted names. Hidden files and folders, such as macOS's ._ copies, are left out."""

    def walk(current: Path, prefix: str, above: frozenset[Path]) -> Iterator[str]:
        if (real := current.resolve()) in above:  # links are followed, but not in circles
            return
        with os.scandir(current) as entries:
            for entry in entries:
                if entry.name.startswith("."):
                    continue
                if entry.is_dir() and not (current / entry.name / "run.json").exists():  # a run's pictures are no data
                    yield from walk(current / entry.name, f"{prefix}{entry.name}/", above | {real})
                elif not entry.is_dir() and entry.name.lower().endswith(suffixes):
                    yield prefix + entry.name

    return sorted(walk(folder, "", frozenset()))


def shallowest(names: list[str]) -> list[str]:
    depth = min((name.count("/") for name in names), default=0)
    return [name for name in names if name.count("/") == depth]


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def base_name(name: str) -> str:
    return name.rpartition("/")[2]


def without_suffix(name: str) -> str:
    return name.rpartition(".")[0]


def words_of(name: str) -> set[str]:
    """'myTrain_2017' -> my, train."""
    return {word.lower() for word in re.findall(r"[A-Z]*[a-z]+|[A-Z]+", name)}


@lru_cache(maxsize=4096)
def split_named(name: str) -> str:
    """The split that the last telling part of a path names."""
    for part in reversed(name.split("/")):
        if named := [split for split, words in _SPLIT_WORDS.items() if words & words_of(part)]:
            return named[0] if len(named) == 1 else UNSPLIT
    return UNSPLIT


def by_split(names: Iterable[str]) -> dict[str, list[str]]:
    """Files by the split that their folders name."""
    splits: dict[str, list[str]] = {}
    for name in names:
        splits.setdefault(split_named(folder_of(name)), []).append(name)
    return splits


def split_lists(folder: Path) -> dict[str, Path]:
    """The files such as train.txt in `folder`, by split. Of the unsplit ones, trainval.txt is taken first."""
    names = {"default", *(word for words in _SPLIT_WORDS.values() for word in words)}
    named = [path for path in sorted(folder.glob("*.txt")) if path.stem.lower() in names]
    return {split_named(path.stem): path for path in named if not _has_image(path)}


def _has_image(path: Path) -> bool:
    """train.txt beside train.jpg holds that picture's labels."""
    return any(each.suffix.lower() in IMAGE_SUFFIXES and each.stem == path.stem for each in path.parent.iterdir())
