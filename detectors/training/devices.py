"""What `auto` means for the device, the precision, compiling and the loader's workers."""

import os
import shutil

import torch
from torch.utils._triton import has_triton

from detectors.errors import choose, require

# From a trial of FCOS with ResNet-50 on an H100. They only decide whether to compile.
COMPILE_SECONDS_PER_CANVAS = 90
SHARE_SAVED_BY_COMPILING = 0.44
EAGER_PIXELS_PER_SECOND = 140e6
EAGER_SECONDS_PER_STEP_AT_LEAST = 0.045  # kernel launches


def pick_device(name: str, gpu: int = 0) -> torch.device:
    """`gpu` is this process's own, unless `name` has an index."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(name).partition(":")
    choose("device", kind if index.isdigit() else name, dict.fromkeys(["auto", "cpu", "cuda"]))
    found = torch.cuda.device_count()
    require(kind == "cpu" or int(index or 0) < found, f"device={name}, but PyTorch sees {found} GPUs. Use device=auto.")
    if kind == "cpu":
        return torch.device("cpu")
    device = torch.device("cuda", int(index) if index else gpu % found)
    torch.cuda.set_device(device)
    torch.backends.cudnn.benchmark = True  # there are only three canvases to tune for
    return device


def pick_precision(name: str, device: torch.device) -> torch.dtype:
    if device.type != "cuda":
        best = torch.float32
    else:
        best = torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    choices = {"auto": best, "float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
    return choose("recipe.precision", name, choices)


def autocast(device: torch.device, precision: torch.dtype) -> torch.autocast:
    """Lowers convolutions and matrix products only, so geometry and losses stay float32."""
    return torch.autocast("cuda" if device.type == "cuda" else "cpu", precision, enabled=precision != torch.float32)


def pick_compile(setting: bool | str, device: torch.device, steps: int, pixels_per_step: float, canvases: int) -> bool:
    """`auto` compiles on CUDA when the run should save more time than compiling takes."""
    eager_seconds = steps * max(EAGER_SECONDS_PER_STEP_AT_LEAST, pixels_per_step / EAGER_PIXELS_PER_SECOND)
    repays = SHARE_SAVED_BY_COMPILING * eager_seconds > COMPILE_SECONDS_PER_CANVAS * canvases
    choices: dict[bool | str, bool] = {
        "auto": device.type == "cuda" and repays and can_compile(),
        True: True,
        False: False,
    }
    return choose("compile", setting, choices)


def can_compile() -> bool:
    """Triton needs a recent enough card, and a C compiler for its launchers."""
    return has_triton() and any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang")))


def pick_workers(setting: int | str, device: torch.device) -> int:
    """On a CPU, workers would only take cores from the convolutions."""
    if setting == "auto":
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return min(12, cores // torch.cuda.device_count()) if device.type == "cuda" else 0
    require(isinstance(setting, int) and setting >= 0, f"workers={setting} must be auto, or 0 or more.")
    return int(setting)


def describe(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else f"CPU, {torch.get_num_threads()} threads"


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
