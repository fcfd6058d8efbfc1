"""Samplers: which priors enter the class loss, since background outnumbers objects a thousand to one."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from detectors.errors import require
from detectors.heads.checks import MAX_COUNT, check_positive
from detectors.heads.losses.classification import PRIOR_PROB

LAST = 2**32  # sorts after every hash and every negated loss


class Sampler:
    """Picks the priors whose class loss counts."""

    # Roughly the positives' share of what it picks. Class scores are initialized to it.
    positive_fraction: ClassVar[float] = 0.25

    def __call__(self, positive: Tensor, negative: Tensor, losses: Tensor, keys: Tensor) -> Tensor:
        """Masks [B, N], each prior's detached class loss [B, N] and the images' random keys [B] -> a mask [B, N]."""
        raise NotImplementedError

    def describe(self, negatives: float, positives: float) -> str:
        """For the diagnostics: which of an image's negatives are trained on, as a clause."""
        return f"{type(self).__name__} picks those that are trained on"


@dataclass(frozen=True)
class AllPriors(Sampler):
    """No sampling: the focal loss down-weights easy negatives by itself."""

    positive_fraction = PRIOR_PROB

    def __call__(self, positive: Tensor, negative: Tensor, losses: Tensor, keys: Tensor) -> Tensor:
        return positive | negative

    def describe(self, negatives: float, positives: float) -> str:
        return "all are trained on, so sampling is not the cause"


@dataclass(frozen=True)
class Positives(Sampler):
    """YOLO's: classes are learned on objects only, and objectness learns the background."""

    positive_fraction = 0.9

    def __call__(self, positive: Tensor, negative: Tensor, losses: Tensor, keys: Tensor) -> Tensor:
        return positive

    def describe(self, negatives: float, positives: float) -> str:
        return "all train the objectness, so sampling is not the cause"


@dataclass(frozen=True)
class HardNegatives(Sampler):
    """SSD's hard negative mining: in each image, the `ratio` negatives per positive with the highest loss.

    An image with no positives counts as having one, so that its background is still trained on.
    """

    ratio: float = 3

    def __post_init__(self) -> None:
        check_positive("head.sampler.ratio", self.ratio, 10_000)

    def __call__(self, positive: Tensor, negative: Tensor, losses: Tensor, keys: Tensor) -> Tensor:
        quota = self.ratio * positive.sum(1, keepdim=True).clamp(min=1)
        return positive | lowest(negative, -losses, quota, max_quota=negative.shape[1])

    def describe(self, negatives: float, positives: float) -> str:
        return f"the hardest {min(negatives, self.ratio * positives):,.0f} or so are trained on"


@dataclass(frozen=True)
class RandomSampler(Sampler):
    """Faster R-CNN's: `samples` priors an image at random, at most `positive_share` of them positive."""

    samples: int = 256
    positive_share: float = 0.5

    def __post_init__(self) -> None:
        check_positive("head.sampler.samples", self.samples, MAX_COUNT)
        check_positive("head.sampler.positive_share", self.positive_share, 1)
        require(
            self.samples * self.positive_share >= 1,
            f"head.sampler.samples={self.samples} at positive_share={self.positive_share} leaves no positive.",
        )

    def __call__(self, positive: Tensor, negative: Tensor, losses: Tensor, keys: Tensor) -> Tensor:
        return self.draw(positive, negative, keys)

    def draw(self, positive: Tensor, negative: Tensor, keys: Tensor) -> Tensor:
        # A hash in place of a generator: the draw is then the same compiled or not, on any device, in any batch.
        order = hash32(hash32(keys)[:, None] + torch.arange(positive.shape[1], device=keys.device))
        max_positives = int(self.samples * self.positive_share)
        positive = lowest(positive, order, max_positives, max_quota=max_positives)
        return positive | lowest(negative, order, self.samples - positive.sum(1, keepdim=True), max_quota=self.samples)

    def describe(self, negatives: float, positives: float) -> str:
        drawn = min(negatives, self.samples - min(positives, self.samples * self.positive_share))
        return f"about {drawn:,.0f} are drawn at random, which is {drawn / max(negatives, 1):.1%} of the hard ones too"


def lowest(mask: Tensor, cost: Tensor, quota: Tensor | int, max_quota: int) -> Tensor:
    """The `quota` members of each row of `mask` [B, N] that cost least. `max_quota` keeps the shape static."""
    order = cost.masked_fill(~mask, LAST).topk(min(max_quota, mask.shape[1]), largest=False).indices
    wanted = torch.arange(order.shape[1], device=mask.device).expand_as(order) < quota
    return mask & torch.zeros_like(mask).scatter(1, order, wanted)


def hash32(x: Tensor) -> Tensor:
    """A one-to-one mixing of 32-bit integers, held in int64 so that no product overflows."""
    x = x & 0xFFFFFFFF
    for _ in range(2):
        x = ((x ^ (x >> 16)) * 0x45D9F3B) & 0xFFFFFFFF
    return x ^ (x >> 16)
