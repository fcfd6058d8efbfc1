"""Adaptive training sample selection (Zhang et al., 2020): each object sets its own IoU threshold."""

from dataclasses import dataclass

import torch
from torch import Tensor

from detectors.boxes import depth_inside, iou, take
from detectors.errors import require
from detectors.heads.assigners.base import TIE, Assigner, centre_distance
from detectors.heads.grid import Priors

MARGIN = 0.01  # pixels by which a positive's centre must be inside its object


@dataclass(frozen=True)
class ATSSAssigner(Assigner):
    """An object's candidates are the anchors of the `top_k` nearest cells on each map. Positive are those centred in
    it whose IoU is at least the candidates' mean plus their standard deviation. The higher IoU wins."""

    top_k: int = 9
    needs_anchors = True

    def __post_init__(self) -> None:
        require(self.top_k > 0, f"The assigner's top_k must be positive, not {self.top_k}.")

    def bids(self, boxes: Tensor, priors: Priors, predicted: Tensor) -> Tensor:
        distance = torch.where(priors.valid[:, None], centre_distance(boxes, priors), torch.inf)
        # A float's bits sort as it does. With the index appended there are no ties, so top-k is stable on any device.
        order = (distance.view(torch.int32).long() << 32) + torch.arange(distance.shape[2], device=distance.device)
        nearest = [
            on_map.topk(min(self.top_k * per_cell, on_map.shape[2]), largest=False).values
            for on_map, per_cell in zip(order.split(priors.counts, dim=2), priors.per_cell, strict=True)
        ]
        index = torch.cat(nearest, dim=2) & 0xFFFFFFFF  # [B, G, K]
        anchors, centres, valid = (
            take(x, index.flatten(1)).unflatten(1, index.shape[1:])
            for x in (priors.boxes, priors.centres, priors.valid)
        )
        overlap, count = iou(boxes, anchors) * valid, valid.sum(2, keepdim=True)
        mean = overlap.sum(2, keepdim=True) / count.clamp(min=1)
        deviation = (((overlap - mean) ** 2 * valid).sum(2, keepdim=True) / (count - 1).clamp(min=1)).sqrt()
        positive = (overlap >= TIE * (mean + deviation)) & (depth_inside(centres, boxes) > MARGIN)
        return torch.zeros_like(distance).scatter(2, index, overlap * positive)
