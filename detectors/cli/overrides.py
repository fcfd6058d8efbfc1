"""Overrides as people type them. Hydra's grammar rejects paths with spaces, brackets, commas or other scripts."""

import itertools
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from detectors.runs.settings import DATA_PATH_KEYS, SPLIT_PATH_KEYS

PATH_KEYS = (
    *("output_dir", "output", "source", "checkpoint", "detections", "annotations"),
    *("resume", "init_from", "backbone.weights", *DATA_PATH_KEYS),
)
WEIGHT_NAMES = ("imagenet", "coco", "lvd142m")


def is_path(key: str, value: str) -> bool:
    return key in PATH_KEYS and value != "null" and not (key == "backbone.weights" and value in WEIGHT_NAMES)


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def is_override(argument: str) -> bool:
    return "=" in argument and not argument.startswith("-")


def typed_values(arguments: Iterable[str]) -> dict[str, str]:
    return {key_of(argument): argument.partition("=")[2] for argument in arguments if is_override(argument)}


def config_dir(arguments: Sequence[str]) -> list[str]:
    """Hydra's flag for the user's own configs, if it was given."""
    for argument, following in itertools.pairwise([*arguments, ""]):
        flag, _, value = argument.partition("=")
        if flag in ("--config-dir", "-cd"):
            return [f"--config-dir={value or following}"]
    return []


def each_combination(arguments: Sequence[str]) -> list[tuple[list[str], list[str]]]:
    """For each job of a sweep, its swept overrides and its whole command line."""
    options = []
    for argument in arguments:
        key, values = argument.partition("=")[0], []
        if is_override(argument) and key_of(argument) not in PATH_KEYS:
            with suppress(HydraException):  # composing will say what is wrong
                parsed = OverridesParser.create().parse_override(argument)
                values = list(parsed.sweep_string_iterator()) if parsed.is_discrete_sweep() else []
        options.append([f"{key}={value}" for value in dict.fromkeys(values)] or [argument])
    return [([each for each in line if each not in arguments], list(line)) for line in itertools.product(*options)]


def quote_paths(arguments: Iterable[str], sweep: bool = False, folders: bool = False) -> list[str]:
    """`data.train_images=16` is a count for `shapes`. It is a folder for `data=coco`, or where `folders` says so."""
    arguments = list(arguments)
    folders = folders or typed_values(arguments).get("data") == "coco"

    def needs_quotes(argument: str) -> bool:
        is_count = key_of(argument) in SPLIT_PATH_KEYS and re.fullmatch(r"[^=]+=[-\d,_]+", argument)
        return key_of(argument) in PATH_KEYS and (folders or not is_count)

    return [_quote_path(argument, sweep) if needs_quotes(argument) else argument for argument in arguments]


def _quote_path(override: str, sweep: bool) -> str:
    key, equals, value = override.partition("=")
    if not equals or not value or value[0] == value[-1] in "'\"":
        return override
    # In a sweep, commas part several inputs, unless the whole is one that exists.
    several = sweep and key != "output_dir" and not Path(value).expanduser().exists()
    values = value.split(",") if several else [value]
    return f"{key}={','.join(_quote(each) if is_path(key_of(key), each) else each for each in values)}"


def _quote(path: str) -> str:
    absolute = str(Path(path).expanduser().absolute())  # so that a stored config works from any folder
    return QuotedString(re.sub(r"(\\*)\$\{", r"\1\1\\${", absolute), Quote.single).with_quotes()
