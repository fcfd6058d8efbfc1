"""What the diagnostics need of a head: its priors, its own `assign`, and which of the positives are ambiguous.

For two stages these are the RPN's. R counts a batch's rows: its images, once for each branch of the neck.
"""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from detectors.data.batch import Batch, Targets
from detectors.errors import UserError
from detectors.heads import Assigner, Assignment, Head, Predictions, Priors
from detectors.heads.priors import PriorGrid
from detectors.model import Detector, build_detector
from detectors.ops.boxes import sizes

_SMALLEST_BACKBONE = {"_target_": "detectors.backbones.ResNet", "depth": 10, "width": 8}


def build_head(config: Mapping[str, Any], num_classes: int) -> Head:
    """The experiment's head with 8 channels. It has the same priors and assigner, and is quick to build."""
    return build_detector(_SMALLEST_BACKBONE, config["neck"] | {"channels": 8}, config["head"], num_classes).head


def head_of(model: Head | Detector) -> Head:
    return model.head if isinstance(model, Detector) else model


def prior_grid(head: Head) -> PriorGrid | None:
    """None for a head whose priors do not sit on the feature maps' cells, such as YOLOv1."""
    return getattr(head.first_stage, "grid", None)


def predicts_anchors(head: Head) -> bool:
    return getattr(head.first_stage, "predicts_anchors", False)


def assigner_of(head: Head) -> Assigner:
    """For a head that has its rule in `assign` itself, the base class, which offers no variants."""
    return getattr(head.first_stage, "assigner", Assigner())


def with_assigner(head: Head, assigner: Any) -> Head:
    """A copy of the head that shares its weights."""
    variant = copy.deepcopy(head, {id(parameter): parameter for parameter in head.parameters()})
    variant.first_stage.assigner = assigner
    return variant


def without_forcing(head: Head) -> Head:
    """The head itself, if its assigner forces no matches."""
    own = assigner_of(head)
    return head if own.without_forcing() == own else with_assigner(head, own.without_forcing())


def priors_of(head: Head, outputs: Any, batch: Batch) -> Priors:
    """As in training. `outputs` is None for an untrained head."""
    priors = head.train().priors(outputs, batch)
    if priors is None:
        raise UserError(f"{type(head.first_stage).__name__} has no priors to show. Choose another head.")
    return priors


@torch.no_grad()
def training_outputs(model: Detector, batch: Batch) -> Any:
    return model.train()(batch.images)


def reliance_on_predictions(head: Head, batch: Batch) -> str | None:
    """What stands in for the network in an untrained head's assignment, where that matters."""
    if predicts_anchors(head):
        return "predicts its anchors. Here they are its base squares"
    read: set[str] = set()

    def watched(priors: Priors, targets: Targets, predictions: Predictions) -> Assignment:
        assignment = assigner_of(head)(priors, targets, predictions)
        read.update(predictions.computed)
        return assignment

    with_assigner(head, watched).train().assign(None, batch)
    if read:
        return f"assigns by its predicted {' and '.join(sorted(read))}. Here those come from the initial bias"
    return None


class Ambiguity(NamedTuple):
    """Where several objects wanted one prior."""

    ambiguous: NDArray[np.bool_]  # [R, N] positives that are a candidate of another object too
    other_class: NDArray[np.bool_]  # [R, N] those where such an object is of another class
    has_candidate: NDArray[np.bool_]  # [R, G] objects with a candidate, whether or not they got it


def ambiguity_of(assignment: Assignment, targets: Targets) -> Ambiguity | None:
    """None if the assignment does not give its candidates."""
    if assignment.candidates is None:
        return None
    objects = assignment.objects.numpy()
    labels = np.tile(targets.labels.numpy(), (len(objects) // len(targets.labels), 1))
    result = Ambiguity(np.zeros(objects.shape, bool), np.zeros(objects.shape, bool), np.zeros(labels.shape, bool))
    first_slot = 0
    for candidates in assignment.candidates():
        row, slot, prior = np.unravel_index(np.flatnonzero(candidates.numpy()), candidates.shape)
        row, slot, prior = np.stack([row, first_slot + slot, prior])[:, objects[row, prior] >= 0]
        lost = slot != objects[row, prior]
        other_class = labels[row, slot] != labels[row, objects[row, prior]]
        result.ambiguous[row[lost], prior[lost]] = True
        result.other_class[row[other_class], prior[other_class]] = True
        result.has_candidate[row, slot] = True
        first_slot += candidates.shape[1]
    return result


def in_first_cells(priors: Priors) -> NDArray[np.int64]:
    """[S] the index of each prior in each map's first cell."""
    starts = np.cumsum([0, *priors.counts])
    return np.concatenate([start + np.arange(count) for start, count in zip(starts, priors.per_cell, strict=False)])


def cell_shapes(priors: Priors) -> NDArray[np.float64]:
    """[S, 3] the stride, width and height of each prior of a cell, map by map, on the first image."""
    index = in_first_cells(priors)
    return np.column_stack([priors.strides[index], sizes(priors.boxes[0, index])]).astype(np.float64)
