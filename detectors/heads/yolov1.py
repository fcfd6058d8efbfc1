"""YOLOv1 (Redmon et al., 2016): no anchors, only an S x S grid over the image. A cell finds one object at most."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from detectors.data.batch import Batch
from detectors.errors import require
from detectors.heads.assigners.base import Assignment, Predictions, one_hot
from detectors.heads.assigners.yolo import CellAssigner
from detectors.heads.base import Head, LossTerm
from detectors.heads.checks import MAX_WEIGHT
from detectors.heads.postprocess import NMS, Detected, TestConfig
from detectors.heads.predictors import Output, tower
from detectors.heads.priors import Priors
from detectors.necks import FeatureMap
from detectors.ops.boxes import centers, from_centers, iou, sizes, take
from detectors.ops.layers import group_norm
from detectors.ops.roi_align import cell_table, roi_align
from detectors.ranges import check_range


class Cells(NamedTuple):
    """YOLOv1's outputs, all linear. P is the number of boxes that a cell predicts."""

    classes: Tensor  # [B, S * S, C]
    codes: Tensor  # [B, S * S, P, 4] the center within the cell, and the roots of the shares of width and height
    confidence: Tensor  # [B, S * S, P]


class YOLOv1Head(Head):
    """YOLOv1's head. Its grid covers the image and not the canvas, so its layers run in `cells`, given the batch."""

    def __init__(
        self,
        num_classes: int,
        channels: int,
        maps: Sequence[FeatureMap],
        grid: int = 7,
        boxes_per_cell: int = 2,
        box_weight: float = 5,
        no_object_weight: float = 0.5,
    ) -> None:
        super().__init__()
        require(len(maps) == 1, f"YOLOv1 reads one map, not {len(maps)}. Choose neck=single, or head.levels=[4].")
        check_range("head.grid", grid, 1, 256)
        check_range("head.boxes_per_cell", boxes_per_cell, 1, 100)
        check_range("head.box_weight", box_weight, 0, MAX_WEIGHT)
        check_range("head.no_object_weight", no_object_weight, 0, MAX_WEIGHT)
        self.stride = maps[0].stride
        self.grid_size = grid
        self.num_classes = num_classes
        self.box_weight = box_weight
        self.no_object_weight = no_object_weight
        self.assigner = CellAssigner()
        halve = nn.Conv2d(channels, channels, 4, stride=2, padding=1)
        self.hidden = nn.Sequential(halve, group_norm(channels), nn.ReLU(), *tower(channels, 2, normalize=True))
        bias_init = [1 / num_classes] * num_classes + [0.5, 0.5, 0.5, 0.5, 0.0] * boxes_per_cell
        self.output = Output(channels, 1, bias_init, kernel=1)

    def forward(self, features: list[Tensor]) -> Tensor:
        return cell_table(features)

    def cells(self, table: Tensor, batch: Batch) -> Cells:
        image = torch.cat([torch.zeros_like(batch.sizes), batch.sizes], dim=1)[:, None]
        only_map = torch.zeros_like(image[..., 0], dtype=torch.int64)
        pooled = roi_align(table, batch.images.shape[2:], [self.stride], image, only_map, 2 * self.grid_size)
        rows = self.output.rows(self.hidden(pooled[:, 0].permute(0, 3, 1, 2))).float()
        boxes = rows[..., self.num_classes :].unflatten(2, (-1, 5))
        return Cells(rows[..., : self.num_classes], boxes[..., :4], boxes[..., 4])

    def priors(self, outputs: Tensor | None, batch: Batch) -> Priors:
        index = torch.arange(self.grid_size**2, device=batch.sizes.device)
        corner = torch.stack([index % self.grid_size, index // self.grid_size], dim=1)
        cell_sizes = batch.sizes.clamp(min=1) / self.grid_size
        boxes = torch.cat([corner, corner + 1], dim=1) * cell_sizes.repeat(1, 2)[:, None]
        return Priors.of_boxes(boxes, (batch.sizes[:, :1] > 0).expand(-1, len(index)))

    def assign(self, outputs: Tensor | None, batch: Batch, priors: Priors | None = None) -> Assignment:
        priors = priors or self.priors(outputs, batch)
        return self.assigner(priors, batch.targets, Predictions.of_priors(priors))

    def encode(self, boxes: Tensor, cells: Tensor) -> Tensor:
        offset = (centers(boxes) - cells[..., :2]) / sizes(cells)
        share = sizes(boxes) / (sizes(cells) * self.grid_size)
        return torch.cat([offset, share.sqrt()], dim=-1)

    def decode(self, codes: Tensor, cells: Tensor) -> Tensor:
        cell = sizes(cells)
        return from_centers(cells[..., :2] + codes[..., :2] * cell, codes[..., 2:] ** 2 * cell * self.grid_size)

    def losses(self, outputs: Tensor, batch: Batch) -> dict[str, LossTerm]:
        classes, codes, confidence = self.cells(outputs, batch)
        priors = self.priors(outputs, batch)
        assignment = self.assign(outputs, batch, priors)
        box_errors = ((codes - self.encode(assignment.boxes, priors.boxes)[:, :, None]) ** 2).sum(3)
        ious = iou(self.decode(codes.detach(), priors.boxes[:, :, None]), assignment.boxes[:, :, None])
        # The box that now fits best is responsible: by IoU, or where none overlaps, by squared error.
        best = torch.where(ious > 0, ious, -box_errors.detach()).argmax(2)
        responsible = one_hot(best, ious.shape[2]) & assignment.positive[..., None]
        no_object = (assignment.positive | assignment.negative)[..., None] & ~responsible
        quality_errors = (confidence - ious) ** 2 * responsible + self.no_object_weight * confidence**2 * no_object
        class_errors = ((classes - assignment.class_targets(self.num_classes)) ** 2).sum(2) * assignment.positive
        positives = assignment.positive.sum()
        return {
            "loss/class": LossTerm(class_errors.sum(), positives),
            "loss/box": LossTerm(self.box_weight * (box_errors * responsible).sum(), positives),
            "loss/quality": LossTerm(quality_errors.sum(), positives),
            "assignment/positives_per_object": LossTerm(positives, batch.targets.is_object.sum()),
        }

    def detect(self, outputs: Tensor, batch: Batch, test_config: TestConfig) -> Detected:
        classes, codes, confidence = self.cells(outputs, batch)
        priors = self.priors(outputs, batch)
        scores = confidence.clamp(0, 1)[..., None] * (classes.clamp(0, 1) * priors.valid[..., None])[:, :, None]
        boxes = self.decode(codes, priors.boxes[:, :, None]).flatten(1, 2)
        return NMS()(scores.flatten(1, 2), lambda index, _: take(boxes, index), priors, batch.sizes, test_config)
