"""The RoI head, Faster R-CNN's second stage: it pools each proposal, classifies it and refines its box."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from detectors.data.batch import Batch
from detectors.errors import choose, require
from detectors.heads.assigners.base import Assignment, Predictions
from detectors.heads.assigners.max_iou import MaxIoUAssigner
from detectors.heads.base import LossTerm
from detectors.heads.checks import MAX_COUNT, MAX_PIXELS, MAX_WEIGHT, check_pixel_scale, check_positive
from detectors.heads.coders import DeltaCoder
from detectors.heads.losses.classification import SoftmaxLoss
from detectors.heads.losses.localization import SmoothL1Loss
from detectors.heads.postprocess import Detected, PostProcessor, TestConfig
from detectors.heads.priors import Priors
from detectors.heads.samplers import RandomSampler
from detectors.necks import FeatureMap
from detectors.ops.boxes import area, clip, sizes, take
from detectors.ops.layers import start_small
from detectors.ops.roi_align import cell_table, roi_align
from detectors.ranges import check_range

MAX_STRIDE = 32  # coarser maps serve the RPN only
CANONICAL_LEVEL = 4
OUTPUT_STD = 0.02


class RoIStage(nn.Module):
    """A RoI head with two hidden layers. With a `next_stage`, it is the first of a cascade.

    Args:
        iou: a proposal is positive at this IoU with an object or more, and background below.
        samples: RoIs an image that are trained on, at most `positive_share` of them positive.
        canonical_size: a RoI of this side reads P4; each doubling goes one level up.
        bins: RoIAlign's output size.
        hidden: the width of the two hidden layers.
        class_agnostic: one box for all classes, in place of one for each.
        beta: of the smooth L1 loss.
        weight: of both losses.
        next_stage: a RoI head that takes this one's refined boxes as its proposals, as in Cascade R-CNN. Detections
            have the last stage's boxes, and the softmax of all stages' mean logits.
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
        class_agnostic: bool = False,
        beta: float = 0,
        weight: float = 1,
        next_stage: Callable[[int, int, Sequence[FeatureMap]], "RoIStage"] | None = None,
    ) -> None:
        super().__init__()
        check_positive("head.roi.iou", iou, 1)
        check_positive("head.roi.samples", samples, MAX_COUNT)
        check_positive("head.roi.positive_share", positive_share, 1)
        check_positive("head.roi.delta_weights", delta_weights, MAX_WEIGHT)
        check_positive("head.roi.canonical_size", canonical_size, MAX_PIXELS)
        check_pixel_scale("head.roi", pixel_scale)
        check_range("head.roi.bins", bins, 1, 64)
        check_range("head.roi.hidden", hidden, 1, 16384)
        check_range("head.roi.beta", beta, 0, 100)
        check_range("head.roi.weight", weight, 0, MAX_WEIGHT)
        require(
            samples * positive_share >= 1,
            f"head.roi.samples={samples} at positive_share={positive_share} leaves no positive.",
        )
        self.per_sample = choose("head.roi.normalise_by", normalise_by, {"positives": False, "samples": True})
        self.strides = [m.stride for m in maps if m.stride <= max(MAX_STRIDE, maps[0].stride)]
        self.canonical_size = canonical_size * pixel_scale
        self.output_size = bins
        self.loss_weight = weight
        self.assigner = MaxIoUAssigner(iou, iou, force="none")
        self.sampler = RandomSampler(samples, positive_share)
        self.coder = DeltaCoder(delta_weights)
        self.class_loss = SoftmaxLoss()
        self.box_loss = SmoothL1Loss(beta)

        fc1 = nn.Linear(bins * bins * channels, hidden)
        fc2 = nn.Linear(hidden, hidden)
        for layer in (fc1, fc2):
            nn.init.kaiming_uniform_(layer.weight, a=1)
            nn.init.zeros_(layer.bias)
        self.hidden = nn.Sequential(fc1, nn.ReLU(inplace=True), fc2, nn.ReLU(inplace=True))
        # Output weights near zero, like the usual 0.001 for boxes, pass the hidden layers almost no gradient at first.
        self.class_output = start_small(nn.Linear(hidden, num_classes + 1), OUTPUT_STD)
        class_bias = self.class_loss.bias_init(num_classes, self.sampler.positive_fraction)
        self.class_output.bias = nn.Parameter(torch.tensor(class_bias))
        self.box_output = start_small(nn.Linear(hidden, 4 if class_agnostic else num_classes * 4), OUTPUT_STD)
        self.next_stage = next_stage(num_classes, channels, maps) if next_stage else None

    def table(self, features: list[Tensor]) -> Tensor:
        """[B, cells, channels] the maps that RoIs are pooled from."""
        return cell_table(features[: len(self.strides)])

    def map_index(self, boxes: Tensor) -> Tensor:
        """The FPN paper's level, floor(4 + log2(sqrt(w h) / 224)), as the nearest map at or below it."""
        index = torch.zeros_like(boxes[..., 0], dtype=torch.int64)
        for stride in self.strides[1:]:
            index = index + (area(boxes) >= (self.canonical_size * stride / 2**CANONICAL_LEVEL) ** 2)
        return index

    def forward(self, table: Tensor, boxes: Tensor, canvas: Sequence[int]) -> tuple[Tensor, Tensor]:
        """RoIs [B, R, 4] -> float32 logits [B, R, 1 + C] and deltas [B, R, C or 1, 4]."""
        pooled = roi_align(table, canvas, self.strides, boxes, self.map_index(boxes), self.output_size)
        hidden = self.hidden(pooled.flatten(2))
        return self.class_output(hidden).float(), self.box_output(hidden).float().unflatten(2, (-1, 4))

    def sample(self, proposals: Priors, batch: Batch) -> tuple[Priors, Assignment, Tensor]:
        """The RoIs to train on, their assignment, and a mask [B, R] of those that are proposals.

        The objects' own boxes are added to the proposals, so that there are positives from the first step.
        """
        targets = batch.targets
        boxes = torch.cat([proposals.boxes, targets.boxes], dim=1)
        pool = Priors.of_boxes(boxes, torch.cat([proposals.valid, targets.is_object], dim=1))
        assignment = self.assigner(pool, targets, Predictions.of_priors(pool))
        sampled = self.sampler.draw(assignment.positive, assignment.negative, targets.keys)
        index = sampled.float().topk(min(self.sampler.samples, sampled.shape[1])).indices
        rois = Priors.of_boxes(take(boxes, index), take(sampled, index))
        objects, labels, target_boxes = (take(x, index) for x in assignment[:3])
        return rois, Assignment(objects, labels, target_boxes), index < proposals.boxes.shape[1]

    def losses(self, table: Tensor, proposals: Priors, batch: Batch, stage: int = 1) -> dict[str, LossTerm]:
        """This stage's terms, and those of the stages after it as `loss/stage2_class` and so on."""
        rois, assignment, is_proposal = self.sample(proposals, batch)
        logits, deltas = self(table, rois.boxes, batch.images.shape[2:])
        class_losses = self.class_loss(logits, assignment)
        box_losses = self.box_loss(_of_class(deltas, assignment.labels), assignment.boxes, rois, self.coder)
        positive = assignment.positive & rois.valid
        normalizer = (rois.valid if self.per_sample else positive).sum()
        prefix = "loss/" if stage == 1 else f"loss/stage{stage}_"
        terms = {
            f"{prefix}class": LossTerm(self.loss_weight * (class_losses * rois.valid).sum(), normalizer),
            f"{prefix}box": LossTerm(self.loss_weight * (box_losses * positive).sum(), normalizer),
        }
        if self.next_stage is None:
            return terms
        refined = self.refine(rois._replace(valid=rois.valid & is_proposal), logits, deltas, batch.sizes)
        return terms | self.next_stage.losses(table, refined, batch, stage + 1)

    def refine(self, rois: Priors, logits: Tensor, deltas: Tensor, image_sizes: Tensor) -> Priors:
        """The next stage's proposals: each RoI's box for its likeliest class, detached."""
        codes = _of_class(deltas.detach(), logits[..., 1:].argmax(2))
        boxes = clip(self.coder.decode(codes, rois.boxes, rois.strides), image_sizes)
        return Priors.of_boxes(boxes, rois.valid & (sizes(boxes) > 0).all(-1))

    def detect(
        self, table: Tensor, rois: Priors, batch: Batch, postprocess: PostProcessor, test_config: TestConfig
    ) -> Detected:
        stage = self
        logits, deltas = stage(table, rois.boxes, batch.images.shape[2:])
        all_logits = [logits]
        while stage.next_stage is not None:
            rois = stage.refine(rois, logits, deltas, batch.sizes)
            stage = stage.next_stage
            logits, deltas = stage(table, rois.boxes, batch.images.shape[2:])
            all_logits.append(logits)
        scores = self.class_loss.probabilities(torch.stack(all_logits).mean(0)) * rois.valid[..., None]

        def decode(index: Tensor, labels: Tensor) -> Tensor:
            classes = deltas.shape[2]
            codes = take(deltas.flatten(1, 2), index * classes + labels.clamp(max=classes - 1))
            return stage.coder.decode(codes, take(rois.boxes, index), rois.strides[index])

        return postprocess(scores, decode, rois, batch.sizes, test_config)


def _of_class(deltas: Tensor, labels: Tensor) -> Tensor:
    """Deltas [B, R, C or 1, 4] and labels [B, R] -> [B, R, 4]."""
    index = labels.clamp(0, deltas.shape[2] - 1)
    return deltas.gather(2, index[..., None, None].expand(-1, -1, 1, 4))[:, :, 0]
