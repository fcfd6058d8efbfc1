"""Faster R-CNN: a dense head with one class, "object", is the region proposal network (RPN) of a RoI head."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor

from detectors.data.batch import PADDING, Batch
from detectors.heads.assigners.base import Assignment
from detectors.heads.base import Head, LossTerm
from detectors.heads.checks import MAX_COUNT, check_positive
from detectors.heads.dense import DenseHead
from detectors.heads.postprocess import NMS, Detected, PostProcessor, TestConfig, topk
from detectors.heads.predictors import DenseOutputs
from detectors.heads.priors import Priors
from detectors.heads.roi import RoIStage
from detectors.necks import FeatureMap
from detectors.ops.boxes import clip, sizes, take
from detectors.ops.nms import batched_nms


class TwoStageOutputs(NamedTuple):
    """What the two stages need of the network."""

    rpn: DenseOutputs
    table: Tensor  # [B, cells, channels] the maps that RoIs are pooled from


class TwoStageHead(Head):
    """An RPN and a RoI head.

    Args:
        proposals: how many an image reach the RoI head. As many from each map reach NMS, and twice as many in training.
        postprocess: of the final detections.
        rpn_parts: the arguments of `rpn`, so that `head/prior=...` means the same here as in a dense head.
    """

    def __init__(
        self,
        num_classes: int,
        channels: int,
        maps: Sequence[FeatureMap],
        roi: Callable[[int, int, Sequence[FeatureMap]], RoIStage] = RoIStage,
        rpn: Callable[..., DenseHead] = DenseHead,
        proposals: int = 1000,
        proposal_nms_iou: float = 0.7,
        postprocess: PostProcessor | None = None,
        **rpn_parts: Any,
    ) -> None:
        super().__init__()
        check_positive("head.proposals", proposals, MAX_COUNT)
        check_positive("head.proposal_nms_iou", proposal_nms_iou, 1)
        self.rpn = rpn(1, channels, maps, **rpn_parts)
        self.roi = roi(num_classes, channels, maps)
        self.proposals = proposals
        self.proposal_nms_iou = proposal_nms_iou
        self.postprocess = postprocess or NMS()

    def forward(self, features: list[Tensor]) -> TwoStageOutputs:
        return TwoStageOutputs(self.rpn(features), self.roi.table(features))

    @torch.no_grad()
    def propose(self, outputs: DenseOutputs, batch: Batch) -> Priors:
        """The best boxes after NMS within each map, as the RoI head's priors."""
        priors = self.rpn.priors(outputs, batch)
        pre_nms_top_k = 2 * self.proposals if self.training else self.proposals
        best = [topk(x, pre_nms_top_k) for x in self.rpn.scores(outputs, priors)[..., 0].split(priors.counts, dim=1)]
        starts = [0, *accumulate(priors.counts)]
        scores = torch.cat([top for top, _ in best], dim=1)
        index = torch.cat([starts[level] + on_map for level, (_, on_map) in enumerate(best)], dim=1)
        levels = torch.cat([torch.full_like(on_map, level) for level, (_, on_map) in enumerate(best)], dim=1)

        boxes = clip(self.rpn.boxes(outputs, priors, index), batch.sizes)
        valid = take(self.rpn.active(priors), index) & (sizes(boxes) > 0).all(-1)
        kept = batched_nms(boxes, scores, torch.where(valid, levels, PADDING), self.proposal_nms_iou, self.proposals)
        used = kept != PADDING
        return Priors.of_boxes(take(boxes, kept.clamp(min=0)).where(used[..., None], 0), used)

    def losses(self, outputs: TwoStageOutputs, batch: Batch) -> dict[str, LossTerm]:
        rpn_terms = self.rpn.losses(outputs.rpn, _with_one_class(batch))
        roi_terms = self.roi.losses(outputs.table, self.propose(outputs.rpn, batch), batch)
        return roi_terms | {name.replace("loss/", "loss/rpn_"): term for name, term in rpn_terms.items()}

    def detect(self, outputs: TwoStageOutputs, batch: Batch, test_config: TestConfig) -> Detected:
        return self.roi.detect(outputs.table, self.propose(outputs.rpn, batch), batch, self.postprocess, test_config)

    def priors(self, outputs: TwoStageOutputs | None, batch: Batch) -> Priors:
        return self.rpn.priors(outputs.rpn if outputs else None, batch)

    def assign(self, outputs: TwoStageOutputs | None, batch: Batch, priors: Priors | None = None) -> Assignment:
        return self.rpn.assign(outputs.rpn if outputs else None, _with_one_class(batch), priors)

    @property
    def first_stage(self) -> DenseHead:
        return self.rpn


def _with_one_class(batch: Batch) -> Batch:
    return batch._replace(targets=batch.targets._replace(labels=batch.targets.labels.clamp(max=0)))
