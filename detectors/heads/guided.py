"""Guided Anchoring (Wang et al., 2019): a dense head that predicts its own anchors, one a cell."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from detectors.data.batch import Batch
from detectors.errors import require
from detectors.heads.assigners.base import Predictions
from detectors.heads.assigners.guided import LocationAssigner, ShapeAssigner
from detectors.heads.base import LossTerm
from detectors.heads.checks import check_positive
from detectors.heads.coders import MAX_LOG_SIZE, MIN_SIZE
from detectors.heads.dense import DenseHead
from detectors.heads.losses.classification import PRIOR_PROB, FocalLoss, logit
from detectors.heads.predictors import DenseOutputs, Output
from detectors.heads.priors import Priors
from detectors.necks import FeatureMap
from detectors.ops.boxes import from_centers, sizes
from detectors.ops.deformable import deformable_3x3
from detectors.ops.layers import start_small
from detectors.ranges import check_range

OFFSET_GROUPS = 4
NEGATIVE_LOCATION_WEIGHT = 0.1
BOUNDED_IOU_BETA = 0.2


class Adaption(nn.Module):
    """The paper's feature adaption: a 3x3 deformable convolution whose offsets come from the anchor's shape."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.offsets = start_small(nn.Conv2d(2, OFFSET_GROUPS * 2 * 9, 1, bias=False), std=0.1)
        self.weight = nn.Parameter(torch.randn(channels, channels, 3, 3) * math.sqrt(2 / (9 * channels)))

    def forward(self, x: Tensor, shape: Tensor) -> Tensor:
        return deformable_3x3(x, self.offsets(shape.detach()), self.weight).relu()


class GuidedHead(DenseHead):
    """A dense head on predicted anchors. Its `prior` is each cell's base square, and the other parts are as usual.

    Args:
        shape_gain: an anchor's width is the base square's times exp(shape_gain * prediction); likewise its height.
        shape_thresholds: the IoUs at which a cell learns an object's shape, and below which none is forced to.
        location_floor: at test time, cells less likely than this to hold an object have no anchor.
    """

    predicts_anchors = True

    def __init__(
        self,
        num_classes: int,
        channels: int,
        maps: Sequence[FeatureMap],
        shape_gain: float = 1,
        shape_thresholds: tuple[float, float] = (0.5, 0.4),
        location_floor: float = 0.01,
        **parts: Any,
    ) -> None:
        super().__init__(num_classes, channels, maps, **parts)
        require(
            all(len(m.levels) == 1 for m in maps) and all(b.stride == 2 * a.stride for a, b in pairwise(maps)),
            "Guided Anchoring gives each object a level, so it needs one map for each of successive head.levels. "
            "Choose a pyramid such as neck=fpn, or one level with head.levels=[4].",
        )
        require(
            parts["prior"].is_anchor and self.grid.per_cell == (1,) * len(maps),
            "Guided Anchoring predicts its anchors from one base square a cell: use head/prior=square, not densified.",
        )
        check_positive("head.shape_gain", shape_gain, 100)
        check_positive("head.shape_thresholds", shape_thresholds, 1)
        check_range("head.location_floor", location_floor, 0, 1)
        require(
            shape_thresholds[0] >= shape_thresholds[1],
            f"head.shape_thresholds={shape_thresholds} must give the higher IoU first.",
        )
        require(channels % OFFSET_GROUPS == 0, f"Guided Anchoring needs neck.channels={channels} to divide by 4.")
        self.shape_gain = shape_gain
        self.location_floor = location_floor
        self.location_assigner = LocationAssigner()
        self.location_loss = FocalLoss()
        self.shape_assigner = ShapeAssigner(*shape_thresholds, force_above=shape_thresholds[1])
        self.location = Output(channels, 1, [logit(PRIOR_PROB)], kernel=1)
        self.shape = Output(channels, 1, [0, 0], kernel=1)
        self.adaptions = nn.ModuleList(Adaption(channels) for _ in range(self.predictor.branches))

    def forward(self, features: list[Tensor]) -> DenseOutputs:
        hidden = self.predictor.hidden(features)
        locations = [self.location(x) for x in hidden[0]]
        shapes = [self.shape(x) for x in hidden[-1]]
        adapted = [[*map(adaption, maps, shapes)] for adaption, maps in zip(self.adaptions, hidden, strict=True)]
        guides = [torch.cat(pair, dim=1).flatten(2) for pair in zip(locations, shapes, strict=True)]
        return self.predictor.predict(adapted)._replace(guides=torch.cat(guides, dim=2).transpose(1, 2))

    def anchor_sizes(self, outputs: DenseOutputs, squares: Priors) -> Tensor:
        log_scale = (self.shape_gain * outputs.guides[..., 1:].float()).clamp(-MAX_LOG_SIZE, MAX_LOG_SIZE)
        return sizes(squares.boxes) * log_scale.exp()

    def priors(self, outputs: DenseOutputs | None, batch: Batch) -> Priors:
        squares = super().priors(outputs, batch)
        if outputs is None:
            return squares
        anchors = from_centers(squares.centers, self.anchor_sizes(outputs, squares).detach())
        return squares._replace(boxes=anchors, location_logits=outputs.guides[..., 0].detach())

    def losses(self, outputs: DenseOutputs, batch: Batch) -> dict[str, LossTerm]:
        squares = self.priors(None, batch)
        location = self.location_assigner(squares, batch.targets, Predictions.of_priors(squares))
        location = location._replace(labels=location.labels.clamp(max=0))  # one class, "object"
        location_losses = self.location_loss(outputs.guides[..., :1].float(), location)
        weights = location.positive + NEGATIVE_LOCATION_WEIGHT * location.negative
        shape = self.shape_assigner(squares, batch.targets, Predictions.of_priors(squares))
        shape_losses = bounded_iou_loss(self.anchor_sizes(outputs, squares), sizes(shape.boxes))
        return super().losses(outputs, batch) | {
            "loss/location": LossTerm((location_losses * weights).sum(), location.positive.sum()),
            "loss/shape": LossTerm((shape_losses * shape.positive).sum(), shape.positive.sum()),
        }

    def active(self, priors: Priors) -> Tensor:
        if self.training or priors.location_logits is None:
            return priors.valid
        return priors.valid & (priors.location_logits.float().sigmoid() >= self.location_floor)


def bounded_iou_loss(anchor: Tensor, target: Tensor) -> Tensor:
    """On widths and heights [..., 2]. The center's terms are left out: an anchor cannot move, so they are constant."""
    error = 1 - torch.minimum(anchor, target) / torch.maximum(anchor, target).clamp(min=MIN_SIZE)
    return F.smooth_l1_loss(error, torch.zeros_like(error), reduction="none", beta=BOUNDED_IOU_BETA).sum(-1)
