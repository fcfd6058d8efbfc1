"""One image's assignment, prior by prior, for a picture. N counts priors, and G the image's boxes."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from detectors.heads import Head, Priors, Quality
from detectors.heads.assigners.base import IGNORED
from detectors.model import Detector
from detectors.ops.boxes import area
from detectors.tools.assign.assignment import ambiguity_of, head_of, prior_grid, priors_of, training_outputs
from detectors.tools.assign.assignment_stats import pixels
from detectors.tools.assign.resized_labels import ResizedLabels

HEATMAP_CELLS = 256  # along the image's long side
MAX_PREDICTED_ANCHORS = 20


class Level(NamedTuple):
    """The boxes [n, 4] of one map's priors, by what they learn."""

    name: str
    positive: NDArray[np.float32]
    ambiguous: NDArray[np.float32]  # positives that are a candidate of several objects
    ignored: NDArray[np.float32]


class Snapshot(NamedTuple):
    """An image's objects and each level's assignment."""

    boxes: NDArray[np.float32]  # [G, 4]
    ignore: NDArray[np.bool_]  # [G]
    unassigned: NDArray[np.bool_]  # [G] objects with no positive
    levels: list[Level]
    has_anchors: bool
    centerness: NDArray[np.float32] | None  # [h, w] over the image, for a head that learns it
    predicted_anchors: NDArray[np.float32] | None  # [n, 4] a trained Guided Anchoring's likeliest anchors


def snapshot(model: Head | Detector, scenes: ResizedLabels, image: int, has_anchors: bool) -> Snapshot:
    head = head_of(model)
    batch, _ = scenes.batch([image])
    outputs = None
    if isinstance(model, Detector):
        batch = batch._replace(images=pixels(scenes, image))
        outputs = training_outputs(model, batch)
    priors = priors_of(head, outputs, batch)
    assignment = head.assign(outputs, batch, priors)
    objects = assignment.objects.numpy()
    ambiguity = ambiguity_of(assignment, batch.targets)
    ambiguous = ambiguity.ambiguous if ambiguity else np.zeros(objects.shape, bool)
    masks = [objects >= 0, ambiguous, (objects == IGNORED) & priors.valid.numpy()]

    levels = []
    for branch, boxes in enumerate(priors.boxes.expand(len(objects), -1, -1).numpy()):
        for start, end in pairwise(np.cumsum([0, *priors.counts])):
            name = f"stride {priors.strides[start]:.0f}" if prior_grid(head) else "the grid"
            if len(objects) > 1:
                name += f", branch {branch + 1}"
            levels.append(Level(name, *(boxes[start:end][mask[branch, start:end]] for mask in masks)))

    targets = batch.targets
    shown = targets.labels[0].numpy() >= 0
    unassigned = targets.is_object[0].numpy() & ~np.isin(np.arange(len(shown)), objects)
    quality = getattr(head.first_stage, "quality", None) or Quality()
    return Snapshot(
        targets.boxes[0].numpy()[shown],
        targets.ignore[0].numpy()[shown],
        unassigned[shown],
        levels,
        has_anchors,
        _target_map(quality, targets.boxes[0, targets.is_object[0]], scenes.sizes[image]),
        _likeliest_anchors(priors),
    )


def _likeliest_anchors(priors: Priors) -> NDArray[np.float32] | None:
    if priors.location_logits is None:
        return None
    logits = priors.location_logits[0].masked_fill(~priors.valid[0], -torch.inf)
    return priors.boxes[0, logits.argsort(descending=True)[:MAX_PREDICTED_ANCHORS]].numpy()


def _target_map(quality: Quality, boxes: torch.Tensor, size: NDArray) -> NDArray[np.float32] | None:
    """At each point, the quality's target for the smallest object around it."""
    cells = np.maximum(size * HEATMAP_CELLS // size.max(), 1).tolist()
    axes = [(torch.arange(count) + 0.5) * side / count for side, count in zip(size.tolist(), cells, strict=True)]
    points = torch.stack(torch.meshgrid(*axes, indexing="xy"), dim=-1)
    heatmap = quality.target_at(points, torch.zeros(4))  # of an empty box, so zero everywhere
    if heatmap is None:
        return None
    for box in boxes[area(boxes).argsort(descending=True)]:
        target = quality.target_at(points, box)
        assert target is not None
        heatmap = torch.where(target > 0, target, heatmap)
    return heatmap.numpy()
