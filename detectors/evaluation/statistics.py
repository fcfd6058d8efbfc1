"""An interval for a difference in AP that allows for both the seeds and the validation images, and its verdict.

docs/comparing.md has the method and its error rates. S is the number of seeds, R of bootstrap resamples, I of images.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from detectors.evaluation.seed_noise import SeedVariance

LEVEL = 0.95
MARGIN = 0.02  # of AP: a smaller difference does not matter
RESAMPLES = 300
MOST_GROWTH_ALONE = 10  # times the seeds or the images; past this, the advice is to add both
MOST_GROWTH = 100  # past this, "add more" is no advice

Scores = Mapping[int, NDArray]  # seed -> [1 + R] AP on the validation set, then on each resample of it


def bootstrap_weights(images: int, resamples: int = RESAMPLES) -> NDArray[np.int64]:
    """[1 + R, I] how often each image is drawn: once each, then with replacement. All runs get the same draws."""
    draws = np.random.default_rng(0).multinomial(images, np.full(images, 1 / images), resamples)
    return np.vstack([np.ones(images, np.int64), draws])


@dataclass(frozen=True)
class Difference:
    """The mean AP of one variant less another's, and the two parts of its variance."""

    delta: float
    seeds: SeedVariance | None  # None where a side has one seed
    image_variance: float
    comparisons: int = 1  # all their intervals hold together at LEVEL (Bonferroni)

    @staticmethod
    def of(a: Scores, b: Scores, seeds: SeedVariance | None, comparisons: int = 1) -> "Difference":
        first = np.array([a[seed] for seed in sorted(a)])  # [S, 1 + R]
        second = np.array([b[seed] for seed in sorted(b)])
        deltas = first.mean(0) - second.mean(0)
        image_variance = deltas[1:].var(ddof=1)
        if seeds:  # how single runs fare on single images is in the seeds' variance already
            samples = [first - second] if seeds.paired else [first, second]
            image_variance -= sum(_seed_by_image_variance(sample[:, 1:]) for sample in samples)
        return Difference(float(deltas[0]), seeds, max(float(image_variance), 0.0), comparisons)

    @property
    def limited_by(self) -> str:
        """The larger source of noise."""
        return "seeds" if self.seeds is None or self.seeds.variance > self.image_variance else "images"

    def half_width(self, seed_growth: float = 1, image_growth: float = 1) -> float:
        """Of the interval; or what it would be with so many times the seeds and the images."""
        quantile = 1 - (1 - LEVEL) / self.comparisons / 2
        image_variance = self.image_variance / image_growth
        if self.seeds is None or not self.seeds.variance:
            return float(ndtri(quantile) * math.sqrt(image_variance))
        seed_variance = self.seeds.variance / seed_growth
        df = self.seeds.df + self.seeds.seed_count * (seed_growth - 1)
        # Satterthwaite's degrees of freedom are too many whenever a few seeds agree by chance, so the seeds' share of
        # the variance is first raised by the factor t / z.
        raised = seed_variance * stdtrit(df, quantile) / ndtri(quantile)
        share = max(raised / (raised + image_variance), 1e-4)
        return float(stdtrit(df / share**2, quantile) * math.sqrt(seed_variance + image_variance))

    def verdict(self, margin: float = MARGIN) -> str:
        if self.seeds is None:
            return "not resolved"
        half_width = self.half_width()
        if abs(self.delta) + half_width < margin:
            return "equivalent"
        if abs(self.delta) <= half_width:
            return "not resolved"
        return "better" if self.delta > 0 else "worse"

    def needed(self, images: int, margin: float = MARGIN) -> tuple[int | None, int | None]:
        """The seeds and the images in all that would give a difference of this size a verdict.

        One is None where there is no need to add to it, and both are where no number within reach would do.
        """
        if self.seeds is None:
            return None, None
        target = max(abs(self.delta), margin - abs(self.delta))
        count = max(self.seeds.seed_count, 1)
        steps = np.unique(np.ceil(count * np.geomspace(1, MOST_GROWTH, 200))) / count  # whole numbers of seeds
        if self.limited_by == "seeds":
            plans = [(growth, 1.0) for growth in steps[steps <= MOST_GROWTH_ALONE]]
        else:
            plans = [(1.0, growth) for growth in np.geomspace(1, MOST_GROWTH_ALONE, 50)]
        plans += [(growth if self.seeds.seed_count else 1.0, growth) for growth in steps]
        for seed_growth, image_growth in plans:
            if self.half_width(seed_growth, image_growth) < target:
                seeds_needed = round(count * seed_growth) if seed_growth > 1 else None
                images_needed = math.ceil(images * image_growth) if image_growth > 1 else None
                return seeds_needed, images_needed
        return None, None


def _seed_by_image_variance(resampled: NDArray) -> float:
    """From AP [S, R]: the part of the mean's bootstrap variance that differs from seed to seed."""
    if len(resampled) < 2:
        return 0.0
    centered = resampled - resampled.mean(1, keepdims=True)
    return centered.var(0, ddof=1).mean() / len(resampled)
