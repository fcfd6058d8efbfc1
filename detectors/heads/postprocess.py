"""Post-processing: from scores and boxes to detections."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from detectors.data.batch import PADDING
from detectors.heads.checks import MAX_COUNT, check_positive
from detectors.heads.priors import Priors
from detectors.ops.boxes import clip, sizes, take
from detectors.ops.nms import batched_nms
from detectors.ranges import check_range


@dataclass(frozen=True)
class TestConfig:
    """The test settings. They belong to the experiment, not to a head."""

    score_floor: float = 0.001
    candidates: int = 3000  # (prior, class) pairs an image that reach NMS
    nms_iou: float = 0.6
    max_detections: int = 100
    class_agnostic_nms: bool = False  # whether a box also suppresses those of other classes

    def __post_init__(self) -> None:
        check_range("test.score_floor", self.score_floor, 0, 1)
        check_positive("test.candidates", self.candidates, 100 * MAX_COUNT)
        check_range("test.nms_iou", self.nms_iou, 0, 1)
        check_positive("test.max_detections", self.max_detections, MAX_COUNT)


class Detected(NamedTuple):
    """A batch's detections: D slots an image, best first."""

    boxes: Tensor  # [B, D, 4] on the canvas
    scores: Tensor  # [B, D]
    labels: Tensor  # [B, D], PADDING in unused slots


class PostProcessor:
    """Takes the highest-scoring (prior, class) pairs as candidates. A subclass gives `suppress`.

    One that reads the score maps, as CenterNet's peak finding does, overrides `__call__` and uses `priors.map_shapes`.
    """

    def __call__(
        self,
        scores: Tensor,
        decode: Callable[[Tensor, Tensor], Tensor],
        priors: Priors,
        image_sizes: Tensor,
        test_config: TestConfig,
    ) -> Detected:
        """From scores [B, N, C], which are zero for priors that are not valid.

        Args:
            decode: prior and class indices [B, K] -> their boxes [B, K, 4]. Only the candidates are ever decoded.
        """
        top, index = topk(scores.flatten(1), max(test_config.candidates, test_config.max_detections))
        labels = index % scores.shape[2]
        boxes = clip(decode(index // scores.shape[2], labels), image_sizes)
        kept = (top > test_config.score_floor) & (sizes(boxes) > 0).all(-1)
        return self.suppress(Detected(boxes, top, torch.where(kept, labels, PADDING)), test_config)

    def suppress(self, candidates: Detected, test_config: TestConfig) -> Detected:
        """Candidates [B, K], clipped and labelled PADDING where dropped -> `max_detections` slots, best first."""
        raise NotImplementedError


@dataclass(frozen=True)
class NMS(PostProcessor):
    """Greedy non-maximum suppression, within each class unless the test settings say otherwise."""

    def suppress(self, candidates: Detected, test_config: TestConfig) -> Detected:
        groups = candidates.labels.clamp(max=0) if test_config.class_agnostic_nms else candidates.labels
        index = batched_nms(
            candidates.boxes, candidates.scores, groups, test_config.nms_iou, test_config.max_detections
        )
        return gather_detections(candidates, index)


@dataclass(frozen=True)
class TopK(PostProcessor):
    """No suppression, for heads that are trained one-to-one: the best candidates are the detections."""

    def suppress(self, candidates: Detected, test_config: TestConfig) -> Detected:
        scores = candidates.scores.masked_fill(candidates.labels == PADDING, -1)
        top, index = F.pad(scores, (0, test_config.max_detections), value=-1).topk(test_config.max_detections)
        return gather_detections(candidates, torch.where(top >= 0, index, PADDING))


def gather_detections(candidates: Detected, index: Tensor) -> Detected:
    """The candidates at `index` [B, D], which is PADDING in unused slots."""
    used = index != PADDING
    boxes, scores, labels = (take(x, index.clamp(min=0)) for x in candidates)
    return Detected(boxes.where(used[..., None], 0), scores.where(used, 0), labels.where(used, PADDING))


def topk(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`torch.topk` of each row of [B, M], in two rounds: over ten times as fast on a CPU for RetinaNet on COCO.

    The scores are split into groups. The best k can only lie in the k groups with the highest maxima, so most scores
    are only read by a maximum, which is cheap.
    """
    total = scores.shape[1]
    # An exported graph takes a canvas of any size, and so cannot know its divisors.
    max_size = 1 if torch.compiler.is_exporting() else math.isqrt(total // k)
    size = max([size for size in range(1, max(max_size, 1) + 1) if total % size == 0])
    if size == 1:
        return scores.topk(min(k, total))
    groups = total // size
    best_groups = scores.unflatten(1, (size, groups)).amax(1).topk(k, sorted=False).indices
    members = (best_groups[:, None] + groups * torch.arange(size, device=scores.device)[:, None]).flatten(1)
    top, position = scores.gather(1, members).topk(k)
    return top, members.gather(1, position)
