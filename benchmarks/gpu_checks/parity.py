"""One model's training step and detections on a device, in each precision, against the CPU's in float32."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from detectors.cli.config import compose
from detectors.data.batch import PADDING, Batch
from detectors.heads.postprocess import TestConfig
from detectors.model import Detector, build_detector
from detectors.tools.bench.timing import random_batch
from detectors.training import devices
from detectors.training.recipe import Recipe
from detectors.training.step import Step
from gpu_checks.runner import check

CLASSES = 3
LR = 0.1  # large, so that the update stands far above the weights' rounding
MOST_SKIPPED_STEPS = 20  # float16's loss scale starts at 2^16, and halves at each step that overflows


class Outcome(NamedTuple):
    """All on the CPU."""

    loss: float
    update: Tensor  # [weights] what one step added to them
    detections: list[Tensor]  # for each image [D, 6]: box, score and label, from before the step
    syncs: list[str] | None  # where a step waits for the device; None on a CPU


def compare_with_cpu(overrides: list[str], device_name: str) -> dict[str, Any]:
    device = devices.pick_device(device_name)
    torch.backends.cudnn.benchmark = False  # tuning would take longer than these few steps
    config = compose([*overrides, "recipe=demo", "recipe.optimizer=sgd", "recipe.weight_decay=0"])
    recipe = Recipe.from_config(config["recipe"])
    model = build_detector(config["backbone"], config["neck"], config["head"], CLASSES)
    batch = random_batch(images=2, height=96, width=128, objects=5, classes=CLASSES)
    batch.sizes[1] -= 8  # so that one image has padding

    torch.backends.cudnn.allow_tf32 = False  # it has only float16's ten bits
    expected = run_once(model, batch, replace(recipe, precision="float32"), torch.device("cpu"))
    checks: dict[str, Any] = {}
    syncs = {}
    for precision in ("float32", "bfloat16", "float16"):
        actual = run_once(model, batch, replace(recipe, precision=precision), device)
        own = compare(actual, expected, exact=precision == "float32")
        syncs[precision] = actual.syncs
        if actual.syncs is not None:
            most = None if "roi" in config["head"] else 1  # two stages wait for the NMS between them
            own["host syncs, with the planted one"] = check(len(actual.syncs), at_least=1, at_most=most)
        checks |= {f"{precision} {name}": each for name, each in own.items()}
    return {"checks": checks, "host_syncs": syncs}


def compare(actual: Outcome, expected: Outcome, exact: bool) -> dict[str, Any]:
    """Half precision reorders an untrained model's nearly equal scores, so there it is only asked for detections."""
    loss_error = abs(actual.loss / expected.loss - 1)
    update_error = float((actual.update - expected.update).norm() / expected.update.norm())
    checks = {
        "loss error": check(loss_error, at_most=1e-3 if exact else 0.1),
        "update error": check(update_error, at_most=0.02 if exact else 0.35),
        "finite detections": check(int(torch.cat(actual.detections).isfinite().all(1).sum()), at_least=1),
    }
    if exact:
        pairs = zip(expected.detections, actual.detections, strict=True)
        found = torch.cat([_is_among(*pair) for pair in pairs])
        checks["share of equal detections"] = check(float(found.float().mean()), at_least=0.95)
    return checks


def run_once(model: Detector, batch: Batch, recipe: Recipe, device: torch.device) -> Outcome:
    model = copy.deepcopy(model).to(device)
    batch = batch.to(device)
    step = Step(model, recipe)
    with torch.no_grad(), devices.autocast(device, step.precision):
        found = model.eval().head.detect(model(batch.images), batch, TestConfig(score_floor=0))
    rows = torch.cat([found.boxes, found.scores[..., None], found.labels[..., None]], dim=2).cpu()
    detections = [image[image[:, 5] != PADDING] for image in rows]

    before = _weights(model)
    for _ in range(MOST_SKIPPED_STEPS):
        loss = float(step(batch, LR)["loss/total"])
        update = _weights(model) - before
        if update.any():
            break
    syncs = host_syncs(lambda: step(batch, LR)) if device.type == "cuda" else None
    return Outcome(loss, update, detections, syncs)


def host_syncs(call: Callable[[], object]) -> list[str]:
    """The lines at which `call` waits for CUDA, and a planted one, which shows that waits are seen."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            call()
            torch.zeros((), device="cuda").item()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert caught is not None
    waits = [warning for warning in caught if "called a synchronizing" in str(warning.message)]
    return [f"{Path(wait.filename).name}:{wait.lineno}" for wait in waits]


def _weights(model: Detector) -> Tensor:
    return torch.cat([parameter.detach().flatten() for parameter in model.parameters()]).cpu()


def _is_among(wanted: Tensor, found: Tensor) -> Tensor:
    """Detections [D, 6] and [E, 6] -> [D], in any order: boxes within 0.05 pixels, and scores within 0.0001."""
    tolerance = torch.tensor([0.05, 0.05, 0.05, 0.05, 1e-4, 0])
    return ((wanted[:, None] - found).abs() <= tolerance).all(2).any(1)
