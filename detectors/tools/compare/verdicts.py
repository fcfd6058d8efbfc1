"""The verdict on each pair of groups, or the reason to withhold it."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from detectors.evaluation.seed_noise import NO_SEEDS, SeedNoise, SeedVariance
from detectors.evaluation.statistics import Difference, bootstrap_weights
from detectors.evaluation.tide import ERROR_TYPES
from detectors.tools.compare.groups import Group, mean_and_std
from detectors.tools.compare.tuning import VARIANCE_FACTOR

LEAST_AP = 0.02  # below this, a detector has learnt next to nothing
COLLAPSED = 0.5  # a seed has collapsed below this share of the other seeds' median AP
ZERO_AP = 0.001  # of a class,
ENOUGH_OBJECTS = 20  # which is no accident with so many objects


@dataclass(frozen=True)
class Pair:
    """`a` against `b`."""

    a: Group
    b: Group
    difference: Difference
    verdict: str  # better, worse, equivalent, not resolved or withheld
    reason: str | None = None  # why it is withheld
    seeds_needed: int | None = None  # in all, to resolve it
    images_needed: int | None = None

    @property
    def delta(self) -> float:
        return self.difference.delta

    @property
    def interval(self) -> tuple[float, float]:
        half_width = self.difference.half_width()
        return self.delta - half_width, self.delta + half_width

    def tide(self) -> dict[str, float] | None:
        """How much more AP50 `a` loses to each kind of error than `b` does."""
        first = mean_tide(self.a)
        second = mean_tide(self.b)
        return {name: first[name] - second[name] for name in ERROR_TYPES} if first and second else None

    def as_json(self) -> dict[str, Any]:
        seeds = self.difference.seeds
        return {
            "a": self.a.name,
            "b": self.b.name,
            "weights": [self.a.weights, self.b.weights],
            "delta": self.delta,
            "low": self.interval[0],
            "high": self.interval[1],
            "verdict": self.verdict,
            "reason": self.reason,
            "paired": seeds is not None and seeds.paired,
            "seed_noise_known": seeds is not None,
            "seed_error": None if seeds is None else math.sqrt(seeds.variance),
            "image_error": math.sqrt(self.difference.image_variance),
            "limited_by": self.difference.limited_by,
            "seeds_needed": self.seeds_needed,
            "images_needed": self.images_needed,
            "tide": self.tide(),
        }


def judge(
    groups: Sequence[Group], matchups: Sequence[tuple[Group, Group]], comparisons: int, margin: float
) -> list[Pair]:
    """All `groups` were scored alike, and lend each other their seed noise. `comparisons` counts all the report's."""
    images = int(groups[0].runs[0].ranked.image_count)
    weights = bootstrap_weights(images)
    compared = {group for matchup in matchups for group in matchup}
    scores = {group: {run.seed: run.ranked.ap(weights) for run in group.runs} for group in compared}
    noise = _seed_noise([group for group in groups if not _training_failure(group)])

    pairs = []
    for a, b in matchups:
        failure = _training_failure(a) or _training_failure(b)
        seeds = _seed_variance(_seed_noise([a, b]) if failure else noise, a, b)
        difference = Difference.of(scores[a], scores[b], seeds, comparisons)
        if reason := failure or _unlearnt_classes(a, b):
            pairs.append(Pair(a, b, difference, "withheld", reason))
        elif (verdict := difference.verdict(margin)) == "not resolved":
            pairs.append(Pair(a, b, difference, verdict, None, *difference.needed(images, margin)))
        else:
            pairs.append(Pair(a, b, difference, verdict))
    return pairs


def mean_tide(group: Group) -> dict[str, float] | None:
    """The mean over seeds; None unless every one has it."""
    each = [run.metrics["details"].get("tide") for run in group.runs]
    if not all(own and None not in own.values() for own in each):
        return None
    return {name: statistics.fmean(own[name] for own in each) for name in ERROR_TYPES}


def _seed_noise(groups: Sequence[Group]) -> SeedNoise:
    return SeedNoise({group.name: {run.seed: run.ap for run in group.runs} for group in groups})


def _seed_variance(noise: SeedNoise, a: Group, b: Group) -> SeedVariance | None:
    """A results file is one given detector, so only the other side has seed noise."""
    trained = [group.name for group in (a, b) if not group.is_file]
    if not trained:
        return NO_SEEDS
    seeds = noise.of_difference(*trained) if len(trained) == 2 else noise.variants.get(trained[0])
    if seeds and (a.tuned or b.tuned):
        return seeds._replace(variance=VARIANCE_FACTOR * seeds.variance)
    return seeds


def _training_failure(group: Group) -> str | None:
    if group.ap < LEAST_AP:
        return f"{group.label} has learnt next to nothing (AP {group.ap:.3f})"
    worst, *others = sorted(group.runs, key=lambda run: run.ap)
    if others and worst.ap < COLLAPSED * (usual := statistics.median(run.ap for run in others)):
        return f"seed {worst.seed} of {group.label} has collapsed (AP {worst.ap:.3f} against {usual:.3f})"
    return None


def _unlearnt_classes(a: Group, b: Group) -> str | None:
    def scores_zero(group: Group, name: str) -> bool:
        mean, _ = mean_and_std(run.metrics["details"]["by_class"][name]["AP"] for run in group.runs)
        return (mean or 0) < ZERO_AP

    classes = a.runs[0].metrics["details"]["by_class"]
    common = [name for name, metrics in classes.items() if metrics["objects"] >= ENOUGH_OBJECTS]
    unlearnt = [name for name in common if scores_zero(a, name) and scores_zero(b, name)]
    if not unlearnt:
        return None
    first = f"{unlearnt[0]} ({classes[unlearnt[0]]['objects']:,} objects)"
    more = f" and {len(unlearnt) - 1} more" if unlearnt[1:] else ""
    return f"both sides score zero on the class {first}{more}"
