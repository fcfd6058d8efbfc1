"""Pretrained weights, from the Hugging Face hub or a file."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from detectors.errors import UserError, first_line


def read_weights(weights: str, hub_name: str) -> dict[str, Tensor]:
    """The state in a .safetensors or .pth file, or for `imagenet` in the hub's model `hub_name`."""
    path = _download(hub_name) if weights == "imagenet" else Path(weights).expanduser()
    if not path.is_file():
        raise UserError(f"backbone.weights={weights}: no such file. Give a file, imagenet or null.")
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:
        raise UserError(f"{path} is not a file of weights: {first_line(error)}") from error


def _download(hub_name: str) -> Path:
    from huggingface_hub import hf_hub_download  # slow to import, and most runs of the demo never need it

    try:
        return Path(hf_hub_download(hub_name, "model.safetensors"))
    except Exception as error:
        raise UserError(
            f"Could not fetch {hub_name} from huggingface.co ({first_line(error)})\n"
            "Give backbone.weights=FILE, or backbone.weights=null to train from scratch."
        ) from error
