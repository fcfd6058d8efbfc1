"""Pretrained weights, from the Hugging Face hub or a file."""

from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor

from detectors.errors import UserError, first_line


class HubModel(NamedTuple):
    """Where a backbone's weights lie on the hub."""

    name: str
    revision: str | None = None
    prefix: str = ""  # of the backbone's keys, in a file that holds a whole detector


DETR_RESNET50 = HubModel(
    "facebook/detr-resnet-50", "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b", "model.backbone.conv_encoder.model."
)
DINOV2_SMALL = HubModel("timm/vit_small_patch14_dinov2.lvd142m", "4610ca143709d58a633b6397a74412c2c3842454")


def resnet_weights(depth: int) -> dict[str, HubModel]:
    return {"imagenet": HubModel(f"timm/resnet{depth}.tv_in1k"), "coco": DETR_RESNET50}


def read_weights(weights: str, named: dict[str, HubModel]) -> dict[str, Tensor]:
    """The state of one of the `named` models, or that in a .safetensors or .pth file."""
    if weights in named:
        prefix = named[weights].prefix
        state = load_file(_download(named[weights]))
        return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}
    path = Path(weights).expanduser()
    if not path.is_file():
        raise UserError(f"backbone.weights={weights}: no such file. Give a file, {', '.join(named)} or null.")
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:
        raise UserError(f"{path} is not a file of weights: {first_line(error)}") from error


def _download(model: HubModel) -> Path:
    from huggingface_hub import hf_hub_download  # slow to import, and most runs of the demo never need it

    try:
        return Path(hf_hub_download(model.name, "model.safetensors", revision=model.revision))
    except Exception as error:
        raise UserError(
            f"Could not fetch {model.name} from huggingface.co ({first_line(error)})\n"
            "Give backbone.weights=FILE, or backbone.weights=null to train from scratch."
        ) from error
