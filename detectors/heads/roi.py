"""Faster R-CNN's second stage: pool each proposal, classify it and refine its box."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from detectors.boxes import area, take
from detectors.data.batch import PADDING, Batch
from detectors.errors import choose
from detectors.heads.assigners.max_iou import MaxIoUAssigner
from detectors.heads.base import Ratio
from detectors.heads.box_losses import SmoothL1Loss
from detectors.heads.class_losses import SoftmaxLoss
from detectors.heads.coders import DeltaCoder
from detectors.heads.dense import NORMALISERS
from detectors.heads.grid import Priors
from detectors.heads.postprocess import Detected, Selection, select
from detectors.heads.roi_align import cell_table, roi_align
from detectors.heads.samplers import RandomSampler
from detectors.layers import start_small
from detectors.necks import FeatureMap

COARSEST_STRIDE = 32  # coarser maps serve the RPN only
CANONICAL_LEVEL = 4
OUTPUT_STD = 0.02


class RoIStage(nn.Module):
    """
    Args:
        iou: a proposal is positive at this IoU with an object or more, and background below.
        samples: regions an image that are trained on, at most `positive_share` of them positive.
        canonical_size: a region of this side reads P4; each doubling goes one level up.
        hidden: the width of the two hidden layers.
    """

    def __init__(
        self,
        num_classes: int,
        channels: int,
        maps: Sequence[FeatureMap],
        iou: float = 0.5,
        samples: int = 512,
        positive_share: float = 0.25,
        delta_weights: tuple[float, float] = (10, 5),
        canonical_size: float = 224,
        pixel_scale: float = 1,
        bins: int = 7,
        hidden: int = 1024,
        normalise_by: str = "positives",
    ) -> None:
        super().__init__()
        self.strides = [m.stride for m in maps if m.stride <= max(COARSEST_STRIDE, maps[0].stride)]
        self.canonical_size, self.bins = canonical_size * pixel_scale, bins
        self.assigner, self.sampler = MaxIoUAssigner(iou, iou, force="none"), RandomSampler(samples, positive_share)
        self.coder, self.class_loss, self.box_loss = DeltaCoder(delta_weights), SoftmaxLoss(), SmoothL1Loss()
        self.per_sample = choose("head.roi.normalise_by", normalise_by, NORMALISERS)

        first, second = nn.Linear(bins * bins * channels, hidden), nn.Linear(hidden, hidden)
        for layer in (first, second):
            nn.init.kaiming_uniform_(layer.weight, a=1)
            nn.init.zeros_(layer.bias)
        self.hidden = nn.Sequential(first, nn.ReLU(inplace=True), second, nn.ReLU(inplace=True))
        # Outputs that start near zero, like the usual 0.001 for boxes, hardly teach the hidden layers at first.
        self.class_output = start_small(nn.Linear(hidden, num_classes + 1), OUTPUT_STD)
        logits = self.class_loss.initial_logits(num_classes, self.sampler.object_share)
        self.class_output.bias = nn.Parameter(torch.tensor(logits))
        self.box_output = start_small(nn.Linear(hidden, num_classes * 4), OUTPUT_STD)

    def table(self, features: list[Tensor]) -> Tensor:
        return cell_table(features[: len(self.strides)])

    def map_index(self, boxes: Tensor) -> Tensor:
        """The FPN paper's level, floor(4 + log2(sqrt(w h) / 224)), as the nearest map at or below it."""
        index = torch.zeros_like(boxes[..., 0], dtype=torch.int64)
        for stride in self.strides[1:]:
            index = index + (area(boxes) >= (self.canonical_size * stride / 2**CANONICAL_LEVEL) ** 2)
        return index

    def forward(self, table: Tensor, boxes: Tensor, canvas: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Regions [B, R, 4] -> float32 logits [B, R, 1 + C] and deltas [B, R, C, 4]."""
        pooled = roi_align(table, canvas, self.strides, boxes, self.map_index(boxes), self.bins)
        hidden = self.hidden(pooled.flatten(2))
        return self.class_output(hidden).float(), self.box_output(hidden).float().unflatten(2, (-1, 4))

    def losses(self, table: Tensor, proposals: Detected, batch: Batch) -> dict[str, Ratio]:
        targets = batch.targets
        boxes = torch.cat([proposals.boxes, targets.boxes], dim=1)  # the objects too, so that there are positives
        valid = torch.cat([proposals.labels != PADDING, targets.is_object], dim=1)
        match = self.assigner(Priors.of_boxes(boxes, valid), targets, boxes)
        sampled = self.sampler.draw(match.positive, match.negative, targets.keys)
        index = sampled.float().topk(min(self.sampler.samples, sampled.shape[1])).indices
        regions = Priors.of_boxes(take(boxes, index), take(sampled, index))
        labels, positive = take(match.labels, index), take(match.positive & sampled, index)

        logits, deltas = self(table, regions.boxes, batch.images.shape[2:])
        deltas = deltas.gather(2, labels.clamp(min=0)[..., None, None].expand(-1, -1, 1, 4))[:, :, 0]
        box_losses = self.box_loss(deltas, take(match.boxes, index), regions, self.coder)
        normaliser = (regions.valid if self.per_sample else positive).sum()
        return {
            "loss/class": Ratio((self.class_loss(logits, labels) * regions.valid).sum(), normaliser),
            "loss/box": Ratio((box_losses * positive).sum(), normaliser),
        }

    def detect(self, table: Tensor, proposals: Detected, batch: Batch, selection: Selection) -> Detected:
        regions = Priors.of_boxes(proposals.boxes, proposals.labels != PADDING)
        logits, deltas = self(table, regions.boxes, batch.images.shape[2:])

        def decode(index: Tensor, labels: Tensor) -> Tensor:
            chosen = take(deltas.flatten(1, 2), index * deltas.shape[2] + labels)
            return self.coder.decode(chosen, take(regions.boxes, index), regions.strides[index])

        return select(self.class_loss.probabilities(logits) * regions.valid[..., None], decode, batch.sizes, selection)
