"""What a neck may expect of a backbone."""

from torch import Tensor, nn


class Backbone(nn.Module):
    channels: dict[int, int]  # of each map that `forward` returns, by stride

    def forward(self, images: Tensor, last_stride: int = 32) -> dict[int, Tensor]:
        """Normalised images [B, 3, H, W] -> {stride: [B, C, H / stride, W / stride]}, at least up to `last_stride`."""
        raise NotImplementedError
