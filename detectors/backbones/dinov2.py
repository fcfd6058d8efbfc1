"""DINOv2 (Oquab et al., 2023): a vision transformer that was trained without labels. Needs the `timm` extra."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from detectors.backbones.base import Backbone, Features
from detectors.backbones.timm_model import import_timm
from detectors.backbones.weights import DINOV2_SMALL, read_weights
from detectors.errors import UserError

PATCH = 14
BLOCKS = [2, 5, 8, 11]  # whose outputs are read


class DINOv2(Backbone):
    """ViT-S/14, on the image shrunk by 14/16 so that a patch is a cell of stride 16. Its only map is that one, so the
    finer maps are earlier blocks' outputs, enlarged, and the coarser one is the last block's, pooled.

    Args:
        weights: `lvd142m` for the published ones, a file of timm's state, or None.
    """

    def __init__(self, weights: str | None = None) -> None:
        super().__init__()
        self.vit: Any = import_timm().create_model("vit_small_patch14_dinov2", dynamic_img_size=True)
        width = self.vit.embed_dim
        self.channels = {4: width // 4, 8: width, 16: 2 * width, 32: width}
        if weights is not None:
            state = read_weights(weights, {"lvd142m": DINOV2_SMALL})
            try:
                self.vit.load_state_dict(state)
            except RuntimeError as error:
                raise UserError(f"{weights} does not hold the weights of timm's vit_small_patch14_dinov2.") from error

    def forward(self, images: Tensor) -> Features:
        size = [side // 16 * PATCH for side in images.shape[2:]]
        shrunk = F.interpolate(images, size, mode="bilinear")
        first, second, third, last = self.vit.forward_intermediates(shrunk, BLOCKS, norm=True, intermediates_only=True)
        maps = {
            4: F.pixel_shuffle(_doubled(first), 2),  # a quarter of the channels, which keeps the largest map small
            8: _doubled(second),
            16: torch.cat([third, last], dim=1),
            32: F.avg_pool2d(last, 2),
        }
        return {stride: x.contiguous(memory_format=torch.channels_last) for stride, x in maps.items()}


def _doubled(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2, mode="bilinear")
