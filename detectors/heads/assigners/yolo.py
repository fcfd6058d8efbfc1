"""YOLO's assignments. The object's center picks the cell, and its shape picks the anchors there."""

from dataclasses import dataclass

import torch
from torch import Tensor

from detectors.data.batch import Targets
from detectors.errors import require
from detectors.heads.assigners.base import TIE, Assigner, Predictions, center_offsets
from detectors.heads.priors import Priors
from detectors.ops.boxes import EPSILON, area, centers, coordinates, iou, sizes
from detectors.ranges import check_range


@dataclass(frozen=True)
class BestAnchorAssigner(Assigner):
    """YOLOv2 to v4: the anchor with the best shape-only IoU, in the cell that holds the object's center.

    Args:
        also_above: v4 adds every anchor whose shape-only IoU is above this.
        ignore_above: a prior whose predicted box has an IoU above this with an object is not background.
    """

    also_above: float | None = None
    ignore_above: float = 0.7
    needs_anchors = True
    max_offset = 0.5
    takes_best_anchor = True

    def __post_init__(self) -> None:
        check_range("head.assigner.also_above", self.also_above, 0, 1)
        check_range("head.assigner.ignore_above", self.ignore_above, 0, 1)

    def match_quality(self, priors: Priors, targets: Targets, predictions: Predictions) -> Tensor:
        boxes = targets.boxes[:, :, None]
        dx, dy = _offsets_in_cells(boxes, priors)
        width, height = coordinates(sizes(boxes))
        anchor_width, anchor_height = coordinates(sizes(priors.boxes[:, None]))
        overlap = torch.minimum(width, anchor_width) * torch.minimum(height, anchor_height)
        shape_iou = overlap / (area(boxes) + anchor_width * anchor_height - overlap)
        shape_iou = shape_iou * (_in_cell(dx) & _in_cell(dy) & priors.valid[:, None])
        candidates = (shape_iou >= TIE * shape_iou.amax(dim=2, keepdim=True)) & (shape_iou > 0)
        if self.also_above is not None:
            candidates = candidates | (shape_iou > self.also_above)
        ignored = iou(boxes, predictions.boxes[:, None]) > self.ignore_above
        return torch.where(candidates, shape_iou, -ignored.float())


@dataclass(frozen=True)
class RatioAssigner(Assigner):
    """YOLOv5: every anchor whose width and height are both less than `max_ratio` times off.

    The anchors lie in the center's cell and its nearer neighbors in x and in y. An ambiguous prior takes the object
    that is least off.
    """

    max_ratio: float = 4
    needs_anchors = True
    max_offset = 1.0

    def __post_init__(self) -> None:
        require(1 < self.max_ratio <= 100, f"head.assigner.max_ratio={self.max_ratio} must be above 1 and at most 100.")

    def match_quality(self, priors: Priors, targets: Targets, predictions: Predictions) -> Tensor:
        boxes = targets.boxes[:, :, None]
        dx, dy = _offsets_in_cells(boxes, priors)
        width, height = coordinates(sizes(boxes))
        anchor_width, anchor_height = coordinates(sizes(priors.boxes[:, None]))
        ratio = torch.minimum(_smaller_over_larger(width, anchor_width), _smaller_over_larger(height, anchor_height))
        near = (_in_cell(dx) & (dy.abs() < 1)) | (_in_cell(dy) & (dx.abs() < 1))
        return ratio * (near & (ratio > 1 / self.max_ratio))


@dataclass(frozen=True)
class CellAssigner(Assigner):
    """YOLOv1: the priors are cells, and each learns the first object whose center it holds."""

    def match_quality(self, priors: Priors, targets: Targets, predictions: Predictions) -> Tensor:
        x, y = coordinates(centers(targets.boxes[:, :, None]))
        left, top, right, bottom = coordinates(priors.boxes[:, None])
        return ((left <= x) & (x < right) & (top <= y) & (y < bottom)).float()


def _offsets_in_cells(boxes: Tensor, priors: Priors) -> tuple[Tensor, Tensor]:
    dx, dy = center_offsets(boxes, priors)
    return dx / priors.strides, dy / priors.strides


def _in_cell(offset: Tensor) -> Tensor:
    """A center on the line between two cells belongs to the later one."""
    return (offset >= -0.5) & (offset < 0.5)


def _smaller_over_larger(a: Tensor, b: Tensor) -> Tensor:
    return torch.minimum(a, b) / torch.maximum(a, b).clamp(min=EPSILON)
