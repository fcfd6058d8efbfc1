"""How are classes scored? Each loss also says what its logits mean, and where they start."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

RARE = 0.01  # where scores start when all background is trained on, or its loss would swamp the objects'


def logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


class ClassLoss:
    def initial_logits(self, num_classes: int, object_share: float) -> list[float]:
        """One for each logit that a prior predicts, given about what share of the sampled priors are objects."""
        return [logit(max(RARE, object_share / num_classes))] * num_classes

    def probabilities(self, logits: Tensor) -> Tensor:
        """[B, N, logits] -> [B, N, C]"""
        return logits.sigmoid()

    def __call__(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Logits [B, N, logits] and labels [B, N], negative for background -> each prior's loss [B, N]."""
        raise NotImplementedError


@dataclass(frozen=True)
class SigmoidLoss(ClassLoss):
    """Binary cross-entropy for each class."""

    weight: float = 1

    def __call__(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self.weight * F.softplus(torch.where(one_hot(labels, logits), -logits, logits)).sum(-1)


@dataclass(frozen=True)
class FocalLoss(ClassLoss):
    """alpha_t (1 - p_t)**gamma times binary cross-entropy, for each class (Lin et al., 2017)."""

    alpha: float = 0.25
    gamma: float = 2

    def __call__(self, logits: Tensor, labels: Tensor) -> Tensor:
        is_class = one_hot(labels, logits)
        wrongness = torch.where(is_class, -logits, logits)  # its sigmoid is 1 - p_t, and its softplus is -log p_t
        balance = torch.where(is_class, self.alpha, 1 - self.alpha)
        # The floor keeps the gradient finite at gamma < 1, once the sigmoid has rounded to zero.
        return (balance * wrongness.clamp(min=-80).sigmoid() ** self.gamma * F.softplus(wrongness)).sum(-1)


@dataclass(frozen=True)
class SoftmaxLoss(ClassLoss):
    """Cross-entropy over the background, which is logit 0, and the classes."""

    def initial_logits(self, num_classes: int, object_share: float) -> list[float]:
        return [0.0] + [logit(object_share) - math.log(num_classes)] * num_classes

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)[..., 1:]

    def __call__(self, logits: Tensor, labels: Tensor) -> Tensor:
        return logits.logsumexp(-1) - logits.gather(-1, labels[..., None] + 1)[..., 0]


@dataclass(frozen=True)
class ObjectSoftmaxLoss(ClassLoss):
    """YOLOv2's: cross-entropy over the classes alone. It cannot say "background"; objectness does."""

    def initial_logits(self, num_classes: int, object_share: float) -> list[float]:
        return [0.0] * num_classes

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)

    def __call__(self, logits: Tensor, labels: Tensor) -> Tensor:
        return -(logits.log_softmax(-1) * one_hot(labels, logits)).sum(-1)


def one_hot(labels: Tensor, logits: Tensor) -> Tensor:
    return labels[..., None] == torch.arange(logits.shape[-1], device=labels.device)
