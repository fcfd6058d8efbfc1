"""What a neck may expect of a backbone."""

import torch
from torch import Tensor, nn

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

Features = dict[int, Tensor]  # maps [B, C, H / stride, W / stride] by stride


class Backbone(nn.Module):
    """Turns images into feature maps."""

    channels: dict[int, int]  # of each map that `forward` returns, by stride

    def forward(self, images: Tensor) -> Features:
        """Takes images [B, 3, H, W], normalised as for ImageNet."""
        raise NotImplementedError

    def trim(self, last_stride: int) -> None:
        """Drop, if possible, the layers that only coarser maps than this need."""

    def for_inference(self, dtype: torch.dtype) -> "Backbone":
        """The same function, in the form that is fastest under autocast to `dtype` when no weight will change."""
        return self
