"""How often `compare` finds a true difference, and how often a false one, in two simulations.

    python benchmarks/interval_coverage.py [TRIALS]

The first has seed noise alone: each run's AP is a normal draw. The second simulates detectors on a new validation set
in each trial. A detector finds an object with a chance that depends on the image, on the image and the head together,
and on the seed; true and false positives get overlapping scores.
"""

import itertools
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detectors.evaluation.ranked import RankedDetections
from detectors.evaluation.seed_noise import SeedNoise
from detectors.evaluation.statistics import Difference, bootstrap_weights

GAP = 4  # standard deviations of a quiet variant's own seed noise
# Each variant's standard deviation, the baseline's first; and that of an effect that a seed has on all.
STUDIES: dict[str, tuple[list[float], float]] = {
    "equal noise": ([1, 1, 1, 1, 1], 0),
    "one variant 5 times as noisy": ([1, 1, 1, 1, 5], 0),
    "the baseline 5 times as noisy": ([5, 1, 1, 1, 1], 0),
    "one variant 10 times as quiet": ([1, 1, 1, 1, 0.1], 0),
    "a shared seed effect of 3": ([1, 1, 1, 1, 1], 3),
    "two variants": ([1, 1], 0),
    "two variants, one 5 times as noisy": ([1, 5], 0),
}
IMAGES = 100
WEIGHTS = bootstrap_weights(IMAGES, 100)
NOISES = {  # standard deviations, in logits, of a seed's effect and of a head's luck on an image
    "mostly seeds": (0.5, 0.2),
    "both": (0.15, 0.7),
    "mostly images": (0.02, 1.0),
}


class Rates(NamedTuple):
    """Shares of the trials."""

    power: float  # a GAP between the first two variants is found
    false_alarms: float  # with no gap anywhere, some interval excludes zero


def study_rates(deviations: Sequence[float], shared: float, trials: int, seeds: int = 3) -> dict[str, Rates]:
    """Against the `baseline`, and for `all pairs`. A gap moves an interval but does not widen it."""
    random = np.random.default_rng(0)
    pairs = list(itertools.combinations(map(str, range(len(deviations))), 2))
    families = {"baseline": pairs[: len(deviations) - 1], "all pairs": pairs}
    outcomes: dict[str, list[tuple[bool, bool]]] = {name: [] for name in families}
    for _ in range(trials):
        ap = random.normal(0, deviations, (seeds, len(deviations))).T + random.normal(0, shared, seeds)
        noise = SeedNoise({str(variant): dict(enumerate(own)) for variant, own in enumerate(ap)})
        means = dict(zip(noise.variants, ap.mean(1).tolist(), strict=True))
        for name, family in families.items():
            found = [Difference(means[b] - means[a], noise.of_difference(a, b), 0, len(family)) for a, b in family]
            false_alarm = any(each.verdict(margin=0) != "not resolved" for each in found)
            outcomes[name].append((found[0].delta + GAP > found[0].half_width(), false_alarm))
    return {name: Rates(*np.mean(own, axis=0).tolist()) for name, own in outcomes.items()}


def trial(random: np.random.Generator, seeds: int, noise: tuple[float, float], advantage: float = 0) -> Difference:
    """With no `advantage` the two heads are alike in distribution, so the true gap is zero."""
    objects = np.repeat(np.arange(IMAGES), 1 + random.poisson(2, IMAGES))
    difficulty = random.normal(0, 1, IMAGES)
    shared_luck = random.normal(0, noise[0] / 2, seeds)
    heads = []
    for skill in (advantage, 0):
        on_image = 0.5 + skill - difficulty + random.normal(0, noise[1], IMAGES)
        luck = shared_luck + random.normal(0, noise[0], seeds)
        heads.append({seed: _run(random, objects, on_image + luck[seed]).ap(WEIGHTS) for seed in range(seeds)})
    ap = {name: {seed: own[0] for seed, own in head.items()} for name, head in zip("ab", heads, strict=True)}
    return Difference.of(heads[0], heads[1], SeedNoise(ap).of_difference("a", "b"))


def _run(random: np.random.Generator, objects: np.ndarray, logits: np.ndarray) -> RankedDetections:
    found = objects[random.logistic(size=len(objects)) < logits[objects]]
    images = np.concatenate([found, random.integers(IMAGES, size=IMAGES)])
    correct = np.arange(len(images)) < len(found)
    scores = random.normal(2.0 * correct)
    order = np.argsort(-scores)
    correct = correct[None, order]
    labelled = np.array(["thing"]), np.array(IMAGES), objects, 0 * objects
    return RankedDetections(*labelled, images[order], 0 * images, scores[order], correct, np.ones_like(correct))


def main(trials: int) -> None:
    print("study, finds the gap and any false alarm against the baseline, the same for all pairs")
    for name, (deviations, shared) in STUDIES.items():
        rates = study_rates(deviations, shared, 20 * trials)
        print(name, *(f"{share:.1%}" for each in rates.values() for share in each), sep=", ", flush=True)
    random = np.random.default_rng(0)
    print("noise, seeds, covers a true zero, mean planted gap, finds it")
    for name, noise in NOISES.items():
        for seeds in (2, 3, 5):
            covered = np.mean([trial(random, seeds, noise).verdict(0) == "not resolved" for _ in range(trials)])
            planted = [trial(random, seeds, noise, advantage=1) for _ in range(trials // 5)]
            size, found = np.mean([(each.delta, each.verdict(0) == "better") for each in planted], axis=0)
            print(f"{name}, {seeds}, {covered:.1%}, {size:.2f}, {found:.0%}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
