"""Adaptive training sample selection (Zhang et al., 2020): each object sets its own IoU threshold."""

from dataclasses import dataclass

import torch
from torch import Tensor

from detectors.data.batch import Targets
from detectors.heads.assigners.base import TIE, Assigner, Predictions, squared_center_distance
from detectors.heads.priors import Priors
from detectors.ops.boxes import depth_inside, iou, take
from detectors.ranges import check_range

MARGIN = 0.01  # pixels by which a positive's center must be inside its object


@dataclass(frozen=True)
class ATSSAssigner(Assigner):
    """An object's candidates are the anchors of the `top_k` nearest cells on each map.

    Those centered in it are positive if their IoU is at least the candidates' mean plus their standard deviation.
    An ambiguous prior takes the object of higher IoU.
    """

    top_k: int = 9
    needs_anchors = True

    def __post_init__(self) -> None:
        check_range("head.assigner.top_k", self.top_k, 1, 1000)

    def match_quality(self, priors: Priors, targets: Targets, predictions: Predictions) -> Tensor:
        boxes = targets.boxes[:, :, None]
        distance = torch.where(priors.valid[:, None], squared_center_distance(boxes, priors), torch.inf)
        # A float's bits sort as it does. With the index appended there are no ties, so top-k is stable on any device.
        order = (distance.view(torch.int32).long() << 32) + torch.arange(distance.shape[2], device=distance.device)
        nearest = [
            on_map.topk(min(self.top_k * per_cell, on_map.shape[2]), largest=False).values
            for on_map, per_cell in zip(order.split(priors.counts, dim=2), priors.per_cell, strict=True)
        ]
        index = torch.cat(nearest, dim=2) & 0xFFFFFFFF  # [B, G, K]

        def of_candidates(values: Tensor) -> Tensor:
            return take(values, index.flatten(1)).unflatten(1, index.shape[1:])

        valid = of_candidates(priors.valid)
        ious = iou(boxes, of_candidates(priors.boxes)) * valid
        count = valid.sum(2, keepdim=True)
        mean = ious.sum(2, keepdim=True) / count.clamp(min=1)
        std = (((ious - mean) ** 2 * valid).sum(2, keepdim=True) / (count - 1).clamp(min=1)).sqrt()
        positive = (ious >= TIE * (mean + std)) & (depth_inside(of_candidates(priors.centers), boxes) > MARGIN)
        return torch.zeros_like(distance).scatter(2, index, ious * positive)
