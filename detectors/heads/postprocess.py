"""From scored boxes to detections: the one post-processing of every head, and of the RPN."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import batched_nms

from detectors.boxes import clip, sizes, take
from detectors.data.batch import PADDING
from detectors.errors import require


@dataclass(frozen=True)
class Selection:
    """The test settings. They belong to the experiment, not to a head."""

    score_floor: float = 0.001
    candidates: int = 3000  # (prior, class) pairs an image that reach NMS
    nms_iou: float = 0.6
    max_detections: int = 100

    def __post_init__(self) -> None:
        for name in ("candidates", "max_detections"):
            require(getattr(self, name) > 0, f"test.{name}={getattr(self, name)} must be positive.")
        for name in ("score_floor", "nms_iou"):
            require(0 <= getattr(self, name) <= 1, f"test.{name}={getattr(self, name)} must be from 0 to 1.")


class Detected(NamedTuple):
    """D slots an image, best first."""

    boxes: Tensor  # [B, D, 4] on the canvas
    scores: Tensor  # [B, D]
    labels: Tensor  # [B, D], PADDING in unused slots


def select(
    scores: Tensor, decode: Callable[[Tensor, Tensor], Tensor], image_sizes: Tensor, selection: Selection
) -> Detected:
    """
    Args:
        scores: [B, N, C], zero for priors that are not valid.
        decode: prior and class indices [B, K] -> their boxes [B, K, 4]. Only the candidates are ever decoded.
    """
    _, priors, classes = scores.shape
    candidates = max(selection.candidates, selection.max_detections)
    top, index = scores.flatten(1).topk(min(candidates, priors * classes))
    labels = index % classes
    boxes = decode(index // classes, labels)
    labels = torch.where(top > selection.score_floor, labels, PADDING)
    return suppress(Detected(boxes, top, labels), image_sizes, selection.nms_iou, selection.max_detections)


def suppress(candidates: Detected, image_sizes: Tensor, iou: float, keep: int) -> Detected:
    """Clip, drop empty boxes, run NMS among those of one label, and keep the best."""
    boxes = clip(candidates.boxes, image_sizes)
    labels = torch.where((sizes(boxes) > 0).all(-1), candidates.labels, PADDING)
    index = survivors(boxes, candidates.scores, labels, iou, keep)
    found, index = index != PADDING, index.clamp(min=0)
    return Detected(
        torch.where(found[..., None], take(boxes, index), 0.0),
        torch.where(found, take(candidates.scores, index), 0.0),
        torch.where(found, take(labels, index), PADDING),
    )


@torch.library.custom_op("anchorlab::survivors", mutates_args=())
def survivors(boxes: Tensor, scores: Tensor, labels: Tensor, iou: float, keep: int) -> Tensor:
    """NMS's survivors as indices [B, keep], padded. This is the one place where a GPU's host waits for it; being an
    operator with a static output shape, it does not break a compiled graph."""
    kept = labels.new_full((len(boxes), keep), PADDING)
    for image in range(len(boxes)):
        alive = (labels[image] != PADDING).nonzero()[:, 0]
        index = alive[batched_nms(boxes[image, alive], scores[image, alive], labels[image, alive], iou)[:keep]]
        kept[image, : len(index)] = index
    return kept


@survivors.register_fake
def _(boxes: Tensor, scores: Tensor, labels: Tensor, iou: float, keep: int) -> Tensor:
    return labels.new_empty((boxes.shape[0], keep))
