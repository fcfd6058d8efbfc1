"""YOLOv1 (Redmon et al., 2016): no anchors, only an S x S grid over the image. A cell finds one object at most."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from detectors.boxes import centres, from_centres, iou, sizes, take
from detectors.data.batch import Batch
from detectors.errors import require
from detectors.heads.assigners.yolo import CellAssigner
from detectors.heads.base import Head, Ratio
from detectors.heads.class_losses import one_hot
from detectors.heads.grid import Priors
from detectors.heads.postprocess import Detected, Selection, select
from detectors.heads.predictors import Output, tower
from detectors.heads.roi_align import cell_table, roi_align
from detectors.layers import group_norm
from detectors.necks import FeatureMap


class Cells(NamedTuple):
    """All outputs are linear. P is the number of boxes that a cell predicts."""

    classes: Tensor  # [B, S * S, C]
    codes: Tensor  # [B, S * S, P, 4] the centre within the cell, and the roots of the shares of width and height
    confidence: Tensor  # [B, S * S, P]


class YOLOv1Head(Head):
    """The grid covers the image and not the canvas, so the layers run in `cells`, where the image's size is known."""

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
        require(min(grid, boxes_per_cell) > 0, f"grid={grid} and boxes_per_cell={boxes_per_cell} must be positive.")
        self.stride, self.grid, self.num_classes = maps[0].stride, grid, num_classes
        self.box_weight, self.no_object_weight, self.assigner = box_weight, no_object_weight, CellAssigner()
        halve = nn.Conv2d(channels, channels, 4, stride=2, padding=1)
        self.hidden = nn.Sequential(halve, group_norm(channels), nn.ReLU(), *tower(channels, 2, normalise=True))
        starts = [1 / num_classes] * num_classes + [0.5, 0.5, 0.5, 0.5, 0.0] * boxes_per_cell
        self.output = Output(channels, 1, starts, kernel=1)

    def forward(self, features: list[Tensor]) -> Tensor:
        return cell_table(features)

    def cells(self, table: Tensor, batch: Batch) -> Cells:
        image = torch.cat([torch.zeros_like(batch.sizes), batch.sizes], dim=1)[:, None]
        only_map = torch.zeros_like(image[..., 0], dtype=torch.int64)
        pooled = roi_align(table, batch.images.shape[2:], [self.stride], image, only_map, 2 * self.grid)
        rows = self.output.rows(self.hidden(pooled[:, 0].permute(0, 3, 1, 2))).float()
        boxes = rows[..., self.num_classes :].unflatten(2, (-1, 5))
        return Cells(rows[..., : self.num_classes], boxes[..., :4], boxes[..., 4])

    def priors(self, outputs: Tensor, batch: Batch) -> Priors:
        index = torch.arange(self.grid**2, device=batch.sizes.device)
        corner = torch.stack([index % self.grid, index // self.grid], dim=1)
        boxes = torch.cat([corner, corner + 1], dim=1) * (batch.sizes.clamp(min=1) / self.grid).repeat(1, 2)[:, None]
        return Priors.of_boxes(boxes, (batch.sizes[:, :1] > 0).expand(-1, len(index)))

    def encode(self, boxes: Tensor, cells: Tensor) -> Tensor:
        offset, share = (centres(boxes) - cells[..., :2]) / sizes(cells), sizes(boxes) / (sizes(cells) * self.grid)
        return torch.cat([offset, share.sqrt()], dim=-1)

    def decode(self, codes: Tensor, cells: Tensor) -> Tensor:
        cell = sizes(cells)
        return from_centres(cells[..., :2] + codes[..., :2] * cell, codes[..., 2:] ** 2 * cell * self.grid)

    def losses(self, outputs: Tensor, batch: Batch) -> dict[str, Ratio]:
        (classes, codes, confidence), priors = self.cells(outputs, batch), self.priors(outputs, batch)
        match = self.assigner(priors, batch.targets, priors.boxes)
        box_errors = ((codes - self.encode(match.boxes, priors.boxes)[:, :, None]) ** 2).sum(3)
        overlap = iou(self.decode(codes.detach(), priors.boxes[:, :, None]), match.boxes[:, :, None])
        # The box that now fits best is responsible: by IoU, or where none overlaps, by squared error.
        best = torch.where(overlap > 0, overlap, -box_errors.detach()).argmax(2)
        responsible = one_hot(best, overlap) & match.positive[..., None]
        idle = (match.positive | match.negative)[..., None] & ~responsible
        quality_errors = (confidence - overlap) ** 2 * responsible + self.no_object_weight * confidence**2 * idle
        class_errors = ((classes - one_hot(match.labels, classes).float()) ** 2).sum(2) * match.positive
        positives = match.positive.sum()
        return {
            "loss/class": Ratio(class_errors.sum(), positives),
            "loss/box": Ratio(self.box_weight * (box_errors * responsible).sum(), positives),
            "loss/quality": Ratio(quality_errors.sum(), positives),
            "assignment/positives_per_object": Ratio(positives, batch.targets.is_object.sum()),
        }

    def detect(self, outputs: Tensor, batch: Batch, selection: Selection) -> Detected:
        (classes, codes, confidence), priors = self.cells(outputs, batch), self.priors(outputs, batch)
        scores = confidence.clamp(0, 1)[..., None] * (classes.clamp(0, 1) * priors.valid[..., None])[:, :, None]
        boxes = self.decode(codes, priors.boxes[:, :, None]).flatten(1, 2)
        return select(scores.flatten(1, 2), lambda index, _: take(boxes, index), batch.sizes, selection)
