"""Combinations of a dense head's parts that make no sense, each refused with its reason."""

from collections.abc import Sequence

from detectors.errors import require
from detectors.heads.assigners.base import Assigner
from detectors.heads.coders import CellCoder, Coder
from detectors.heads.losses.classification import ClassLoss, ObjectSoftmaxLoss
from detectors.heads.losses.localization import BoxLoss, DarknetLoss, Objectness, Quality
from detectors.heads.priors import Prior
from detectors.heads.samplers import Positives, Sampler


def check_parts(
    prior: Prior,
    assigner: Assigner,
    coder: Coder,
    sampler: Sampler,
    class_loss: ClassLoss,
    box_loss: BoxLoss,
    quality: Quality | None,
    densify: Sequence[int],
) -> None:
    for group, part in (("assigner", assigner), ("coder", coder)):
        require(
            prior.is_anchor or not part.needs_anchors,
            f"{type(part).__name__} needs anchors, but the priors are points, which have no width or height. "
            f"Choose another head/{group}, or anchors such as head/prior=square.",
        )
    require(prior.is_anchor or not densify, "head.densify repeats small anchors, but the priors are points.")
    require(
        assigner.max_offset <= coder.max_offset,
        f"{type(assigner).__name__} picks priors further from an object's center than this coder's sigmoid can reach. "
        "Choose a YOLO assigner and coder that belong together, or head/coder=deltas.",
    )
    require(
        type(coder).encode is not Coder.encode or not box_loss.needs_encode,
        f"{type(box_loss).__name__} compares codes, but {type(coder).__name__} has no `encode`. "
        "Choose a loss on the decoded box, such as head/box_loss=giou.",
    )
    require(
        isinstance(coder, CellCoder) or not isinstance(box_loss, DarknetLoss),
        "head/box_loss=darknet is defined on YOLO's sigmoid codes. Choose another box loss, or head/coder=cell.",
    )
    require(
        isinstance(quality, Objectness)
        or not (isinstance(sampler, Positives) or isinstance(class_loss, ObjectSoftmaxLoss)),
        "Nothing would learn the background: head/sampler=positives and head/class_loss=object_softmax leave that to "
        "objectness. Choose head/quality=objectness, or another sampler and class loss.",
    )
