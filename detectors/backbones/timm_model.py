"""Any of timm's feature models. Needs the `timm` extra."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from detectors.backbones.base import IMAGENET_MEAN, IMAGENET_STD, Backbone
from detectors.errors import UserError, choose, first_line, require
from detectors.ops.layers import group_norm

PROBE = (64, 96)  # the height and width at which the strides are checked


class TimmModel(Backbone):
    """A model from timm, with `features_only`.

    Args:
        norm: what its BatchNorm layers become: `frozen_batch` for pretrained weights, `group` from scratch.
        weights: `imagenet` for timm's pretrained weights, a file of them, or None.
        options: further arguments of `timm.create_model`.
    """

    gain: Tensor
    shift: Tensor

    def __init__(
        self, name: str, norm: str = "group", weights: str | None = None, options: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__()
        timm = import_timm()
        require(":" not in name and timm.is_model(name), f"backbone.name={name} is not among timm.list_models().")
        require(weights != "coco", "backbone.weights=coco is a ResNet-50: use backbone=resnet50.")
        convert = choose(
            "backbone.norm", norm, {"frozen_batch": timm.layers.freeze_batch_norm_2d, "group": _group_norms}
        )
        source = None if weights in (None, "imagenet") else {"file": str(Path(weights or "").expanduser())}
        try:
            model: Any = timm.create_model(
                name, weights is not None, pretrained_cfg_overlay=source, features_only=True, **(options or {})
            )
            self.model, self.channels_last = convert(model), "NHWC" in str(getattr(model, "output_fmt", ""))
            self.strides = model.feature_info.reduction()
            # The detector normalises as for torchvision's weights; this turns that into what the model was trained on.
            mean, std = (torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
            self.register_buffer("gain", torch.tensor(IMAGENET_STD)[:, None, None] / std)
            self.register_buffer("shift", (torch.tensor(IMAGENET_MEAN)[:, None, None] - mean) / std)
            with torch.no_grad():
                maps = self(torch.zeros(1, 3, *PROBE))
        except Exception as error:
            raise UserError(
                f"timm's {name}, with backbone.weights={weights}, failed as a backbone: {first_line(error)}\n"
                "It must take images of any size; some models need +backbone.options.strict_img_size=false."
            ) from error
        exact = {s: x for s, x in maps.items() if x.shape[2:] == (PROBE[0] / s, PROBE[1] / s)}
        self.channels = {stride: x.shape[1] for stride, x in exact.items()}

    def forward(self, images: Tensor) -> dict[int, Tensor]:
        maps = self.model(images * self.gain + self.shift)
        return {s: x.permute(0, 3, 1, 2) if self.channels_last else x for s, x in zip(self.strides, maps, strict=True)}


def import_timm() -> Any:
    try:
        import timm
    except ImportError as error:
        raise UserError('This backbone needs the timm extra: pip install ".[timm]" in the checkout.') from error
    return timm


def _group_norms(module: nn.Module) -> nn.Module:
    if isinstance(module, nn.BatchNorm2d):  # timm's subclass holds its activation as a child
        return nn.Sequential(group_norm(module.num_features), *module.children())
    for name, child in module.named_children():
        module.add_module(name, _group_norms(child))
    return module
