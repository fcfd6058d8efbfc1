"""From the splits that the files have to the one that was asked for, by one rule for every format."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from detectors.data.dataset import Dataset
from detectors.data.duplicates import Groups, find_duplicates, joined, roboflow_photo
from detectors.data.layout import SPLITS, UNSPLIT
from detectors.data.names import NameIndex
from detectors.data.problems import MissingSplit, listing, require_none
from detectors.errors import require

Sources = Mapping[str, Callable[[], Dataset]]
"""For each split on disk, UNSPLIT included, what reads its labels."""

# Fixed, so that every training seed learns from and is scored on the same images.
_HELD_OUT_SEED = b"anchorlab"
_LIMIT_SEED = b"anchorlab limit"


@dataclass(frozen=True)
class SplitRequest:
    """The settings that choose a split's images; docs/data.md explains them."""

    split: str
    limit: int | None
    val_share: float
    held_out: Sequence[str] | None
    version: int

    def __post_init__(self) -> None:
        require(self.split in SPLITS, f"There is no split {self.split!r}. Choose one of: {', '.join(SPLITS)}.")
        check_limit(self.limit)
        require(0 < self.val_share < 1, f"data.val_share is {self.val_share}. Give a fraction between 0 and 1.")
        require(self.version in (1, 2), f"data.reader_version is {self.version}. Give 2, or 1 for the earlier rules.")

    def read(self, sources: Sources, where: str) -> Dataset:
        """`where` ends the message about a missing split: where it was looked for, and the way out."""
        if self.split != "train" and self.split in sources:
            return self._limited(sources[self.split]())
        if self.split == "test" or not {"train", UNSPLIT} & sources.keys():
            raise MissingSplit(f"There is no {self.split} split {where}")
        dataset = sources["train"]() if "train" in sources else _without_other_splits(sources)
        return self._limited(dataset if "val" in sources else self._carved(dataset))

    def _limited(self, dataset: Dataset) -> Dataset:
        if self.limit is None:
            return dataset
        order = _shuffled(_names(dataset), _LIMIT_SEED) if self.version > 1 else np.arange(len(dataset))
        return dataset.subset(np.sort(order[: self.limit]))

    def _carved(self, dataset: Dataset) -> Dataset:
        """One side of a val split that is held out of the training images."""
        photos = list(map(roboflow_photo, _names(dataset)))
        if self.held_out is not None:
            return self._side(dataset, _listed(dataset, self.held_out))
        if len(set(photos)) < 2:
            message = f"{dataset.image_folder} has no val split, and too few images to hold one out. Add images."
            require(dataset.faults, message)
            return dataset
        if self.version > 1:
            held, notes = _draw_without_leaks(dataset, photos, self.val_share)
        else:
            held = _draw_photos(photos, self.val_share)
            notes = []
        note = f"The data has no val split, so {held.sum():,} of its {len(held):,} training images are held out as one."
        return self._side(dataset, held).noting([note, *notes])

    def _side(self, dataset: Dataset, held: NDArray[np.bool_]) -> Dataset:
        is_val = self.split == "val"
        return replace(dataset.subset(np.flatnonzero(held == is_val)), held_out=is_val)


def check_limit(limit: int | None) -> None:
    require(limit is None or limit > 0, f"data.limit is {limit}. Give 1 or more images, or null for all.")


def _without_other_splits(sources: Sources) -> Dataset:
    dataset = sources[UNSPLIT]()
    taken = {path for split in ("val", "test") if split in sources for path in sources[split]().image_paths()}
    if not taken:
        return dataset
    shared = np.array([path in taken for path in dataset.image_paths()], bool)
    require(not shared.all(), f"Every image of {dataset.image_folder} is in val or test. Leave some for training.")
    note = listing("Images that belong to val or test are left out of training", dataset.image_ids[shared].tolist())
    return dataset.subset(np.flatnonzero(~shared)).noting(note)


def _listed(dataset: Dataset, held_out: Sequence[str]) -> NDArray[np.bool_]:
    """A YOLO set's names gain a folder when images are added beside theirs, so a name's ending is enough."""
    names = _names(dataset)
    find = NameIndex(names)
    found = {name: [names[at] for at in find(name) if f"/{names[at]}".endswith(f"/{name}")] for name in held_out}
    gone = [name for name, matches in found.items() if len(matches) != 1]
    require_none(f"{dataset.image_folder} lacks images that were held out", gone, "Put them back as they were.")
    return np.isin(names, [matches[0] for matches in found.values()])


def _draw_without_leaks(dataset: Dataset, photos: list[str], share: float) -> tuple[NDArray[np.bool_], list[str]]:
    """[I] which images are held out, by the widest grouping that leaves a split, and a note if that lets leaks by."""
    by_photo = np.unique(photos, return_inverse=True)[1]
    copies, near, similar = find_duplicates(dataset.image_paths())
    order = _shuffled(photos, _HELD_OUT_SEED)
    wanted = _count(share, len(photos))

    for alike in (similar, near):
        held = _draw_groups(joined(by_photo, alike), order, wanted)
        if wanted / 2 <= held.sum() <= max(1.5 * wanted, len(held) / 2) and not held.all():
            return held, []
    held = _draw_groups(joined(by_photo, copies), order, wanted)
    if not held.all():
        note = (
            "The images are so alike, as from a fixed camera, that only exact copies are kept on one side of the split."
        )
        return held, [f"{note} Near-duplicates on both sides flatter AP."]
    return _draw_photos(photos, share), ["The images are all copies of one picture, so val repeats train."]


def _draw_groups(groups: Groups, order: NDArray[np.int64], wanted: int) -> NDArray[np.bool_]:
    """[I] whole groups, met in this order of the images, each taken if it brings the count nearer to `wanted`."""
    sizes = np.bincount(groups)
    taken = np.zeros(len(sizes), bool)
    count = 0
    met = list(dict.fromkeys(groups[order].tolist()))
    for group in met:
        if abs(count + sizes[group] - wanted) < abs(count - wanted):
            taken[group] = True
            count += sizes[group]
    left = [group for group in met if not taken[group]]
    if count < wanted / 2 and (count == 0 or len(left) > 1):  # only large groups are left, so take the least
        taken[min(left, key=lambda group: sizes[group])] = True
    return taken[groups]


def _draw_photos(photos: list[str], share: float) -> NDArray[np.bool_]:
    """[I] a share of the distinct names."""
    distinct = list(set(photos))
    chosen = _shuffled(distinct, _HELD_OUT_SEED)[: _count(share, len(distinct))]
    return np.isin(photos, [distinct[index] for index in chosen])


def _shuffled(names: Sequence[str], seed: bytes) -> NDArray[np.int64]:
    """An order by a hash of the names, so that neither their own order nor the root matters."""
    digests = [hashlib.sha256(seed + ascii(name).encode()).digest() for name in names]
    return np.array(sorted(range(len(names)), key=digests.__getitem__), np.int64)


def _count(share: float, total: int) -> int:
    return min(max(round(share * total), 1), total - 1)


def _names(dataset: Dataset) -> list[str]:
    assert dataset.file_names is not None
    return dataset.file_names.tolist()
