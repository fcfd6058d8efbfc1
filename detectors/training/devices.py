"""What `auto` means for the device, the precision, compiling and the loader's workers."""

import logging
import os
import shutil
import subprocess
import sysconfig
import time
from functools import cache
from pathlib import Path

import torch
from torch.utils._triton import has_triton

from detectors import machine
from detectors.errors import choose, first_line, require

# From a trial of FCOS with ResNet-50 on an H100. They only decide whether to compile.
COMPILE_SECONDS_PER_CANVAS = 90
SHARE_SAVED_BY_COMPILING = 0.44
EAGER_PIXELS_PER_SECOND = 140e6
EAGER_SECONDS_PER_STEP_AT_LEAST = 0.045  # kernel launches

MOST_WORKERS = 256
PRECISIONS = {"auto": None, "float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
TORCH_BUILDS = "Install a build that suits it, from pytorch.org."

log = logging.getLogger("anchorlab")


def pick_device(name: str, gpu: int = 0) -> torch.device:
    """`gpu` is this process's own, unless `name` has an index."""
    kind, _, index = str(name).partition(":")
    choose("device", kind if index.isdigit() else name, dict.fromkeys(["auto", "cpu", "cuda"]))
    if kind == "cpu":
        return torch.device("cpu")
    found = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if int(index or 0) < found:
        device = torch.device("cuda", int(index) if index else gpu % found)
        obstacle = _kernel_obstacle(device)
        if obstacle is None:
            torch.cuda.set_device(device)
            torch.backends.cudnn.benchmark = True  # there are only three canvases to tune for
            return device
    else:
        obstacle = None if found else _driver_obstacle()
    require(name == "auto", obstacle or f"device={name}, but PyTorch sees {found} GPUs. Use device=auto.")
    if obstacle:
        log.warning(f"Note: running on the CPU, which is far slower. {obstacle}")
    return torch.device("cpu")


def _kernel_obstacle(device: torch.device) -> str | None:
    """PyTorch lists a card that is older than any it has kernels for."""
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        return f"torch {torch.__version__} cannot run on this GPU ({first_line(error)}). {TORCH_BUILDS}"
    return None


def _driver_obstacle() -> str | None:
    """Why PyTorch sees no GPU on a machine that has one."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        listed = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True).stdout
    except (OSError, subprocess.SubprocessError):  # the tool is often installed where there is no card
        return None
    if not listed.strip():
        return None
    card, _, driver = listed.splitlines()[0].rpartition(", ")
    if torch.version.cuda is None:
        cause = "was built without CUDA"
    else:
        cause = f"was built for CUDA {torch.version.cuda}, and cannot use it with driver {driver}"
    return f"This machine has a GPU ({card}), but torch {torch.__version__} {cause}. {TORCH_BUILDS}"


def pick_precision(name: str, device: torch.device, bfloat16_on_cpu: bool = False) -> torch.dtype:
    """`auto` is the narrowest type that the device computes natively."""
    if chosen := choose("recipe.precision", name, PRECISIONS):
        return chosen
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if bfloat16_on_cpu and cpu_has_bfloat16() else torch.float32


@cache
def cpu_has_bfloat16() -> bool:
    """Elsewhere it is emulated, and slower than float32."""
    return torch.cpu._is_avx512_bf16_supported()


def autocast(device: torch.device, precision: torch.dtype) -> torch.autocast:
    """Lowers convolutions and matrix products only, so geometry and losses stay float32."""
    return torch.autocast("cuda" if device.type == "cuda" else "cpu", precision, enabled=precision != torch.float32)


def pick_compile(setting: bool | str, device: torch.device, steps: int, pixels_per_step: float, canvases: int) -> bool:
    """`auto` compiles on CUDA when the run should save more time than compiling takes."""
    eager_seconds = steps * max(EAGER_SECONDS_PER_STEP_AT_LEAST, pixels_per_step / EAGER_PIXELS_PER_SECOND)
    repays = SHARE_SAVED_BY_COMPILING * eager_seconds > COMPILE_SECONDS_PER_CANVAS * canvases
    choices: dict[bool | str, bool] = {"auto": device.type == "cuda" and repays, True: True, False: False}
    if not choose("compile", setting, choices):
        return False
    if obstacle := compile_obstacle(device):
        log.warning(f"Note: running eagerly, which is slower, since torch.compile needs {obstacle}.")
    return obstacle is None


def compile_obstacle(device: torch.device) -> str | None:
    """What torch.compile lacks here. It builds Triton's launchers from C, and a CPU's kernels from C++."""
    if device.type == "cuda":
        compilers = [os.environ.get("CC", "gcc"), "clang"]
    else:
        compilers = [os.environ.get("CXX", "g++"), "clang++", "cl"]
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        return "Python.h: install Python's headers (python3-dev or python3-devel)"
    if not any(map(shutil.which, compilers)):
        return f"a compiler: install {compilers[0]}"
    if device.type == "cuda" and not has_triton():
        return "Triton, which is missing or does not support this GPU"
    return None


def pick_workers(setting: int | str, device: torch.device) -> int:
    """On a CPU, workers would only take cores from the convolutions."""
    if setting == "auto":
        return min(12, machine.cpu_count() // torch.cuda.device_count()) if device.type == "cuda" else 0
    in_range = type(setting) is int and 0 <= setting <= MOST_WORKERS
    require(in_range, f"workers={setting} must be auto, or from 0 to {MOST_WORKERS}.")
    return int(setting)


def describe(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else f"CPU, {torch.get_num_threads()} threads"


def clock(device: torch.device) -> float:
    """Seconds. A single-threaded job may share its core with another, whose time is not its own."""
    return time.process_time() if device.type == "cpu" and torch.get_num_threads() == 1 else time.perf_counter()


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
