"""What a run takes from its data before it starts."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from detectors import machine
from detectors.building import bind, build
from detectors.cache import cache_folder
from detectors.data import Dataset
from detectors.data.checks import shared_images
from detectors.data.clustering import as_stored, fit_anchors, object_shapes
from detectors.data.problems import listing
from detectors.errors import UserError, require
from detectors.training.recipe import Recipe

MOST_IMAGES_COMPARED = 20_000  # more would hold up every start; `inspect` compares any number
MANY_IMAGES = 5000  # take a while to decode
THUMBNAIL = (16, 16)  # at which a JPEG decodes fastest


def read_splits(data: Mapping[str, Any]) -> tuple[Dataset, Dataset]:
    """The training and validation sets, with one list of classes."""
    train_set, val_set = (build(data, "data", split=split) for split in ("train", "val"))
    require(len(train_set) and len(val_set), "The training and validation splits each need an image. Check data.")
    val_set = val_set.with_classes(train_set.classes)
    require(val_set.classes, "The labels name no class. Check data.root.")
    return train_set.with_classes(val_set.classes), val_set


def with_fitted_anchors(config: dict[str, Any], dataset: Dataset) -> dict[str, Any]:
    """Fills in the sizes of `head/prior=kmeans`, so that they are stored with the run."""
    prior = config["head"].get("prior", {})
    if "k" not in prior or prior["sizes"] is not None:
        return config
    shapes = object_shapes(dataset, Recipe.from_config(config["recipe"]).resize)
    fit = bind(fit_anchors, {"k": prior["k"], "seed": prior["seed"]}, "head.prior")
    sizes = as_stored(fit(shapes)).tolist()
    return config | {"head": config["head"] | {"prior": prior | {"sizes": sizes}}}


def leaks(train_set: Dataset, val_set: Dataset) -> tuple[str, ...]:
    if len(train_set) + len(val_set) > MOST_IMAGES_COMPARED:
        return ()
    return listing("Images are in both train and val, which flatters AP", shared_images(train_set, val_set))


def check_images(datasets: Sequence[Dataset], fingerprints: Mapping[str, Any], say: Callable[[str], None]) -> None:
    """Decodes every image once, so that a broken one is met before the first step. A set that passed is remembered."""
    content = json.dumps([fingerprints["data"], fingerprints["pixels"]])
    passed = cache_folder() / "decoded" / hashlib.sha256(content.encode()).hexdigest()[:16]
    images = [(dataset, index) for dataset in datasets if dataset.image_folder for index in range(len(dataset))]
    if not images or passed.exists():
        return
    if len(images) > MANY_IMAGES:
        say("Decoding every image, which is done once for a set.")
    pool = ThreadPoolExecutor(machine.cpu_count())
    try:
        faults = list(dict.fromkeys(filter(None, pool.map(_decoding_fault, images))))
    finally:
        pool.shutdown(cancel_futures=True)
    if faults:
        others = f" `anchorlab inspect` lists {len(faults) - 1:,} more." if len(faults) > 1 else ""
        raise UserError(faults[0] + others)
    with suppress(OSError):
        passed.parent.mkdir(parents=True, exist_ok=True)
        passed.touch()


def _decoding_fault(image: tuple[Dataset, int]) -> str | None:
    dataset, index = image
    assert dataset.read_image
    try:
        dataset.read_image(index, THUMBNAIL)
    except UserError as error:
        return str(error)
    return None
