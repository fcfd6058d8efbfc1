"""Builds objects from plain dictionaries that name them with `_target_`, as Hydra's configs do.

Hydra's own `instantiate` evaluates interpolations and calls whatever is named. A config stored in a checkpoint must do
neither, and a mistyped setting deserves a message that names it.
"""

import importlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin

from detectors.errors import UserError, first_line, require

Spec = Mapping[str, Any]
PUBLIC_PACKAGES = ("detectors.backbones", "detectors.necks", "detectors.heads", "detectors.data")


def build(spec: Spec, key: str, **given: Any) -> Any:
    """Call the `_target_` with the other entries, themselves built first, or only bind them if `_partial_` is set.

    Args:
        key: where `spec` stands in the config, for messages.
    """
    settings = {name: value for name, value in spec.items() if name not in ("_target_", "_partial_")}
    target = locate(spec["_target_"], key)
    arguments = {name: build(value, f"{key}.{name}") if _is_spec(value) else value for name, value in settings.items()}
    bound = bind(target, arguments, key)
    return partial(bound, **given) if spec.get("_partial_") else bound(**given)


def bind(target: Callable, settings: Spec, key: str) -> Callable:
    """`target` with these keyword arguments, once their names and plain types are checked against its signature."""
    parameters = inspect.signature(target).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    for name, value in settings.items():
        if name in parameters:
            kind = parameters[name].annotation
            described = kind.__name__ if type(kind) is type else str(kind).replace("collections.abc.", "")
            require(_fits(value, kind), f"{key}.{name}={value} has the wrong type: it takes {described}.")
        else:
            require(
                takes_any, f"{key}.{name} is not a setting of {target.__name__}, which has {', '.join(parameters)}."
            )
    return partial(target, **settings)


def foreign_targets(config: Any) -> Iterator[str]:
    """Every `_target_` in `config` that is not one of the package's public names."""
    if _is_spec(config):
        package, _, name = str(config["_target_"]).rpartition(".")
        if package not in PUBLIC_PACKAGES or name not in importlib.import_module(package).__all__:
            yield str(config["_target_"])
    if isinstance(config, Mapping | list):
        for value in config.values() if isinstance(config, Mapping) else config:
            yield from foreign_targets(value)


def check_targets(config: Spec, allow: Sequence[str], holder: str) -> None:
    """A `_target_` can call anything, so a stored one must be public, or in a module that the user allows."""
    for target in foreign_targets(config):
        module = target.rpartition(".")[0]
        require(
            module in ([allow] if isinstance(allow, str) else allow),
            f"{holder} would run {target}, which is not Anchorlab's. If you trust it, add allow=[{module}].",
        )


def _is_spec(value: Any) -> bool:
    return isinstance(value, Mapping) and "_target_" in value


def locate(target: str, key: str) -> Callable:
    module, _, name = target.rpartition(".")
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"{key}._target_={target} cannot be imported: {first_line(error)}") from error


def _fits(value: Any, kind: Any) -> bool:
    """Whether a YAML value suits an annotation. Annotations other than plain types and their lists accept anything."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (UnionType, Union):
        return any(_fits(value, option) for option in arguments)
    if origin in (Sequence, list, tuple):
        right_length = (
            origin is not tuple or ... in arguments or (isinstance(value, Sequence) and len(value) == len(arguments))
        )
        return isinstance(value, list | tuple) and right_length and all(_fits(item, arguments[0]) for item in value)
    if kind is Path:
        return isinstance(value, str | Path)
    if kind is float:
        return type(value) in (int, float)
    return type(value) is kind if kind in (bool, int, str, type(None)) else True
