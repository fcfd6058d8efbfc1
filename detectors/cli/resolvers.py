"""The functions that configs call, as in `${pixel_scale:1333}`. Those that begin with `fit_` read the labels."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from detectors.building import build
from detectors.errors import UserError, require

_profiles: list[dict[str, Any]] = []  # by data config, for as long as one command is composing


@contextmanager
def reading_each_set_once() -> Iterator[None]:
    _profiles.append(_profiles[-1] if _profiles else {})
    try:
        yield
    finally:
        _profiles.pop()


def profile(config: DictConfig) -> Any:
    """The DataProfile of the whole training set, whatever `data.limit` is. None if the set cannot be read, which the
    command then reports when it comes to read it."""
    from detectors.data import read_coco_labels  # here, since a config without a `fit_` needs none of them
    from detectors.training.data_settings import DataProfile

    data = cast(dict[str, Any], OmegaConf.to_container(config.data, resolve=True))
    data |= {"limit": None} if "limit" in data else {}
    annotations = config.get("annotations")
    known = _profiles[-1] if _profiles else {}
    key = json.dumps([data, annotations], default=str)
    if key not in known:
        try:
            dataset = read_coco_labels(annotations) if annotations else build(data, "data", split="train")
            known[key] = DataProfile.of(dataset) if len(dataset) else None
        except (UserError, OSError):
            known[key] = None
    return known[key]


def auto_recipe(config: DictConfig) -> str:
    """What `recipe=auto` stands for."""
    from detectors.training.data_settings import SMALL_SET

    found = None if config.get("annotations") else profile(config)
    if found and found.images < SMALL_SET:
        return "frozen"
    return "1x" if str(config.data.get("_target_")).endswith(".read_coco") else "quick"


def _pixel_scale(paper_size: float, spacing: float = 1, *, _root_: DictConfig) -> float:
    """The one rule for settings in pixels: they follow the image's size, but since strides do not, only so far down.
    Priors that must be `spacing` times as wide, in strides, to find their objects stop that much sooner."""
    size = _count(_root_, "recipe.image_size")
    floor = _root_.recipe.for_heads.least_pixel_scale
    require(type(floor) in (int, float), f"recipe.for_heads.least_pixel_scale={floor} must be a number.")
    return round(float(max(size / paper_size, min(1, floor * spacing))), 4)


def _fit_image_size(least: int, most: int, *, _root_: DictConfig) -> int:
    found = profile(_root_)
    return found.image_size(least, most) if found else least


def _fit_epochs(least: int, least_steps: int, *, _root_: DictConfig) -> int:
    found = _limited(_root_)
    return found.epochs(least, least_steps, _count(_root_, "recipe.batch_size")) if found else least


def _fit_views(most: int, *, _root_: DictConfig) -> int:
    found = _limited(_root_)
    return found.views(most, _count(_root_, "recipe.image_size")) if found else most


def _fit_weights(*, _root_: DictConfig) -> str:
    found = profile(_root_)
    return "imagenet" if found and found.has_coco_classes else "coco"


def _share_of_epochs(share: float, *, _root_: DictConfig) -> int:
    return math.ceil(share * _count(_root_, "recipe.epochs"))


def _limited(config: DictConfig) -> Any:
    found = profile(config)
    if found and config.data.get("limit") is not None:
        return replace(found, images=min(found.images, _count(config, "data.limit")))
    return found


def _count(config: DictConfig, key: str) -> int:
    value = OmegaConf.select(config, key)
    require(type(value) is int and value > 0, f"{key}={value} must be a positive whole number.")
    return value


def register() -> None:
    for resolver in (_pixel_scale, _fit_image_size, _fit_epochs, _fit_views, _fit_weights, _share_of_epochs):
        OmegaConf.register_new_resolver(resolver.__name__.lstrip("_"), resolver, replace=True)
    OmegaConf.register_new_resolver("min", lambda a, b: min(a, b), replace=True)
    OmegaConf.register_new_resolver("if", lambda test, yes, no: yes if test else no, replace=True)
