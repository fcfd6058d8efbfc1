"""Any head on a neck with branches, such as TridentNet's, which stacks them along the batch."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from detectors.data.batch import PADDING, Batch, Targets
from detectors.heads.assigners.base import Assignment
from detectors.heads.base import Head, LossTerm
from detectors.heads.postprocess import NMS, Detected, TestConfig
from detectors.heads.priors import Priors
from detectors.ops.boxes import area

Ranges = Sequence[tuple[float, float]]  # of sqrt(width * height), one for each branch


class Branched(Head):
    """Scale-aware training: each branch learns and detects only the objects in its range, and ignores the others."""

    def __init__(self, head: Head, train_ranges: Ranges, test_ranges: Ranges) -> None:
        super().__init__()
        self.head = head
        self.train_ranges = train_ranges
        self.test_ranges = test_ranges

    @property
    def ranges(self) -> Ranges:
        return self.train_ranges if self.training else self.test_ranges

    def forward(self, features: list[Tensor]) -> Any:
        return self.head(features)

    def priors(self, outputs: Any, batch: Batch) -> Priors | None:
        return self.head.priors(outputs, self.repeated(batch))

    def assign(self, outputs: Any, batch: Batch, priors: Priors | None = None) -> Assignment:
        return self.head.assign(outputs, self.repeated(batch), priors)

    @property
    def first_stage(self) -> Any:
        return self.head.first_stage

    def losses(self, outputs: Any, batch: Batch) -> dict[str, LossTerm]:
        return self.head.losses(outputs, self.repeated(batch))

    def detect(self, outputs: Any, batch: Batch, test_config: TestConfig) -> Detected:
        detected = self.head.detect(outputs, self.repeated(batch), test_config)
        detected = detected._replace(labels=torch.where(self.in_range(detected.boxes), detected.labels, PADDING))
        merged = Detected(*(torch.cat(x.chunk(len(self.ranges)), dim=1) for x in detected))
        return NMS().suppress(merged, test_config)  # the branches' ranges overlap, whatever the head's post-processing

    def repeated(self, batch: Batch) -> Batch:
        """The batch once for each branch. Heads read only the canvas's size from `images`, so they are not copied."""
        sizes, boxes, labels, ignore, keys = (torch.cat([x] * len(self.ranges)) for x in (batch.sizes, *batch.targets))
        return Batch(batch.images, sizes, Targets(boxes, labels, ignore | ~self.in_range(boxes), keys))

    def in_range(self, boxes: Tensor) -> Tensor:
        """[branches * B, N, 4] -> [branches * B, N]"""
        pairs = zip(area(boxes).chunk(len(self.ranges)), self.ranges, strict=True)
        return torch.cat([(areas >= low**2) & (areas <= high**2) for areas, (low, high) in pairs])
