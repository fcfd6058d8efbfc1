"""Channel dropout on the backbone's maps: augmentation that costs a frozen backbone no new forward pass."""

import torch
from torch import Tensor

STARTS = 65_521  # a prime, so that every bit of a key counts


class ChannelDropout:
    """Each image's key picks a stretch of one fixed random table, so its mask is the same in any batch or process."""

    def __init__(self, chance: float, channels: int, device: torch.device) -> None:
        draws = torch.rand(STARTS + channels, generator=torch.Generator().manual_seed(0))
        self.factors = ((draws >= chance) / (1 - chance)).to(device).unfold(0, channels, 1)  # [STARTS + 1, channels]

    def __call__(self, keys: Tensor) -> Tensor:
        """[B] -> [B, channels] factors with a mean of 1."""
        return self.factors[keys % STARTS]
