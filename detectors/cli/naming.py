"""Where a run goes. A folder is named by its experiment, so that the same command finds it again."""

import hashlib
import json
import math
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException

from detectors.cli.config import Config, is_sweep
from detectors.cli.overrides import is_override, is_path, quote_paths, typed_values
from detectors.runs.run_folder import RunFolder
from detectors.runs.settings import first_difference, is_runtime

LONGEST = 120  # bytes; file systems allow 255
USUAL_AXES = ("head", "seed")  # along which any sweep may grow


def swept_keys(arguments: Sequence[str]) -> list[str]:
    return [override.key_or_group for override in _sweeps(arguments)]


def job_count(arguments: Sequence[str]) -> int | None:
    """None where only Hydra can tell, as for `head=glob(*)`."""
    with suppress(HydraException):
        return math.prod(len(list(override.sweep_string_iterator())) for override in _sweeps(arguments))
    return None


def _sweeps(arguments: Sequence[str]) -> list[Override]:
    typed = quote_paths(filter(is_override, arguments), is_sweep(arguments))
    with suppress(HydraException):  # composing will say what is wrong
        return [each for each in OverridesParser.create().parse_overrides(typed) if each.is_sweep_override()]
    return []


class Folders:
    """Finds each job's folder. A job that has run before keeps its own, however the sweep has grown since."""

    def __init__(self) -> None:
        self.runs: dict[Path, dict[Path, Config]] = {}

    def of(self, config: Config, overrides: Sequence[str], swept: Collection[str] | None) -> Path:
        """
        Args:
            overrides: this job's, one value each.
            swept: the keys that a sweep varies; None outside a sweep.
        """
        if config["output_dir"] is None:
            return self._default(config, typed_values(overrides), swept or ())
        if swept is None:
            return Path(config["output_dir"])
        return self._in_sweep(config, typed_values(overrides), swept)

    def _default(self, config: Config, values: dict[str, str], swept: Collection[str]) -> Path:
        """Named by all that was typed. Typing a key at its default value finds the same run."""
        choices = config["choices"]
        named = {
            key: value
            for key, value in values.items()
            if key not in ("data", "recipe") and (key in swept or not is_runtime(key, _value_of(config, key)))
        }
        experiment = f"{data_name(config)}-{choices['recipe']}"
        if study := choices.get("study"):
            folder = Path("runs", safe_name(f"{experiment}-{study}"), _name(named | {"seed": str(config["seed"])}))
        else:
            folder = Path("runs", safe_name(experiment), _name({"head": choices["head"]} | named))
        folder = folder.absolute()
        if RunFolder(folder).started:
            return folder
        alike = (
            path
            for path, run in self._runs_in(folder.parent).items()
            if _agree(run, config, [*swept, "data.root"]) and not first_difference(run, config, upgraded=False)
        )
        return next(alike, folder)

    def _in_sweep(self, config: Config, values: dict[str, str], swept: Collection[str]) -> Path:
        """A job is known by its values on the axes: the keys that this sweep or an earlier one there has varied."""
        runs = self._runs_in(Path(config["output_dir"]))
        earlier = [key for run in runs.values() for key in run.get("command", {}).get("swept", ())]
        axes = {*swept, *earlier, *USUAL_AXES}
        for path, run in runs.items():
            if _agree(run, config, axes):
                return path
        named = {key: values[key] for key in swept} or {"head": config["choices"]["head"]}
        for key in axes - {*swept, *config["command"]["swept"]}:
            if not all(_agree(run, config, [key]) for run in runs.values()):
                value = _value_of(config, key)
                named[key] = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
        return Path(config["output_dir"], _name(named))

    def _runs_in(self, parent: Path) -> dict[Path, Config]:
        if parent not in self.runs:
            paths = sorted(file.parent for file in parent.glob("*/run.json"))
            configs = {path: RunFolder(path).read_if_whole("config.yaml") for path in paths}
            self.runs[parent] = {path: config for path, config in configs.items() if config}
        return self.runs[parent]


def _agree(first: Config, second: Config, keys: Collection[str]) -> bool:
    return all(_value_of(first, key) == _value_of(second, key) for key in keys)


def _value_of(config: Config, key: str) -> Any:
    """A group's choice, or the value under a dotted key; None if it has neither."""
    value: Any = config
    for name in key.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return config["choices"].get(key, value)


def data_name(config: Config) -> str:
    root = config["data"].get("root")
    return Path(root).name if root else config["choices"]["data"]


def _name(values: dict[str, str]) -> str:
    def shown(key: str) -> str:
        if is_path(key, values[key]) and not values[key].isdecimal():
            return f"{Path(values[key].strip(chr(39))).name}-{digest(values[key])}"
        return values[key]

    order = sorted(values, key=lambda key: (key not in ("head", "variant"), key == "seed", key))
    return safe_name(",".join(f"{key.replace('/', '.')}={shown(key)}" for key in order))


def safe_name(name: str) -> str:
    """Where characters must go, a hash of the whole keeps different names different."""
    safe = re.sub(r"[^\w.,=+\-\[\]]", "_", name).encode()[:LONGEST].decode(errors="ignore")
    return name if safe == name else f"{safe}-{digest(name)}"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:6]
