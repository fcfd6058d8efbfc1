"""Finding files, pairing images with label files, and telling splits from names. Every format follows these rules."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from detectors.data.names import IMAGE_SUFFIXES as IMAGE_SUFFIXES
from detectors.data.names import base_name, folder_of, grouped, normalized, normalized_stem, without_suffix, words_of
from detectors.errors import UserError

SPLITS = ("train", "val", "test")
UNSPLIT = "unsplit"  # images that may include the other splits': `trainval`, or files whose names give no split
IMAGE_WORDS = {"images", "image", "imgs", "img", "jpegimages", "photos", "pictures"}
LABEL_WORDS = {"labels", "label", "annotations", "annotation", "anns", "ann", "xmls", "xml"}
_SPLIT_WORDS = {
    "train": {"train", "training", "trainset", "trainval"},
    "val": {"val", "valid", "validation", "valset", "trainval"},
    "test": {"test", "testing", "testset"},
}
ANY_SPLIT_WORD = set[str]().union(*_SPLIT_WORDS.values())
_FILLER_WORDS = IMAGE_WORDS | LABEL_WORDS | {"data", "dataset", "set", "split", "obj", "dev"}

Splits = dict[str, list[str]]  # split -> its files


def checked_root(root: str | Path, download: str = "") -> Path:
    """The root as an absolute path. `download` names the public set that could fill it."""
    folder = Path(root).expanduser().absolute()
    if not folder.is_dir():
        raise UserError(f"{folder} is {'a file, ' if folder.exists() else ''}not a folder.\n{where_to_find(download)}")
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

    try:
        return sorted(walk(folder, "", frozenset()))
    except OSError as error:
        raise UserError(f"Cannot list {error.filename}: {error.strerror}.") from error


def partners(names: Iterable[str], files: Iterable[str]) -> dict[str, list[str]]:
    """For each image, the label files of its name and place; or for each label file, the images.

    The strictest likeness comes first, and a file that it pairs is out of the running for the looser ones.
    """
    found: dict[str, list[str]] = {}
    unpaired = list(names)
    free = list(files)
    for key in (_mirrored_name, _placed_name, _respelled_name):
        candidates = grouped(free, key)
        found |= {name: matches for name in unpaired if (matches := candidates.get(key(name)))}
        taken = {file for matches in found.values() for file in matches}
        unpaired = [name for name in unpaired if name not in found]
        free = [file for file in free if file not in taken]
    return found


def _mirrored_name(name: str) -> tuple[str, str]:
    return _place(folder_of(name), "*/"), without_suffix(base_name(name))


def _placed_name(name: str) -> tuple[str, str]:
    return _place(folder_of(name), ""), without_suffix(base_name(name))


def _respelled_name(name: str) -> tuple[str, str]:
    return normalized(_place(folder_of(name), "")), normalized_stem(base_name(name))


@lru_cache(maxsize=4096)
def _place(folder: str, blank: str) -> str:
    """The folder with `blank` for each part such as `images` or `labels`, so that the two become one."""
    parts = filter(None, folder.split("/"))
    return "".join(blank if part.lower() in IMAGE_WORDS | LABEL_WORDS else f"{part}/" for part in parts)


@lru_cache(maxsize=4096)
def split_named(name: str) -> str:
    """The split whose word stands in the last part of a path that has such a word."""
    for part in reversed(name.split("/")):
        if named := [split for split, words in _SPLIT_WORDS.items() if words.intersection(words_of(part))]:
            return named[0] if len(named) == 1 else UNSPLIT
    return UNSPLIT


def with_guessed_splits(stated: Splits, files: dict[str, str], version: int) -> Splits:
    """The stated splits, and what the names of folders make of the files that those leave.

    Args:
        files: each file's path below the root, by the name that `stated` knows it by.
    """
    if version > 1:
        taken = set[str]().union(*stated.values())
        files = {key: name for key, name in files.items() if key not in taken}
    split_of = guess_splits(set(map(folder_of, files.values())), version, "train" in stated)
    guessed: Splits = {}
    for key, name in files.items():
        guessed.setdefault(split_of[folder_of(name)], []).append(key)
    if version > 1 and UNSPLIT in stated:
        guessed.pop("train", None)
    splits = guessed | stated
    if "train" in splits:
        splits.pop(UNSPLIT, None)
    return splits


def guess_splits(folders: set[str], version: int, has_train: bool) -> dict[str, str]:
    """A plain name (`train2017`, `val_images`) wins over one that only has a split's word in it (`test_rig`)."""
    if version == 1:
        return {folder: split_named(folder) for folder in folders}
    guesses = {}
    for folder in folders:
        plain = [part for part in folder.split("/") if set(words_of(part)) <= ANY_SPLIT_WORD | _FILLER_WORDS]
        has_plain_split = ANY_SPLIT_WORD.intersection(words_of("/".join(plain)))
        guesses[folder] = split_named("/".join(plain) if has_plain_split else folder)
    named = set(guesses.values())
    # `pets_test` is always a split. `test_rig` is just a place, if it has no training data or only places beside it.
    doubted = set() if has_train or "train" in named else {"test"}
    if UNSPLIT in named and len(named) == 2:
        doubted = named
    return guesses | {each: UNSPLIT for each in folders if guesses[each] in doubted and not _ends_in_split_word(each)}


def _ends_in_split_word(folder: str) -> bool:
    telling = ([word for word in words_of(part) if word not in _FILLER_WORDS] for part in folder.split("/"))
    return any(words[-1] in ANY_SPLIT_WORD for words in telling if words)


def split_lists(folder: Path, version: int) -> dict[str, Path]:
    """The files such as train.txt in `folder`, by split. Of the unsplit ones, trainval.txt is taken first."""
    files = sorted(folder.glob("*.[tT][xX][tT]" if version > 1 else "*.txt"))
    named = [path for path in files if path.stem.lower() in {"default", *ANY_SPLIT_WORD}]
    return {split_named(path.stem): path for path in named if not _has_image(path)}


def _has_image(path: Path) -> bool:
    """train.txt beside train.jpg holds that picture's labels."""
    return any(each.suffix.lower() in IMAGE_SUFFIXES and each.stem == path.stem for each in path.parent.iterdir())


def shallowest(names: Sequence[str]) -> list[str]:
    depth = min((name.count("/") for name in names), default=0)
    return [name for name in names if name.count("/") == depth]
