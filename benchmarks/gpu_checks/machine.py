"""What a stage ran on."""

import os
import platform
import shutil
import subprocess
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import torch

from detectors.runs.provenance import code_hash
from detectors.training import devices

LIBRARIES = ("torch", "torchvision", "numpy", "pillow", "hydra-core", "tensorboard")


def describe(device_name: str) -> dict[str, Any]:
    device = devices.pick_device(device_name)
    description: dict[str, Any] = {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "code": code_hash(),
        "device": devices.describe(device),
        "cores": os.cpu_count(),
        "versions": {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES},
    }
    if device.type == "cuda":
        description["cuda"] = torch.version.cuda
        description["cudnn"] = torch.backends.cudnn.version()
        description["shared_memory_bytes"] = shutil.disk_usage("/dev/shm").total
        query = "nvidia-smi --query-gpu=driver_version,memory.total,memory.used,power.limit --format=csv"
        description["nvidia-smi"] = subprocess.getoutput(query).splitlines()
    return description
