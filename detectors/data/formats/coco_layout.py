"""Where a COCO set keeps each split's JSON file and images."""

import os
from pathlib import Path

from detectors.data import layout
from detectors.data.layout import UNSPLIT, files_below, split_named
from detectors.data.names import PathFinder, base_name, folder_of, without_suffix, words_of
from detectors.data.problems import some_of
from detectors.errors import require

_NAMES_TRIED = 20


def label_files(root: Path, version: int) -> dict[str, list[Path]]:
    """Each split's candidates. Where there are official `instances_` files, captions and keypoints are passed over."""
    names: dict[str, list[str]] = {}
    files = files_below(root, (".json",))
    by_name = {name: split_named(without_suffix(base_name(name))) for name in files}
    by_folder = layout.guess_splits(set(map(folder_of, files)) - {""}, version, "train" in by_name.values())
    for name in files:
        has_split_word = layout.ANY_SPLIT_WORD.intersection(words_of(base_name(name)))
        split = by_name[name] if has_split_word else by_folder.get(folder_of(name), UNSPLIT)
        names.setdefault(split, []).append(name)
    splits = {
        split: [root / name for name in candidates if base_name(name).lower().startswith("instances_")]
        or [root / name for name in candidates if name.count("/") < 3 and _holds_labels(root / name)]
        for split, candidates in names.items()
    }
    return {split: files for split, files in splits.items() if files}


def _holds_labels(path: Path) -> bool:
    """Not results or notes. A file named as labels counts even when broken, so that its split cannot vanish."""
    named = layout.LABEL_WORDS.intersection(words_of(path.stem)) or path.stem.lower() in (*layout.SPLITS, "valid")
    return bool(named) or b'"annotations"' in path.read_bytes()


def the_one(files: list[Path], root: Path, split: str) -> Path:
    # Several years' labels often lie together beside one year's images.
    usable = [file for file in files if usual_folder(file).is_dir()] or files
    setting = f"data.{'train' if split == UNSPLIT else split}_labels"
    names = some_of([file.relative_to(root) for file in usable])
    require(len(usable) == 1, f"{root} has several label files for one split: {names}.\nChoose with {setting}=FILE.")
    return usable[0]


def image_folder(root: Path, labels: Path, split: str, names: list[str]) -> Path | None:
    """The folder near `root` that holds most of a sample of the images. One named for another split is never taken."""
    if usual_folder(labels).is_dir() and count_present(usual_folder(labels), names):
        return usual_folder(labels)

    home = home_of(labels)  # the folders down to the labels' own may have any names

    def fit(folder: Path) -> tuple[int, bool, bool]:
        name = folder.relative_to(root).as_posix()
        below = folder.relative_to(home).as_posix() if folder.is_relative_to(home) else name
        allowed = split == UNSPLIT or split_named(below) in (UNSPLIT, split)
        held = count_present(folder, names) if allowed else 0
        return held, split_named(name) == split, not layout.IMAGE_WORDS.isdisjoint(words_of(name))

    folders = [folder for depth in range(1, 4) for folder in root.glob("[!.]*/" * depth)]
    fits = {folder: fit(folder) for folder in [root, *folders]}
    most = max(fits.values())
    best = [folder for folder, each in fits.items() if each == most and most[0]]
    setting = f"data.{'train' if split == UNSPLIT else split}_images"
    require(len(best) < 2, f"The images of {labels} could be in {some_of(best)}.\nChoose with {setting}=FOLDER.")
    return best[0] if best else None


def count_present(folder: Path, names: list[str]) -> int:
    """How many of an even sample of the images the folder holds."""
    find = PathFinder()
    return sum(find((folder / name).as_posix()) is not None for name in names[:: len(names) // _NAMES_TRIED + 1])


def as_on_disk(folder: Path, names: list[str]) -> list[str]:
    """Each name as the folder spells it, or as it was if the image is missing."""
    find = PathFinder()
    prefix = f"{folder.as_posix()}/"
    present = set(os.listdir(folder)) if folder.is_dir() else set()  # noqa: PTH208  quicker than a look at each file
    return [name if name in present else (find(prefix + name) or name).removeprefix(prefix) for name in names]


def usual_folder(labels: Path) -> Path:
    """train2017 for annotations/instances_train2017.json, and otherwise the file's own folder."""
    if home_of(labels) == labels.parent:
        return labels.parent
    return home_of(labels) / labels.stem.removeprefix("instances_")


def home_of(labels: Path) -> Path:
    return labels.parent.parent if labels.parent.name.lower() == "annotations" else labels.parent
