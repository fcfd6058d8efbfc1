"""Which keys of a config make a run the run it is, and which only say where and how fast it happens."""

import copy
from collections.abc import Mapping
from typing import Any

SPLIT_PATH_KEYS = tuple(f"data.{split}_{kind}" for split in ("train", "val", "test") for kind in ("labels", "images"))
DATA_PATH_KEYS = ("data.root", *SPLIT_PATH_KEYS)
RUNTIME_KEYS = (
    "output_dir",
    "resume",
    "allow",
    "device",
    "processes",
    "parallel",
    "command",
    "study",
    "workers",
    "compile",
    "cache_gb",
    "evaluator",
    *DATA_PATH_KEYS,
    "test.batch_size",
    "recipe.accumulate",
    "recipe.checkpoint_every",
)
UNSET = "unset"


def is_runtime(key: str, value: Any) -> bool:
    """`data.train_images` is a folder for COCO's format, but a count for `shapes`."""
    return key in RUNTIME_KEYS and not (key in SPLIT_PATH_KEYS and isinstance(value, int))


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in config.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """What makes a run the run it is, by dotted key."""
    flat = flatten({key: value for key, value in config.items() if key not in RUNTIME_KEYS})
    return {key: value for key, value in flat.items() if not is_runtime(key, value)}


def first_difference(stored: Mapping[str, Any], config: Mapping[str, Any], upgraded: bool) -> str | None:
    """Such as "recipe.lr=0.002, not 0.1". After an upgrade, a key that is new and was not typed is no difference."""
    old = settings(stored)
    new = settings(config)
    typed = config.get("command", {}).get("typed", ())
    if "head.prior.k" in new and new["head.prior.sizes"] is None:  # the run has fitted them
        new["head.prior.sizes"] = old.get("head.prior.sizes")
    for key in sorted(old | new, key=lambda key: not key.startswith("choices.")):
        name = key.removeprefix("choices.")
        added_by_upgrade = upgraded and key not in old and name not in typed
        if not added_by_upgrade and old.get(key, UNSET) != new.get(key, UNSET):
            return f"{name}={old.get(key, UNSET)}, not {new.get(key, UNSET)}"
    return None


def with_runtime_keys(stored: Mapping[str, Any], config: Mapping[str, Any]) -> dict[str, Any]:
    """`stored`, with those runtime keys that `config` has."""
    merged = copy.deepcopy(dict(stored))
    for key in RUNTIME_KEYS:
        section, _, name = key.rpartition(".")
        source = config.get(section, {}) if section else config
        if name in source:
            (merged[section] if section else merged)[name] = source[name]
    return merged


def moved_data(stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A run's data settings, with typed ones on top. `data.root=` replaces all its paths."""
    paths = [key for key, value in stored.items() if f"data.{key}" in SPLIT_PATH_KEYS and isinstance(value, str)]
    return {**stored, **dict.fromkeys(paths if "root" in given else ()), **given}
