"""The cases that run Anchorlab's own commands."""

import gc
import io
import json
import os
import runpy
import subprocess
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from detectors.runs.checkpoints import LAST, Checkpoint
from detectors.tools.bench.contenders import random_resnet
from gpu_checks import ROOT, bundle
from gpu_checks.runner import check
from gpu_checks.stages import Setup

RESUMED_STEPS = 20
RESUMED_RUN = [
    "head=fcos",
    "data=shapes",
    "data.limit=8",
    "recipe.image_size=64",
    "recipe.batch_size=2",
    "recipe.epochs=100",
    "recipe.validate_every=100",
    f"recipe.max_steps={RESUMED_STEPS}",
    "recipe.checkpoint_every=5",
    "workers=0",
]


def bench(overrides: list[str]) -> dict[str, Any]:
    return json.loads(_run_script("detectors/__main__.py", "bench", *overrides, "--json"))


def resume(overrides: list[str], folder: str) -> dict[str, Any]:
    """A run that SIGTERM stops and the same command resumes, against one that was never stopped."""
    whole = Path(folder, "whole")
    parted = Path(folder, "parted")
    command = [*RESUMED_RUN, *overrides, f"output_dir={parted}"]
    # Without TF32 in either process, since each may choose other kernels and AdamW magnifies their rounding.
    torch.backends.cudnn.allow_tf32 = False
    environment = os.environ | {"NVIDIA_TF32_OVERRIDE": "0"}
    with subprocess.Popen([sys.executable, ROOT / "train.py", *command], env=environment) as process:
        while process.poll() is None and not (parted / LAST).exists():
            time.sleep(0.005)
        process.terminate()
    at_stop = _weights(parted)
    _run_script("train.py", *command)
    _run_script("train.py", *RESUMED_RUN, *overrides, f"output_dir={whole}")

    # A GPU adds in no fixed order, so the two ends differ. The yardstick is how far the weights moved after the stop.
    error = (_weights(parted) - _weights(whole)).norm() / (at_stop - _weights(whole)).norm()
    resumed_from = _read(parted / "metrics.json")["resumed_from"]
    checks = {
        "resumed from": check(resumed_from, at_least=1, at_most=RESUMED_STEPS - 1),
        "weight error": check(float(error), at_most=0.1),
    }
    return {"checks": checks}


def train(overrides: list[str], setup: Setup, least_ap: float) -> dict[str, Any]:
    folder = Path(mkdtemp(dir=setup.scratch))
    _run_script("train.py", *_inputs(setup), *overrides, f"output_dir={folder}")
    metrics = {name: value for name, value in _read(folder / "metrics.json").items() if name != "details"}
    return {
        "checks": {"AP": check(metrics["AP"], at_least=least_ap)},
        "metrics": metrics,
        "costs": _read(folder / "costs.json"),
        "history": _read(folder / "history.json"),
    }


def train_torchvision(overrides: list[str], setup: Setup, least_ap: float) -> dict[str, Any]:
    metrics = json.loads(_run_script("benchmarks/torchvision_ap.py", *_inputs(setup), *overrides))
    return {"checks": {"AP": check(metrics["AP"], at_least=least_ap)}, "metrics": metrics}


def release_memory() -> None:
    """So that a case neither lacks nor counts what the one before it held."""
    torch.compiler.reset()
    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()


def _inputs(setup: Setup) -> list[str]:
    """The bundle's data and weights. A rehearsal without a bundle takes generated data and random weights."""
    if setup.bundle:
        root = bundle.unpack_data(setup.bundle, setup.scratch)
        return ["data=coco", f"data.root={root}", f"backbone.weights={setup.bundle / bundle.WEIGHTS}"]
    if not setup.rehearse:
        sys.exit("This stage needs the bundle's data and weights. Write it with --pack DATA.")
    weights = setup.scratch / "resnet18.pth"
    torch.save(random_resnet(18).state_dict(), weights)
    return ["data=shapes", f"backbone.weights={weights}"]


def _run_script(script: str, *arguments: str) -> str:
    """In this process, which has already imported PyTorch. Returns its standard output."""
    release_memory()
    print(script, *arguments, file=sys.stderr)
    with patch.object(sys, "argv", [script, *arguments]), redirect_stdout(io.StringIO()) as output:
        runpy.run_path(str(ROOT / script), run_name="__main__")
    return output.getvalue()


def _weights(run: Path) -> Tensor:
    return torch.cat([weight.flatten().float() for weight in Checkpoint.load(run).weights.values()])


def _read(file: Path) -> dict[str, Any]:
    return json.loads(file.read_text(encoding="utf-8"))
