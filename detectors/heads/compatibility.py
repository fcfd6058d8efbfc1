"""Combinations of a dense head's parts that make no sense, each refused with its reason."""

from collections.abc import Sequence

from detectors.errors import require
from detectors.heads.assigners.base import Assigner
from detectors.heads.box_losses import BoxLoss, DarknetLoss
from detectors.heads.class_losses import ClassLoss, ObjectSoftmaxLoss
from detectors.heads.coders import CellCoder, Coder
from detectors.heads.priors import Prior
from detectors.heads.quality import Objectness, Quality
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
        assigner.reach <= coder.reach,
        f"{type(assigner).__name__} picks priors further from an object's centre than this coder's sigmoid can reach. "
        "Choose a YOLO assigner and coder that belong together, or head/coder=deltas.",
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
