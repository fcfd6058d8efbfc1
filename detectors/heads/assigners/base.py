"""The assigner's contract, and the matching that most assigners share: each prior takes its best-matching object."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from detectors.data.batch import Targets
from detectors.heads.priors import Priors
from detectors.ops.boxes import area, coordinates, intersection

BACKGROUND = -1
IGNORED = -2
CHUNK = 32  # objects that are matched at once, which bounds memory however many an image has
TIE = 1 - 1e-4  # values this close count as equal: anchors of one area differ in their IoUs only by rounding
IGNORE_IOF = 0.5  # background is ignored if more than this share of the prior lies in an ignore region


class Predictions:
    """What the network now predicts, detached and in float32. Each tensor is computed when it is first read."""

    def __init__(self, boxes: Callable[[], Tensor], scores: Callable[[], Tensor]) -> None:
        self._compute = {"boxes": boxes, "scores": scores}
        self.computed: dict[str, Tensor] = {}

    @property
    def boxes(self) -> Tensor:
        """[B, N, 4]"""
        return self._get("boxes")

    @property
    def scores(self) -> Tensor:
        """[B, N, C] as at test time, so with any centerness or objectness in them."""
        return self._get("scores")

    def scores_of(self, labels: Tensor) -> Tensor:
        """The objects' labels [B, G] -> every prior's score for each object's class [B, G, N]."""
        images = torch.arange(labels.shape[0], device=labels.device)[:, None]
        return self.scores[images, :, labels.clamp(min=0)]

    @staticmethod
    def of_priors(priors: Priors) -> "Predictions":
        """For an assignment that comes before any prediction: each prior's own box, and a score of 1 for one class."""
        return Predictions(lambda: priors.boxes, lambda: priors.valid[..., None].float())

    def _get(self, name: str) -> Tensor:
        if name not in self.computed:
            self.computed[name] = self._compute[name]()
        return self.computed[name]


class Assignment(NamedTuple):
    """What each prior learns."""

    objects: Tensor  # [B, N] the slot of its object, BACKGROUND or IGNORED
    labels: Tensor  # [B, N] that object's class, or BACKGROUND
    boxes: Tensor  # [B, N, 4] its box; elsewhere the prior's own, so that masked-out losses stay finite
    soft_targets: Tensor | None = None  # [B, N] in place of a positive's 1, or [B, N, C] for every class
    weights: Tensor | None = None  # [B, N] of a positive's box loss
    # Gives the masks [B, some of G, N] of each object's candidates. Only the diagnostics call it, to count ambiguity.
    candidates: Callable[[], Iterable[Tensor]] | None = None

    @property
    def positive(self) -> Tensor:
        return self.objects >= 0

    @property
    def negative(self) -> Tensor:
        return self.objects == BACKGROUND

    def class_targets(self, num_classes: int) -> Tensor:
        """[B, N, C] one-hot, or soft where the assigner gave soft targets."""
        if self.soft_targets is None:
            return one_hot(self.labels, num_classes).float()
        if self.soft_targets.ndim == 2:
            return torch.where(one_hot(self.labels, num_classes), self.soft_targets[..., None], 0.0)
        return self.soft_targets

    @staticmethod
    def of(objects: Tensor, priors: Priors, targets: Targets) -> "Assignment":
        """From each prior's object slot, BACKGROUND or IGNORED [B, N]. Priors in the padding become ignored."""
        objects = torch.where(priors.valid, objects, IGNORED)
        slots = objects.clamp(min=0)
        labels = torch.where(objects >= 0, targets.labels.gather(1, slots), BACKGROUND)
        boxes = torch.stack([column.gather(1, slots) for column in coordinates(targets.boxes)]).movedim(0, -1)
        return Assignment(objects, labels, torch.where(objects[..., None] >= 0, boxes, priors.boxes))


class Assigner:
    """Label assignment. A subclass gives `match_quality`, and overrides `__call__` to add soft targets or weights.

    A rule that is not a choice by each prior, such as Hungarian matching, overrides `__call__` alone.
    """

    needs_anchors: ClassVar[bool] = False  # whether the rule reads the priors' widths and heights
    max_offset: ClassVar[float] = math.inf  # strides between a positive and its object's center, across or down
    takes_best_anchor: ClassVar[bool] = False  # whether every object gets its best anchor, however poor

    def match_quality(self, priors: Priors, targets: Targets, predictions: Predictions) -> Tensor:
        """How well each prior suits each object, [B, G, N].

        Above 0 makes the prior a candidate; it takes the object of highest quality, and of equal ones the first.
        Below 0 makes it ignored unless it is positive. `targets` holds up to CHUNK slots at a time, so an object's
        row must not depend on the other objects. Rows of padding and of ignore regions are discarded.
        """
        raise NotImplementedError

    def __call__(self, priors: Priors, targets: Targets, predictions: Predictions) -> Assignment:
        def qualities() -> Iterator[tuple[int, Targets, Tensor]]:
            for start in range(0, targets.labels.shape[1], CHUNK):
                chunk = Targets(*(x[:, start : start + CHUNK] if x.ndim > 1 else x for x in targets))
                quality = self.match_quality(priors, chunk, predictions)
                yield start, chunk, torch.where(chunk.is_object[..., None], quality, 0.0)

        best = torch.zeros_like(priors.valid, dtype=torch.float32)
        objects = torch.full_like(priors.valid, BACKGROUND, dtype=torch.int64)
        ignored = torch.zeros_like(priors.valid)
        for start, chunk, quality in qualities():
            top, slots = quality.max(dim=1)
            objects = torch.where(top > best, start + slots, objects)
            best = torch.maximum(top, best)
            regions = chunk.boxes * chunk.ignore[..., None]
            covered = intersection(regions[:, :, None], priors.boxes[:, None]).amax(dim=1)
            ignored = ignored | (quality.amin(dim=1) < 0) | (covered > IGNORE_IOF * area(priors.boxes))
        assignment = Assignment.of(torch.where(ignored & (objects < 0), IGNORED, objects), priors, targets)
        return assignment._replace(candidates=lambda: (quality > 0 for _, _, quality in qualities()))

    # The rest is optional, and only for the diagnostics.

    def without_forcing(self) -> "Assigner":
        """The same rule without low-quality matches, which hide what the anchors lack."""
        return self

    def ablations(self) -> list[tuple[dict[str, Any], "Assigner"]]:
        """Variants of the rule whose ambiguity is worth comparing, each with the switches that describe it."""
        return []

    @property
    def background_iou(self) -> float | None:
        """An IoU below which every anchor but an object's best is background, so that it need not be looked at."""
        return None


def one_hot(labels: Tensor, num_classes: int) -> Tensor:
    """[...] -> a mask [..., C], all false for a negative label."""
    return labels[..., None] == torch.arange(num_classes, device=labels.device)


def center_offsets(boxes: Tensor, priors: Priors) -> tuple[Tensor, Tensor]:
    """From each prior's center to that of each box [B, G, 1, 4], in x and in y: [B, G, N] each."""
    x, y = coordinates(priors.centers[:, None])
    return (boxes[..., 0] + boxes[..., 2]) / 2 - x, (boxes[..., 1] + boxes[..., 3]) / 2 - y


def squared_center_distance(boxes: Tensor, priors: Priors) -> Tensor:
    """Boxes [B, G, 1, 4] -> [B, G, N]."""
    dx, dy = center_offsets(boxes, priors)
    return dx * dx + dy * dy
