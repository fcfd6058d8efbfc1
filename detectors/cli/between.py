"""The variants of `study=between`: from one dense head to another, a part at a time."""

import itertools
from collections import defaultdict
from collections.abc import Collection
from functools import cache
from typing import Any

from detectors.cli.config import Config, compose
from detectors.cli.overrides import key_of
from detectors.errors import UserError, require
from detectors.runs.settings import flatten
from detectors.tools.compare.runs import text

# As in the ATSS paper: layers and losses first, then the assignment, and last what a box is regressed from.
ORDER = ("neck", "levels", "predictor", "box_loss", "quality", "sampler", "class_loss", "assigner", "coder", "prior")


@cache
def walk(a: str, b: str) -> dict[str, str]:
    """Each variant's overrides, by name. Parts that make no sense apart change in one step."""
    start, end = (_dense(key, head) for key, head in (("a", a), ("b", b)))
    changes = _changes(start, end)
    require(changes, f"a={a} and b={b} have the same parts. Choose two different heads.")
    left = sorted(changes, key=lambda part: ORDER.index(part) if part in ORDER else len(ORDER))
    if start["choices"]["head/prior"] == "points":  # the same steps as the other way, so that the two studies agree
        left.reverse()

    variants = {a: f"head={a}"}
    done: list[str] = []
    while left:
        smaller = (step for size in range(1, len(left)) for step in itertools.combinations(left, size))
        step = next((step for step in smaller if _builds(start, end, [*done, *step])), tuple(left))
        done += step
        left = [part for part in left if part not in step]
        overrides = [override for part in done for override in changes[part]]
        variants["+".join(step) if left else b] = " ".join([f"head={a}", *overrides])
    return variants


def _dense(key: str, head: str) -> Config:
    config = compose([f"head={head}"])
    require(
        config["head"]["_target_"] == "detectors.heads.DenseHead",
        f"{key}={head} is not a dense head made of parts. Choose one that is, such as fcos or retinanet.",
    )
    return config


def _changes(start: Config, end: Config) -> dict[str, list[str]]:
    """For each part or plain setting of the head that differs, the overrides that make it the other head's."""

    def groups(config: Config) -> dict[str, Any]:
        return {key: value for key, value in config["choices"].items() if key == "neck" or key.startswith("head/")}

    def settings(config: Config) -> dict[str, Any]:
        return flatten({"head": config["head"], "neck": config["neck"]})

    swaps = _overrides(groups(start), groups(end))
    swapped = compose([f"head={start['choices']['head']}", *swaps])
    changes = defaultdict(list)
    for override in [*swaps, *_overrides(settings(swapped), settings(end))]:
        part = key_of(override).replace("/", ".").removeprefix("head.").partition(".")[0]
        changes[part].append(override)
    return changes


def _overrides(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    removed = [f"~{key}={text(value)}" for key, value in old.items() if key not in new]
    added = [f"+{key}={text(value)}" for key, value in new.items() if key not in old]
    changed = [f"{key}={text(value)}" for key, value in new.items() if old.get(key, value) != value]
    return removed + added + changed


def _builds(start: Config, end: Config, changed: Collection[str]) -> bool:
    """Whether the first head accepts these parts of the second."""
    from detectors.model import build_detector

    head = {part: value for part, value in start["head"].items() if part not in changed}
    head |= {part: value for part, value in end["head"].items() if part in changed}
    try:
        build_detector(start["backbone"], (end if "neck" in changed else start)["neck"], head, num_classes=1)
    except UserError:
        return False
    return True
