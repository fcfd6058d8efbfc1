"""Classification losses. Each also says how its logits become probabilities, and how their bias is initialized."""

import math
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from detectors.errors import require
from detectors.heads.assigners.base import Assignment, one_hot
from detectors.heads.checks import MAX_WEIGHT
from detectors.ranges import check_range

PRIOR_PROB = 0.01  # RetinaNet's initial score, without which the background's loss would swamp the objects'
NEG_INF = -1e4  # a finite logit whose sigmoid is exactly zero


def logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


class ClassLoss:
    """A classification loss. By default there is one sigmoid for each class."""

    def bias_init(self, num_classes: int, positive_fraction: float) -> list[float]:
        """One for each logit that a prior predicts, given roughly what share of the sampled priors is positive."""
        return [logit(max(PRIOR_PROB, positive_fraction / num_classes))] * num_classes

    def probabilities(self, logits: Tensor) -> Tensor:
        """[B, N, logits] -> [B, N, C]"""
        return logits.sigmoid()

    def __call__(self, logits: Tensor, assignment: Assignment) -> Tensor:
        """Logits [B, N, logits] -> each prior's loss [B, N]. The head masks out those that are ignored."""
        raise NotImplementedError

    def hard_labels(self, assignment: Assignment) -> Tensor:
        """[B, N], for a loss that cannot use soft targets and must not drop them silently."""
        require(
            assignment.soft_targets is None,
            f"The assigner gives soft targets, which {type(self).__name__} cannot use. Choose head/class_loss=bce.",
        )
        return assignment.labels


@dataclass(frozen=True)
class SigmoidLoss(ClassLoss):
    """Binary cross-entropy for each class, to hard or soft targets."""

    weight: float = 1

    def __post_init__(self) -> None:
        check_range("head.class_loss.weight", self.weight, 0, MAX_WEIGHT)

    def __call__(self, logits: Tensor, assignment: Assignment) -> Tensor:
        if assignment.soft_targets is None:
            losses = F.softplus(torch.where(one_hot(assignment.labels, logits.shape[-1]), -logits, logits))
        else:
            targets = assignment.class_targets(logits.shape[-1])
            losses = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        return self.weight * losses.sum(-1)


@dataclass(frozen=True)
class FocalLoss(ClassLoss):
    """alpha_t (1 - p_t)**gamma times binary cross-entropy, for each class (Lin et al., 2017)."""

    alpha: float = 0.25
    gamma: float = 2

    def __post_init__(self) -> None:
        require(0 < self.alpha < 1, f"head.class_loss.alpha={self.alpha} must be above 0 and below 1.")
        check_range("head.class_loss.gamma", self.gamma, 0, 10)

    def __call__(self, logits: Tensor, assignment: Assignment) -> Tensor:
        # A prior has one positive logit at most. It is scored apart, so the negative ones need no one-hot target.
        labels = self.hard_labels(assignment)
        is_object = (labels >= 0)[..., None]
        if torch.compiler.is_compiling():  # a mask is fused away, where an index would cost copies of all the logits
            mask = one_hot(labels, logits.shape[-1])
            positive = logits.where(mask, 0).sum(-1, keepdim=True)
            negatives = logits.masked_fill(mask, NEG_INF)
        else:
            column = labels.clamp(min=0)[..., None]
            positive = logits.gather(-1, column)
            negatives = logits.scatter(-1, column, positive.masked_fill(is_object, NEG_INF))
        positive_loss = NegativeFocalLoss.apply((-positive).masked_fill(~is_object, NEG_INF), self.gamma)
        return self.alpha * positive_loss + (1 - self.alpha) * NegativeFocalLoss.apply(negatives, self.gamma)


class NegativeFocalLoss(torch.autograd.Function):
    """The focal loss for a target of 0, -p**gamma log(1 - p), summed over the last axis. Negate a logit for 1.

    Its derivative is written out, so that one tensor of the logits' size is kept for the backward pass and not five.
    """

    @staticmethod
    def forward(ctx: Any, logits: Tensor, gamma: float) -> Tensor:
        p = logits.sigmoid()
        modulation = p**gamma
        losses = F.softplus(logits).mul_(modulation)
        total = losses.sum(-1)
        # p**(gamma + 1) + gamma (1 - p) loss, which stays finite for gamma < 1 once p has rounded to zero
        ctx.save_for_backward(modulation.mul_(p).add_(losses.addcmul_(losses, p, value=-1), alpha=gamma))
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.saved_tensors[0] * gradient[..., None], None


@dataclass(frozen=True)
class SoftmaxLoss(ClassLoss):
    """Cross-entropy over the background, which is logit 0, and the classes."""

    def bias_init(self, num_classes: int, positive_fraction: float) -> list[float]:
        return [0.0] + [logit(positive_fraction) - math.log(num_classes)] * num_classes

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)[..., 1:]

    def __call__(self, logits: Tensor, assignment: Assignment) -> Tensor:
        return -logits.log_softmax(-1).gather(-1, self.hard_labels(assignment)[..., None] + 1)[..., 0]


@dataclass(frozen=True)
class ObjectSoftmaxLoss(ClassLoss):
    """YOLOv2's: cross-entropy over the classes alone, on positives. Objectness learns the background."""

    def bias_init(self, num_classes: int, positive_fraction: float) -> list[float]:
        return [0.0] * num_classes

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)

    def __call__(self, logits: Tensor, assignment: Assignment) -> Tensor:
        labels = self.hard_labels(assignment)
        return -logits.log_softmax(-1).gather(-1, labels.clamp(min=0)[..., None])[..., 0] * (labels >= 0)
