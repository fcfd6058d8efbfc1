"""One run, from its resolved config to its finished folder."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from detectors.building import bind, build
from detectors.data import Dataset
from detectors.data.clustering import fit_anchors, object_shapes
from detectors.data.loader import Batches
from detectors.errors import require
from detectors.evaluation import write_results
from detectors.files import write_json
from detectors.model import build_detector
from detectors.training import devices
from detectors.training.checkpoints import LAST, Checkpoint
from detectors.training.loop import fit
from detectors.training.monitor import Monitor
from detectors.training.recipe import Recipe
from detectors.training.run_folder import RunFolder, code_hash, flatten
from detectors.training.step import Step
from detectors.training.validation import Validator


def train(config: dict[str, Any], monitors: Sequence[Monitor] = ()) -> dict[str, Any]:
    """Train, resume or skip the run in `config["output_dir"]`. Returns its metrics."""

    def say(text: str) -> None:
        for monitor in monitors:
            monitor.say(text)

    recipe, seed = Recipe.from_config(config["recipe"]), config["seed"]
    require(type(seed) is int and 0 <= seed < 2**31, f"seed={seed} must be a whole number from 0 to 2**31 - 1.")
    require(config["processes"] == 1, f"processes={config['processes']}: only one process is supported.")
    device, folder = devices.pick_device(config["device"]), RunFolder(Path(config["output_dir"]))
    train_set, val_set = read_splits(config["data"])
    fingerprint = f"{train_set.fingerprint()}-{val_set.fingerprint()}"
    config = with_fitted_anchors(config, train_set, folder)
    folder.check(config, fingerprint)
    if folder.finished:
        other_code = "" if folder.read("run.json")["code"] == code_hash() else " It was made by other code than this."
        say(f"Skipping {folder.path}, which is finished.{other_code}")
        return folder.read("metrics.json")

    workers, classes = devices.pick_workers(config["workers"], device), list(train_set.classes)
    batches = Batches(train_set, recipe.resize, recipe.batch_size, recipe.augment, seed)
    validator = Validator.from_config(val_set, config, workers)
    plans = batches.in_order()
    total, canvases = recipe.total_steps(len(plans)), recipe.resize.canvases[[plan.canvas for plan in plans]]
    checkpoint = Checkpoint.load(folder.path) if (folder.path / LAST).exists() else None
    backbone = config["backbone"] | ({"weights": None} if checkpoint else {})
    model = build_detector(backbone, config["neck"], config["head"], len(classes), seed).to(device)
    start = checkpoint.step if checkpoint else 0
    pixels, shapes = recipe.batch_size * canvases.prod(1).mean(), len(np.unique(canvases, axis=0))
    compiled = devices.pick_compile(config["compile"], device, total - start, pixels, shapes)
    step = Step(model, recipe, compiled)
    if checkpoint:
        model.load_state_dict(checkpoint.weights)
        step.load_state_dict(checkpoint.training)
    else:
        folder.start(config, fingerprint, devices.describe(device))

    say(f"{len(train_set):,} training and {len(val_set):,} validation images, {len(classes)} classes.")
    for problem in dict.fromkeys([*train_set.problems, *val_set.problems, *box_problems(train_set)]):
        say(f"Note: {problem}")
    how = f"{devices.describe(device)}, {str(step.precision).removeprefix('torch.')}{', compiled' * compiled}"
    say(f"{total:,} steps of {recipe.batch_size} images on {how}.{f' Resuming after step {start:,}.' * (start > 0)}")

    with ExitStack() as stack:
        for monitor in monitors:
            stack.callback(monitor.close)
            monitor.start(config, start, total)
        validation = None
        for progress in fit(step, batches, recipe, start, workers):
            for monitor in monitors:
                monitor.trained(progress)
            if progress.save:
                finite = all(weight.isfinite().all() for weight in model.parameters())
                require(finite, f"Training diverged: weights are not finite at step {progress.step}. Lower recipe.lr.")
                Checkpoint(config, classes, progress.step, model.state_dict(), step.state_dict()).save(
                    folder.path / LAST
                )
            if progress.validate:
                validation = validator(model, with_losses=True)
                for monitor in monitors:
                    monitor.validated(progress.step, validation)
        validation = validation or validator(model)
    metrics = validation.metrics | {"processes": 1, "resumed_from": start}
    write_results(folder.path / "detections.json", validation.detections, val_set)
    write_json(folder.path / "metrics.json", metrics)
    return metrics


def read_splits(data: Mapping[str, Any]) -> tuple[Dataset, Dataset]:
    """The training and validation sets, with one list of classes."""
    train_set, val_set = (build(data, "data", split=split) for split in ("train", "val"))
    require(len(train_set) and len(val_set), "The training and validation splits each need an image. Check data.")
    val_set = val_set.with_classes(train_set.classes)
    require(val_set.classes, "The labels name no class. Check data.root.")
    return train_set.with_classes(val_set.classes), val_set


def with_fitted_anchors(config: dict[str, Any], dataset: Dataset, folder: RunFolder | None = None) -> dict[str, Any]:
    """Fills in the sizes of `head/prior=kmeans`, so that they are stored with the run. A started run keeps its own."""
    prior = config["head"].get("prior", {})
    if "k" not in prior or prior["sizes"] is not None:
        return config
    sizes = flatten(folder.read("config.yaml")).get("head.prior.sizes") if folder and folder.started else None
    if sizes is None:
        shapes = object_shapes(dataset, Recipe.from_config(config["recipe"]).resize)
        sizes = bind(fit_anchors, {"k": prior["k"], "seed": prior["seed"]}, "head.prior")(shapes).round(2).tolist()
    return config | {"head": config["head"] | {"prior": prior | {"sizes": sizes}}}


def box_problems(dataset: Dataset) -> list[str]:
    """What the loader will do to boxes that are not wholly on their image."""
    corners = dataset.clipped_corners()
    sides = corners[:, 2:] - corners[:, :2]
    empty = (sides <= 0).any(1)
    past_edge = (dataset.boxes[:, 2:] - sides > 0.01).any(1) & ~empty
    fates = {
        "have no area on their image and are left out": empty,
        "pass their image's edge and are clipped": past_edge,
    }
    return [f"{mask.sum():,} training boxes {fate}." for fate, mask in fates.items() if mask.any()]
