"""Which priors enter the class loss? Background outnumbers objects a thousand to one."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from detectors.errors import require
from detectors.heads.class_losses import RARE

LAST = 2**32  # sorts after every hash and every negated loss


class Sampler:
    # Roughly the positives' share of what it picks. Scores start there, so that no steps are spent on getting there.
    object_share: ClassVar[float] = 0.25

    def __call__(self, positive: Tensor, negative: Tensor, losses: Tensor, keys: Tensor) -> Tensor:
        """Masks [B, N], each prior's detached class loss [B, N] and the images' random keys [B] -> a mask [B, N]."""
        raise NotImplementedError


@dataclass(frozen=True)
class AllPriors(Sampler):
    """No sampling: the focal loss quietens easy background by itself."""

    object_share = RARE

    def __call__(self, positive: Tensor, negative: Tensor, losses: Tensor, keys: Tensor) -> Tensor:
        return positive | negative


@dataclass(frozen=True)
class Positives(Sampler):
    """YOLO's: classes are learned on objects only, and objectness learns the background."""

    object_share = 0.9

    def __call__(self, positive: Tensor, negative: Tensor, losses: Tensor, keys: Tensor) -> Tensor:
        return positive


@dataclass(frozen=True)
class HardNegatives(Sampler):
    """SSD's mining: in each image, the `ratio` negatives per positive with the highest loss.

    An image with no positives counts as having one, so that it still teaches.
    """

    ratio: float = 3

    def __call__(self, positive: Tensor, negative: Tensor, losses: Tensor, keys: Tensor) -> Tensor:
        quota = self.ratio * positive.sum(1, keepdim=True).clamp(min=1)
        return positive | lowest(negative, -losses, quota, most=negative.shape[1])


@dataclass(frozen=True)
class RandomSampler(Sampler):
    """Faster R-CNN's: `samples` priors an image at random, at most `positive_share` of them positive."""

    samples: int = 256
    positive_share: float = 0.5

    def __post_init__(self) -> None:
        require(
            self.samples * self.positive_share >= 1 >= self.positive_share > 0,
            f"samples={self.samples} at positive_share={self.positive_share} must leave room for a positive.",
        )

    def __call__(self, positive: Tensor, negative: Tensor, losses: Tensor, keys: Tensor) -> Tensor:
        return self.draw(positive, negative, keys)

    def draw(self, positive: Tensor, negative: Tensor, keys: Tensor) -> Tensor:
        # A hash in place of a generator: the draw is then the same compiled or not, on any device, in any batch.
        order = scramble(scramble(keys)[:, None] + torch.arange(positive.shape[1], device=keys.device))
        most_positives = int(self.samples * self.positive_share)
        positive = lowest(positive, order, most_positives, most=most_positives)
        return positive | lowest(negative, order, self.samples - positive.sum(1, keepdim=True), most=self.samples)


def lowest(mask: Tensor, cost: Tensor, quota: Tensor | int, most: int) -> Tensor:
    """The `quota` members of each row of `mask` [B, N] that cost least. `most` bounds the quota, for a static shape."""
    order = cost.masked_fill(~mask, LAST).topk(min(most, mask.shape[1]), largest=False).indices
    wanted = torch.arange(order.shape[1], device=mask.device).expand_as(order) < quota
    return mask & torch.zeros_like(mask).scatter(1, order, wanted)


def scramble(x: Tensor) -> Tensor:
    """A one-to-one mixing of 32-bit integers, held in int64 so that no product overflows."""
    x = x & 0xFFFFFFFF
    for _ in range(2):
        x = ((x ^ (x >> 16)) * 0x45D9F3B) & 0xFFFFFFFF
    return x ^ (x >> 16)
