"""Scoring a checkpoint on data that has no val split, without scoring any image that it trained on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detectors.building import build
from detectors.data import Dataset
from detectors.data.fingerprint import UNREADABLE, image_digests
from detectors.errors import require
from detectors.runs.checkpoints import Checkpoint


def with_held_out(data: dict[str, Any], checkpoint: Checkpoint) -> tuple[dict[str, Any], list[str]]:
    """The data's settings with the held-out images named, and notes on the choice. Drawing them afresh would not do,
    since the draw changes when the folder gains or loses an image."""
    if not build(data, "data", split="val").held_out:
        return data, []
    train_set, val_set = (build(data | {"limit": None}, "data", split=split) for split in ("train", "val"))
    assert val_set.file_names is not None
    unseen = val_set.file_names[~trained_on(val_set, checkpoint)].tolist()
    recorded = checkpoint.held_out or {"file_names": []}
    count = len(recorded.get("file_names") or recorded.get("image_ids") or ())
    found = [name for dataset in (train_set, val_set) for name in _recorded_names(dataset, recorded)]

    if 2 * len(found) > count:  # this is the run's own set, or a copy of it
        if checkpoint.train_digests is not None and data.get("limit") != checkpoint.config["data"].get("limit"):
            return data | {"held_out": sorted({*found, *unseen})}, []
        note = f"The data has no val split, so the {count:,} images that the run held out are used."
        gone = [f"{count - len(found):,} of them are no longer there."] if len(found) < count else []
        return data | {"held_out": found}, [" ".join([note, *gone])]
    if checkpoint.train_digests is None:
        return data, ["This checkpoint does not record its training images, so some may be among those held out here."]
    require(unseen, "The data has no val split, and the run trained on all that would be held out. Give other data.")
    if len(unseen) == len(val_set):
        return data, []
    note = f"The data has no val split, so {len(unseen):,} images that the run did not train on are held out as one."
    return data | {"held_out": unseen}, [note]


def trained_on(dataset: Dataset, checkpoint: Checkpoint) -> NDArray[np.bool_]:
    """[I] whether the run trained on each image's file, under any name."""
    digests = image_digests(dataset)
    if checkpoint.train_digests is None or not len(digests):
        return np.zeros(len(dataset), bool)
    return np.isin(digests, checkpoint.train_digests.numpy()) & (digests != UNREADABLE)


def _recorded_names(dataset: Dataset, recorded: Mapping[str, list[Any]]) -> list[str]:
    """Format 1 recorded only ids, which a new export of the labels may change."""
    assert dataset.file_names is not None
    kind = "file_names" if "file_names" in recorded else "image_ids"
    wanted = set(recorded[kind])
    keys = getattr(dataset, kind).tolist()
    return [name for name, key in zip(dataset.file_names.tolist(), keys, strict=True) if key in wanted]
