"""Hydra in, plain dictionaries out. Hydra's errors become a line that names the key."""

import difflib
import io
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import Any, cast

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

import detectors
from detectors.cli import inheriting, resolvers
from detectors.cli.overrides import config_dir, is_override, key_of, quote_paths
from detectors.errors import UserError, first_line

Config = dict[str, Any]
_PACKAGE = Path(detectors.__file__).resolve().parent
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


resolvers.register()


def is_sweep(arguments: Sequence[str]) -> bool:
    return "-m" in arguments or "--multirun" in arguments or "hydra.mode=MULTIRUN" in arguments


def given_keys(settings: Config) -> Config:
    """Those that are not left null."""
    return {key: value for key, value in settings.items() if value is not None}


def launch(name: str, task: Callable[[Config], None], arguments: Sequence[str]) -> None:
    """Run `task` on each config once Hydra has returned, so that Hydra adds nothing to its errors."""
    configs: list[Config] = []
    run_hydra(name, configs.append, arguments)
    for config in configs:
        task(config)


def run_hydra(name: str, task: Callable[[Config], None], arguments: Sequence[str]) -> None:
    """Give `task` each job's config, under Hydra's own command line: -m, --help, --cfg, --config-dir and launchers."""

    def job(config: DictConfig) -> None:
        with _plain_errors(), resolvers.reading_each_set_once():  # a launcher may call it in another process
            resolved = _resolve(config, HydraConfig.get())
        task(resolved)

    if {"--cfg", "-c"} & set(arguments) and not is_sweep(arguments):  # Hydra prints without calling `job`
        found: list[Config] = []
        with suppress(UserError), redirect_stderr(io.StringIO()):  # a config with gaps can still be printed
            run_hydra(name, found.append, [*config_dir(arguments), *filter(is_override, arguments)])
        if found and "head" in found[0] and "recipe" in found[0]["choices"]:
            arguments = _with_recipe(arguments, found[0]["choices"]["recipe"])

    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises its errors, in place of printing them its own way
    sys.argv[1:] = _flags_first(quote_paths(arguments, is_sweep(arguments)))
    with _plain_errors(), resolvers.reading_each_set_once():
        hydra.main(str(CONFIGS), name, version_base="1.3")(job)()


def compose(overrides: Sequence[str] = (), name: str = "train") -> Config:
    """The config that these command-line overrides give. It may be called inside a job, or with no Hydra running."""
    with _plain_errors(), _hydra_running(), resolvers.reading_each_set_once():
        config = hydra.compose(name, quote_paths(overrides), return_hydra_config=True)
        return _resolve(_without(config, "hydra"), config.hydra)


@contextmanager
def _hydra_running() -> Iterator[None]:
    if GlobalHydra.instance().is_initialized():
        yield
    else:
        with hydra.initialize_config_dir(str(CONFIGS), version_base="1.3"):
            yield


def _resolve(config: DictConfig, hydra_config: Any) -> Config:
    choices = dict(hydra_config.runtime.choices)
    if "head" not in config:  # a data set's config brings a recipe, even to a command that builds no model
        config = _without(config, "recipe", "backbone", "neck")
    elif defaults := _chosen_defaults(config, choices, hydra_config):
        return compose(defaults, hydra_config.job.config_name)
    elif choices.get("recipe") == "auto":
        choices["recipe"] = "frozen"  # which it has been composed as
    plain = cast(Config, OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
    if not plain.get("study") and not plain.get("variant"):  # so that a run outside a study has no trace of one
        plain.pop("variant", None)
        choices = {group: choice for group, choice in choices.items() if group != "study"}
    order = sorted(choices, key=lambda group: ("/" in group, group))
    return plain | {"choices": {group: choices[group] for group in order if not group.startswith("hydra/")}}


def _chosen_defaults(config: DictConfig, choices: dict[str, Any], hydra_config: Any) -> list[str] | None:
    """The overrides to compose again with, where the data or `init_from` calls for other defaults."""
    overrides = cast(list[str], OmegaConf.to_container(hydra_config.overrides.task))
    recipe = choices.get("recipe")
    if recipe == "auto" and (recipe := resolvers.auto_recipe(config)) != "frozen":
        return _with_recipe(overrides, recipe)
    if config.get("init_from") and recipe in inheriting.RECIPES:
        inherited = inheriting.inherited_overrides(str(config.init_from), set(map(key_of, overrides)))
        return [*overrides, *inherited] if inherited else None
    return None


def _without(config: DictConfig, *keys: str) -> DictConfig:
    return OmegaConf.masked_copy(config, [str(key) for key in config if key not in keys])


def _with_recipe(arguments: Sequence[str], recipe: str) -> list[str]:
    return [*(each for each in arguments if key_of(each) != "recipe"), f"recipe={recipe}"]


def _flags_first(arguments: list[str]) -> list[str]:
    """Hydra's parser rejects overrides that stand on both sides of a flag."""
    overrides = [argument for argument in arguments if is_override(argument)]
    return [argument for argument in arguments if argument not in overrides] + overrides


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise UserError(_explain(error)) from error


def _explain(error: Exception) -> str:
    text = first_line(error)
    if isinstance(error, MissingConfigException) and error.options:
        group, _, choice = str(error.missing_cfg_file).rpartition("/")
        return f"{group}={choice} is unknown. Choose from {', '.join(n for n in error.options if n[0] != '_')}."
    if isinstance(error, OverrideParseException):
        return (
            f"`{error.override}` cannot be read. Write key=value, with quotes around a value that has odd characters."
        )
    if isinstance(error, yaml.YAMLError):
        return " ".join(str(error).split())
    if found := re.match(r"Could not override '(.+?)'", text):
        holder = getattr(error.__cause__, "parent_node", None)
        names = [str(name) for name in holder or () if not str(name).startswith(("_", "hydra"))]
        close = difflib.get_close_matches(found[1].rpartition(".")[2], names, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"Beside it are {', '.join(names)}." if names else ""
        return f"{found[1]} is not a key of this config. {hint or '--help lists the keys.'}"
    if found := re.match(r"Ambiguous value for argument '(.+)'", text):
        return f"{found[1]} lists several values. Add -m to sweep over them, or write a list in [brackets]."
    return text.rpartition("UserError raised while resolving interpolation: ")[2]
