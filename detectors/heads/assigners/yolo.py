"""YOLO's rules. The object's centre picks the cell, and its shape picks the anchors there."""

from dataclasses import dataclass

import torch
from torch import Tensor

from detectors.boxes import EPSILON, area, coordinates, iou, sizes
from detectors.heads.assigners.base import TIE, Assigner, centre_offsets
from detectors.heads.grid import Priors


@dataclass(frozen=True)
class BestAnchorAssigner(Assigner):
    """YOLOv2 to v4: the anchor with the best shape-only IoU, in the cell that holds the object's centre.

    Args:
        also_above: v4 adds every anchor whose shape-only IoU is above this.
        ignore_above: a prior whose predicted box has an IoU above this with an object is not background.
    """

    also_above: float | None = None
    ignore_above: float = 0.7
    needs_anchors = True
    reach = 0.5

    def bids(self, boxes: Tensor, priors: Priors, predicted: Tensor) -> Tensor:
        across, down = _cell_offsets(boxes, priors)
        (width, height), (anchor_width, anchor_height) = _shapes(boxes, priors)
        shared = torch.minimum(width, anchor_width) * torch.minimum(height, anchor_height)
        fit = shared / (area(boxes) + anchor_width * anchor_height - shared)
        fit = fit * (_holds(across) & _holds(down) & priors.valid[:, None])
        claims = (fit >= TIE * fit.amax(dim=2, keepdim=True)) & (fit > 0)
        if self.also_above is not None:
            claims = claims | (fit > self.also_above)
        return torch.where(claims, fit, -(iou(boxes, predicted[:, None]) > self.ignore_above).float())


@dataclass(frozen=True)
class RatioAssigner(Assigner):
    """YOLOv5: every anchor whose width and height are both less than `max_ratio` times off, in the centre's cell and
    its nearer neighbours across and down. The object that is least off wins."""

    max_ratio: float = 4
    needs_anchors = True
    reach = 1.0

    def bids(self, boxes: Tensor, priors: Priors, predicted: Tensor) -> Tensor:
        across, down = _cell_offsets(boxes, priors)
        (width, height), (anchor_width, anchor_height) = _shapes(boxes, priors)
        fit = torch.minimum(_likeness(width, anchor_width), _likeness(height, anchor_height))
        near = (_holds(across) & (down.abs() < 1)) | (_holds(down) & (across.abs() < 1))
        return fit * (near & (fit > 1 / self.max_ratio))


@dataclass(frozen=True)
class CellAssigner(Assigner):
    """YOLOv1: the priors are cells, and each learns the first object whose centre it holds."""

    def bids(self, boxes: Tensor, priors: Priors, predicted: Tensor) -> Tensor:
        x, y = (boxes[..., 0] + boxes[..., 2]) / 2, (boxes[..., 1] + boxes[..., 3]) / 2
        left, top, right, bottom = coordinates(priors.boxes[:, None])
        return ((left <= x) & (x < right) & (top <= y) & (y < bottom)).float()


def _cell_offsets(boxes: Tensor, priors: Priors) -> tuple[Tensor, Tensor]:
    across, down = centre_offsets(boxes, priors)
    return across / priors.strides, down / priors.strides


def _holds(offset: Tensor) -> Tensor:
    """A centre on the line between two cells belongs to the later one."""
    return (offset >= -0.5) & (offset < 0.5)


def _shapes(boxes: Tensor, priors: Priors) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
    return coordinates(sizes(boxes)), coordinates(sizes(priors.boxes[:, None]))


def _likeness(a: Tensor, b: Tensor) -> Tensor:
    return torch.minimum(a, b) / torch.maximum(a, b).clamp(min=EPSILON)
