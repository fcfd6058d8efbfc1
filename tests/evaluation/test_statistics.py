import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.interval_coverage import NOISES, STUDIES, study_rates, trial
from detectors.data import generate_shapes
from detectors.evaluation import Detections, Matching, score
from detectors.evaluation.ranked import RankedDetections
from detectors.evaluation.seed_noise import NO_SEEDS, SeedNoise, SeedVariance
from detectors.evaluation.statistics import Difference, bootstrap_weights


def noisy_detections(dataset, random):
    source = random.integers(len(dataset.boxes), size=3 * len(dataset.boxes))
    boxes = dataset.boxes[source] * random.normal(1, 0.08, (len(source), 4))
    labels = np.where(random.random(len(source)) < 0.8, dataset.labels[source], 0)
    return Detections(dataset.image_of_objects()[source], boxes, random.random(len(source)), labels)


@given(st.integers(0, 1000))
def test_ap_on_a_resample_equals_pycocotools_on_copied_images(seed):
    random = np.random.default_rng(seed)
    dataset = generate_shapes("val", val_images=8, seed=seed)
    dataset = replace(dataset, ignore=random.random(len(dataset.boxes)) < 0.15)
    found = noisy_detections(dataset, random)
    weights = random.multinomial(8, [1 / 8] * 8)
    drawn = np.repeat(np.arange(8), weights)
    objects = np.concatenate([np.flatnonzero(dataset.image_of_objects() == image) for image in drawn])
    columns = {name: getattr(dataset, name)[objects] for name in ("boxes", "areas", "labels", "ignore", "crowd")}
    copied = replace(dataset, starts=np.cumsum([0, *np.diff(dataset.starts)[drawn]]), **columns)
    images, rows = np.nonzero(drawn[:, None] == found.images)
    expected = score(
        copied, Detections(images, found.boxes[rows], found.scores[rows], found.labels[rows]), 5, "pycocotools"
    )

    matches = RankedDetections.of(Matching.of(dataset, found, 5))
    whole = score(dataset, found, 5, "pycocotools")
    assert matches.ap(np.stack([np.ones(8), weights])) == pytest.approx([whole["AP"], expected["AP"] or 0])
    assert matches.precision_curve().mean() == pytest.approx(whole["AP50"])


def test_a_resample_scores_the_same_alone_as_among_hundreds():
    dataset = generate_shapes("val", val_images=60)
    matches = RankedDetections.of(Matching.of(dataset, noisy_detections(dataset, np.random.default_rng(0)), 100))
    weights = bootstrap_weights(len(dataset))
    alone = [matches.ap(row[None])[0] for row in weights]
    assert matches.ap(weights).tolist() == pytest.approx(alone) and np.std(alone) > 0


def scores(values, wobble=0.0, first_seed=0):
    """Runs with these APs, which all move by +-wobble on two resamples."""
    return {seed: np.array([value, value - wobble, value + wobble]) for seed, value in enumerate(values, first_seed)}


def seed_noise(**variants):
    return SeedNoise({name: dict(enumerate(values)) for name, values in variants.items()})


def difference(a, b, comparisons=1):
    ap = {name: {seed: own[0] for seed, own in side.items()} for name, side in (("a", a), ("b", b))}
    return Difference.of(a, b, SeedNoise(ap).of_difference("a", "b"), comparisons)


@pytest.mark.parametrize(
    ("study", "least_power", "most_false_alarms"),
    [("equal noise", 0.80, 0.05), ("one variant 5 times as noisy", 0.65, 0.075)],
)
def test_five_variants_and_three_seeds_find_four_deviations_with_few_false_alarms(
    study, least_power, most_false_alarms
):
    rates = study_rates(*STUDIES[study], trials=10_000)
    print(study, rates)
    assert rates["baseline"].power >= least_power
    assert rates["baseline"].false_alarms <= most_false_alarms
    assert rates["all pairs"].false_alarms <= most_false_alarms


def test_moderated_variances_by_hand():
    # Variances 1 and 100 have the geometric mean 10, and on 2 degrees of freedom log s² is low by Euler's constant.
    noise = seed_noise(quiet=[-1, 0, 1], noisy=[10, -10, 0])
    quiet = (10 * math.exp(np.euler_gamma) + 1) / 2
    assert noise.variants["quiet"][:2] == pytest.approx((quiet / 3, 4))
    assert noise.variants["noisy"][:2] == pytest.approx((100 / 3, 4))  # it is not lowered
    assert noise.of_difference("quiet", "noisy") == pytest.approx(((quiet + 100) / 3, 4, 3, False))


def test_a_variant_whose_seeds_tie_borrows_the_others_noise():
    assert seed_noise(a=[1, 1, 1], b=[0, 1, 2], c=[1, 2, 0]).variants["a"].variance > 0.05
    assert seed_noise(a=[1, 1], b=[2, 2]).of_difference("a", "b").variance == 0


def test_seeds_that_move_both_sides_give_the_paired_t_interval_with_bonferronis_correction():
    a = [0.45, 0.53, 0.60]
    b = [0.42, 0.49, 0.57]
    for comparisons in (1, 3):
        found = difference(scores(a), scores(b), comparisons)
        expected = stats.ttest_rel(a, b).confidence_interval(1 - 0.05 / comparisons)
        assert (found.delta - found.half_width(), found.delta + found.half_width()) == pytest.approx(expected)
    assert difference(scores(a), scores(b)).verdict() == "better"
    assert difference(scores(b), scores(a)).verdict() == "worse"
    unpaired = difference(scores(a), scores(b, first_seed=7))
    assert (unpaired.seeds.paired, unpaired.verdict()) == (False, "not resolved")


@pytest.mark.parametrize(
    ("delta", "half_width", "verdict"),
    [
        (0.010, 0.005, "equivalent"),  # though the interval excludes zero
        (-0.010, 0.005, "equivalent"),
        (0.000, 0.019, "equivalent"),
        (0.016, 0.005, "better"),
        (-0.016, 0.005, "worse"),
        (0.010, 0.015, "not resolved"),
    ],
)
def test_equivalent_wins_within_the_margin(delta, half_width, verdict):
    assert Difference(delta, NO_SEEDS, (half_width / 1.96) ** 2).verdict() == verdict


def test_image_noise_that_all_seeds_share_asks_for_images():
    found = difference(scores([0.52] * 5, wobble=0.01), scores([0.5] * 5))
    assert found.half_width() == pytest.approx(1.96 * 0.01 * math.sqrt(2), rel=1e-3)
    seeds, images = found.needed(images=100)
    assert (found.verdict(), found.limited_by, seeds) == ("not resolved", "images", None)
    assert 192 < images < 203  # (0.0277 / 0.02)² times as many, in steps of 5%


def test_seeds_needed_by_hand():
    # The differences have mean 0.1 and deviation 0.1. t / sqrt(n) is 1.05 at 6 seeds, and 0.92 at 7.
    found = Difference(0.1, SeedVariance(0.1**2 / 3, 2, 3), 0)
    assert (found.limited_by, found.needed(images=100)) == ("seeds", (7, None))


def test_where_neither_would_do_alone_the_advice_is_both():
    found = Difference(0.03, SeedVariance(0.03**2, 4, 3), 0.02**2)
    seeds, images = found.needed(images=300)
    assert found.half_width(seeds / 3, images / 300) < 0.03 < found.half_width((seeds - 1) / 3, (seeds - 1) / 3)


def test_one_seed_resolves_nothing():
    found = difference(scores([0.9], wobble=0.01), scores([0.1]))
    assert (found.verdict(), found.seeds) == ("not resolved", None)
    assert found.delta - found.half_width() > 0.7


@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_a_true_zero_is_covered_95_times_in_100(seeds):
    random = np.random.default_rng(0)
    verdicts = [trial(random, seeds, noise).verdict(0) for noise in NOISES.values() for _ in range(130)]
    assert 0.92 <= verdicts.count("not resolved") / len(verdicts) <= 0.98  # 0.95, give or take three standard errors


def test_a_planted_gap_is_found():
    random = np.random.default_rng(0)
    assert sum(trial(random, 5, NOISES["both"], advantage=1).verdict() == "better" for _ in range(30)) >= 27
