"""`python train.py resume=RUN`: finishes runs from their own config.yaml, whatever the defaults are by now."""

from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import OmegaConf

from detectors.building import check_targets
from detectors.cli import terminal
from detectors.cli.config import Config, compose
from detectors.cli.overrides import is_override, quote_paths
from detectors.errors import UserError, first_line, require
from detectors.runs.run_folder import RunFolder
from detectors.runs.settings import RUNTIME_KEYS, is_runtime, moved_data, with_runtime_keys

CHANGEABLE = [key for key in RUNTIME_KEYS if key not in ("output_dir", "command", "study")]


def resumed_configs(arguments: list[str]) -> list[Config]:
    """For the run that `resume` names, or for each run below a sweep's folder."""
    typed = _typed(arguments)
    top = Path(typed["resume"])
    paths = [top] if RunFolder(top).started else sorted(file.parent for file in top.rglob("run.json"))
    require(paths, f"resume={top} holds no run. Give the folder of a run or a sweep.")
    if paths != [top]:
        terminal.say(f"{len(paths)} runs have begun in {top}. Jobs that never began need the sweep's own command.")
    defaults = {key: value for key, value in compose().items() if key in RUNTIME_KEYS}  # an old run may lack some
    configs = []
    for path in paths:
        stored = RunFolder(path).read("config.yaml")
        check_targets(stored, typed.get("allow", ()), str(path / "config.yaml"))
        stored["data"] = moved_data(stored["data"], typed.get("data", {}))
        configs.append(with_runtime_keys(defaults | stored, typed | {"output_dir": str(path)}))
    return configs


def _typed(arguments: list[str]) -> Config:
    """As a nested config."""
    typed = OmegaConf.create()
    for argument in arguments:
        require(is_override(argument) or argument in ("-m", "--multirun"), f"{argument} does not go with resume=.")
    try:
        overrides = OverridesParser.create().parse_overrides(quote_paths(filter(is_override, arguments), folders=True))
    except HydraException as error:
        raise UserError(f"An override cannot be read: {first_line(error)}. Write key=value.") from error
    for override in overrides:
        key = override.key_or_group
        require(not override.is_sweep_override(), f"{key} takes one value with resume=.")
        require(
            key in CHANGEABLE and is_runtime(key, override.value()),
            f"resume= keeps the run's own {key}. It takes device, processes, workers, a moved data.root and the like.",
        )
        OmegaConf.update(typed, key, override.value())
    plain: Any = OmegaConf.to_container(typed, resolve=True)
    return plain
