"""Error analysis: what a trained run's false negatives and false positives say about its anchors.

Both are counted at IoU 0.5, at the score threshold with the best F1.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detectors.evaluation import Detections, Matching, details_of
from detectors.heads import Sampler
from detectors.tools.anchors.changes import Change
from detectors.tools.assign.assignment import build_head, without_forcing
from detectors.tools.assign.assignment_stats import AssignmentStats, count_assignments, count_forced_and_unforced
from detectors.tools.assign.coverage import slices_of
from detectors.tools.assign.resized_labels import ResizedLabels

MIN_Z_SCORE = 2.5  # standard errors by which a slice's share must pass the other objects'
MAX_MISS_RATE = 0.8  # the share of objects missed past which every kind of error is common
MAJORITY = 0.5
MIN_FALSE_POSITIVES = 10
FEW_POSITIVES = 0.01  # the share of all positives below which a set of anchors hardly earns its place
SLICE_TEMPLATES = {"by_size": "objects of size {} px", "by_aspect_ratio": "objects of shape {}"}


def analyse_errors(
    config: Mapping[str, Any], scenes: ResizedLabels, detections: Detections, limit: int, changes: Sequence[Change] = ()
) -> list[dict[str, Any]]:
    """Findings on the missed objects, and one on the false positives.

    Args:
        scenes: all images of the split that `detections` are on.
        changes: to the anchors. Their effect on the missed objects is counted.
    """
    matching = Matching.of(scenes.dataset, detections, limit)
    details = details_of(matching)
    kept = matching.true_positives[0] & (matching.detections.scores >= (details["best_f1"]["threshold"] or 0))
    missed = ~np.isin(np.arange(len(scenes.boxes)), matching.objects[0, kept])
    share = missed[scenes.objects].mean()
    if share > MAX_MISS_RATE:
        return [
            _finding("misses", False, f"The run misses {share:.0%} of objects, too many to analyse. Train it longer.")
        ]
    num_classes = len(scenes.dataset.classes)
    head = build_head(config, num_classes)
    stats, unforced = count_forced_and_unforced(head, scenes)
    after = {}  # the objects that each change leaves unmatched
    for change in changes:
        (changed,) = count_assignments(without_forcing(build_head(change.applied(config), num_classes)), scenes)
        after[change.description] = ~changed.has_positive
    found = list(_misses(scenes, missed, ~unforced.has_positive, after))
    no_pattern = _finding(
        "misses", False, f"The run misses {share:.0%} of objects, and no size or shape clearly more often."
    )
    errors = {kind: count for kind, count in details["errors"].items() if kind != "missed"}
    return [
        *(found or [no_pattern]),
        _false_positives(errors, stats, scenes, head.first_stage.sampler) | {"false_alarms": errors},
    ]


def _finding(kind: str, worthwhile: bool, text: str) -> dict[str, Any]:
    return {"kind": kind, "worthwhile": worthwhile, "text": text}


def _false_positives(
    errors: Mapping[str, int], stats: AssignmentStats, scenes: ResizedLabels, sampler: Sampler
) -> dict[str, Any]:
    total = sum(errors.values())
    positives = int(stats.positives.sum())
    objects = scenes.objects.sum()
    listed = f"The {total:,} false positives are {', '.join(f'{count:,} {kind}' for kind, count in errors.items())}."
    if total >= MIN_FALSE_POSITIVES and errors["duplicate"] + errors["location"] > MAJORITY * total:
        rare = np.searchsorted(np.sort(stats.by_shape).cumsum(), FEW_POSITIVES * positives)
        text = (
            f"{listed} Most are extra boxes on real objects, a sign of too many priors or too loose a rule. An object "
            f"has {positives / objects:.1f} positives and {stats.ignored / objects:.1f} ignored priors, which learn "
            f"nothing and may fire; {rare} of the {len(stats.by_shape)} shapes together give under "
            f"{FEW_POSITIVES:.0%} of the positives. study=anchor_cost trains with fewer."
        )
        return _finding("too_many_anchors", True, text)
    if total >= MIN_FALSE_POSITIVES and errors["background"] > MAJORITY * total:
        negatives = (int(stats.priors.sum()) - positives - stats.ignored) / len(scenes.images)
        chosen = sampler.describe(negatives, positives / len(scenes.images))
        text = (
            f"{listed} Most are on background, a sign of poorly chosen negatives or of unlabelled objects. Of an "
            f"image's {negatives:,.0f} negatives, {chosen}. study=imbalance compares the samplers and losses."
        )
        return _finding("negatives", True, text)
    return _finding("false_alarms", False, f"{listed} That points neither to the priors nor to the negatives.")


def _misses(
    scenes: ResizedLabels,
    missed: NDArray[np.bool_],
    unmatched: NDArray[np.bool_],
    after: Mapping[str, NDArray[np.bool_]],
) -> Iterator[dict[str, Any]]:
    """Each size or shape that is missed clearly more than the rest, and whether it also lacks anchors."""
    objects = scenes.objects
    slices = slices_of(scenes)
    for key, template in SLICE_TEMPLATES.items():
        for index, name in enumerate(slices[key][0]):
            inside = objects & (slices[key][1] == index)
            rest = objects & (slices[key][1] != index)
            if not _stands_out(missed, inside, rest):
                continue
            text = f"The run misses {missed[inside].mean():.0%} of the {inside.sum():,} {template.format(name)}, and "
            text += f"{missed[rest].mean():.0%} of the rest. {unmatched[inside].mean():.0%} of them match no prior, "
            text += f"and {unmatched[rest].mean():.0%} of the rest"
            lacking = _stands_out(unmatched, inside, rest)
            best = min(after, key=lambda change: after[change][inside].sum(), default=None)
            if not lacking:
                text += ", so a lack of priors does not explain it."
            elif best and after[best][inside].sum() < unmatched[inside].sum():
                text += f"; {best} brings theirs to {after[best][inside].mean():.0%}."
            else:
                text += "; no change that was tried helps them."
            shares = {"missed": float(missed[inside].mean()), "unmatched": float(unmatched[inside].mean())}
            yield _finding("misses", lacking, text) | {"slice": name, **shares}


def _stands_out(values: NDArray[np.bool_], inside: NDArray[np.bool_], rest: NDArray[np.bool_]) -> bool:
    if not (inside.any() and rest.any()):
        return False
    share = values[inside | rest].mean()
    error = np.sqrt(share * (1 - share) * (1 / inside.sum() + 1 / rest.sum()))
    return bool(values[inside].mean() - values[rest].mean() > MIN_Z_SCORE * error)
