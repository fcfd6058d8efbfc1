"""Is a gap in AP real? An interval that allows for both the seeds and the validation images. docs/comparing.md has
the method and how often it is right."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

RESAMPLES = 300
MOST_SEEDS = 200  # past this, "more seeds" is no advice

Scores = Mapping[int, NDArray]  # seed -> [1 + R] AP on the validation set, then on each resample of it


def resample_weights(images: int, resamples: int = RESAMPLES) -> NDArray[np.int64]:
    """[1 + R, I] how often each image is drawn: once each, then with replacement. All runs get the same draws."""
    draws = np.random.default_rng(0).multinomial(images, np.full(images, 1 / images), resamples)
    return np.vstack([np.ones(images, np.int64), draws])


@dataclass(frozen=True)
class Gap:
    delta: float  # a's mean AP less b's
    low: float
    high: float
    verdict: str  # better, worse or not resolved
    paired: bool
    seed_noise_known: bool  # if not, the interval allows for the images alone
    seeds_needed: int | None  # for an unresolved gap of this size; None if no number would do


def gap(a: Scores, b: Scores, pairs: int = 1, level: float = 0.95) -> Gap:
    """`pairs` is how many gaps are being looked at. All their intervals hold together at `level` (Bonferroni)."""
    paired, seeds = a.keys() == b.keys(), min(len(a), len(b))
    sides = np.array([a[seed] for seed in sorted(a)]), -np.array([b[seed] for seed in sorted(b)])
    samples = [sides[0] + sides[1]] if paired else list(sides)  # each [seeds, 1 + R]; their means add up to the gap
    delta, resampled = (total := np.sum([x.mean(0) for x in samples], axis=0))[0], total[1:]
    quantile = 1 - (1 - level) / pairs / 2
    if seeds < 2:
        half = ndtri(quantile) * resampled.std(ddof=1)
        return Gap(float(delta), float(delta - half), float(delta + half), "not resolved", paired, False, None)

    seed_variance = sum(x[:, 0].var(ddof=1) / len(x) for x in samples)
    # How single runs fare on single images shows in both variances, so it is taken out of this one.
    counted_twice = sum((x[:, 1:] - x[:, 1:].mean(1, keepdims=True)).var(0, ddof=1).mean() / len(x) for x in samples)
    image_variance = max(resampled.var(ddof=1) - counted_twice, 0)
    half = _half_width(seed_variance, image_variance, seeds, quantile)
    verdict = "not resolved" if abs(delta) <= half else "better" if delta > 0 else "worse"
    enough = (
        count
        for count in range(seeds + 1, MOST_SEEDS + 1)
        if _half_width(seed_variance * seeds / count, image_variance, count, quantile) < abs(delta)
    )
    needed = next(enough, None) if verdict == "not resolved" else None
    return Gap(float(delta), float(delta - half), float(delta + half), verdict, paired, True, needed)


def _half_width(seed_variance: float, image_variance: float, seeds: int, quantile: float) -> float:
    """Student's t with Welch and Satterthwaite's degrees of freedom. With two or three seeds their formula is too
    hopeful whenever the seeds agree by chance, so the seeds' share is first raised by the factor t / z."""
    raised = seed_variance * stdtrit(seeds - 1, quantile) / ndtri(quantile)
    share = raised / (raised + image_variance) if raised else 0
    return stdtrit((seeds - 1) / max(share, 1e-4) ** 2, quantile) * math.sqrt(seed_variance + image_variance)
