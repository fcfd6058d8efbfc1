"""From the splits that the files have to the one that was asked for, by one rule for every format."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from detectors.data.dataset import Dataset
from detectors.data.layout import SPLITS, UNSPLIT
from detectors.data.problems import MissingSplit, listing
from detectors.errors import UserError, require

Sources = Mapping[str, Callable[[], Dataset]]
"""For each split on disk, UNSPLIT included, what reads its labels."""

_HELD_OUT_SEED = b"anchorlab"  # fixed, so that every training seed is scored on the same images


def read_split(
    split: str, sources: Sources, limit: int | None, val_share: float, where: str, held_out: Sequence[str] | None
) -> Dataset:
    """`where` ends the message about a missing split: where it was looked for, and the way out."""
    require(split in SPLITS, f"There is no split {split!r}. Choose one of: {', '.join(SPLITS)}.")
    require(limit is None or limit > 0, f"data.limit is {limit}. Give 1 or more images, or null for all.")
    require(0 < val_share < 1, f"data.val_share is {val_share}. Give a fraction between 0 and 1.")
    if split != "train" and split in sources:
        dataset = sources[split]()
    elif split == "test" or not {"train", UNSPLIT} & sources.keys():
        raise MissingSplit(f"There is no {split} split {where}")
    else:
        dataset = sources["train"]() if "train" in sources else _without_other_splits(sources)
        if "val" not in sources:
            dataset = _carved(dataset, split, val_share) if held_out is None else _as_listed(dataset, split, held_out)
    return dataset if limit is None else dataset.subset(np.arange(len(dataset))[:limit])


def _without_other_splits(sources: Sources) -> Dataset:
    dataset = sources[UNSPLIT]()
    taken = {path for split in ("val", "test") if split in sources for path in sources[split]().image_paths()}
    if not taken:
        return dataset
    shared = np.array([path in taken for path in dataset.image_paths()], bool)
    require(not shared.all(), f"Every image of {dataset.image_folder} is in val or test. Leave some for training.")
    note = listing("Images that belong to val or test are left out of training", dataset.image_ids[shared].tolist())
    return dataset.subset(np.flatnonzero(~shared)).noting(note)


def _as_listed(dataset: Dataset, split: str, held_out: Sequence[str]) -> Dataset:
    assert dataset.file_names is not None
    gone = sorted(set(held_out) - set(dataset.file_names.tolist()))
    for message in listing(f"{dataset.image_folder} lacks images that were held out", gone, "Put them back."):
        raise UserError(message)
    held = np.isin(dataset.file_names, held_out)
    return replace(dataset.subset(np.flatnonzero(held == (split == "val"))), held_out=split == "val")


def _carved(dataset: Dataset, split: str, val_share: float) -> Dataset:
    """Photos are ranked by a hash of their names, so neither their order nor the root matters."""
    assert dataset.file_names is not None
    # Roboflow names the augmented copies of a photo NAME.rf.HASH.jpg, and they must stay on one side.
    photos = [name.partition(".rf.")[0] for name in dataset.file_names.tolist()]
    ranked = sorted(set(photos), key=lambda photo: hashlib.sha256(_HELD_OUT_SEED + ascii(photo).encode()).digest())
    if len(ranked) < 2:
        if dataset.faults:
            return dataset
        raise UserError(f"{dataset.image_folder} has no val split, and too few images to hold one out. Add images.")
    chosen = set(ranked[: min(max(round(val_share * len(ranked)), 1), len(ranked) - 1)])
    held = np.array([photo in chosen for photo in photos])
    note = f"The data has no val split, so {held.sum():,} of its {len(held):,} training images are held out as one."
    return replace(dataset.subset(np.flatnonzero(held == (split == "val"))), held_out=split == "val").noting([note])
