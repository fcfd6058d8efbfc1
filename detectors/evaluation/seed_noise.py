"""How much AP varies from seed to seed, estimated for all variants together by empirical Bayes, as in limma.

Three seeds say little about one variant's variance, but the variants of a study are much alike in it. So each sample
variance is moderated: averaged with the typical one. V is the number of variants, and S of seeds.
"""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import digamma, fdtri

PRIOR_DF = 2  # the typical variance's weight. limma estimates it, which takes far more variants than a study has.
PAIRING_LEVEL = 0.025  # of the test for an effect that a seed has on all variants alike


class SeedVariance(NamedTuple):
    """The variance that the seeds give to a mean AP, or to a difference of two."""

    variance: float
    df: float  # degrees of freedom
    seed_count: int  # on the side that has fewer
    paired: bool = False


NO_SEEDS = SeedVariance(0.0, np.inf, 0)  # for detectors that are given, not trained


class SeedNoise:
    """The seed variance of each variant that has two seeds or more, and of their differences.

    Args:
        ap: each variant's AP by seed.
    """

    def __init__(self, ap: Mapping[str, Mapping[int, float]]) -> None:
        values = {name: np.array([own[seed] for seed in sorted(own)]) for name, own in ap.items() if len(own) > 1}
        self.total_df = sum(len(own) - 1 for own in values.values())
        self.variants = dict(zip(values, _moderated(list(values.values()), self.total_df), strict=True))

        by_seeds = defaultdict(list)
        for name in values:
            by_seeds[frozenset(ap[name])].append(name)
        self.paired: dict[frozenset[str], SeedVariance] = {}
        for seeds, names in by_seeds.items():
            if len(names) > 1 and _seeds_act_alike(np.array([values[name] for name in names])):
                pairs = list(itertools.combinations(names, 2))
                residual_df = (len(names) - 1) * (len(seeds) - 1)
                variances = _moderated([values[a] - values[b] for a, b in pairs], residual_df)
                for pair, variance in zip(pairs, variances, strict=True):
                    self.paired[frozenset(pair)] = variance._replace(paired=True)

    def of_difference(self, a: str, b: str) -> SeedVariance | None:
        """None if either has a single seed."""
        if frozenset((a, b)) in self.paired:
            return self.paired[frozenset((a, b))]
        if a not in self.variants or b not in self.variants:
            return None
        sides = (self.variants[a], self.variants[b])
        variance = sum(side.variance for side in sides)
        welch_df = variance**2 / sum(side.variance**2 / side.df for side in sides) if variance else self.total_df
        return SeedVariance(variance, min(welch_df, self.total_df), min(side.seed_count for side in sides))


def _moderated(samples: Sequence[NDArray], total_df: int) -> list[SeedVariance]:
    """The variance of each sample's mean. No estimate gets more degrees of freedom than all the data have."""
    counts = np.array([len(sample) for sample in samples])
    variances = np.array([sample.var(ddof=1) for sample in samples])
    df = counts - 1
    if len(samples) > 1 and variances.any():
        floored = np.maximum(variances, np.median(variances[variances > 0]) / 100)  # a tie must not make it zero
        typical = np.exp(np.mean(np.log(floored) - digamma(df / 2) + np.log(df / 2)))  # unbiased on the log scale
        # A variance is never lowered: the one noisy variant of a study would then raise most of the false alarms.
        variances = np.maximum(variances, (PRIOR_DF * typical + df * variances) / (PRIOR_DF + df))
        df = np.minimum(df + PRIOR_DF, total_df)
    return list(map(SeedVariance, (variances / counts).tolist(), df.tolist(), counts.tolist()))


def _seeds_act_alike(ap: NDArray) -> bool:
    """The F test for the seeds' main effect in AP [V, S]. Without one, pairing only costs degrees of freedom."""
    variants, seeds = ap.shape
    residuals = ap - ap.mean(0) - ap.mean(1, keepdims=True) + ap.mean()
    residual_df = (variants - 1) * (seeds - 1)
    critical = fdtri(seeds - 1, residual_df, 1 - PAIRING_LEVEL)
    return bool(variants * ap.mean(0).var(ddof=1) > critical * (residuals**2).sum() / residual_df)
