"""How often `compare`'s interval holds the true gap, on simulated detectors whose true gap is known.

    python benchmarks/interval_coverage.py [TRIALS]

Each trial draws a new validation set and new seeds. A detector finds an object with a chance that depends on the
image, on the image and the head together, and on the seed; hits and false alarms get overlapping scores.
"""

import sys

import numpy as np

from detectors.evaluation.matches import Matches
from detectors.evaluation.statistics import Gap, gap, resample_weights

IMAGES = 100
WEIGHTS = resample_weights(IMAGES, 100)
NOISES = {  # standard deviations, in logits, of a seed's effect and of a head's luck on an image
    "mostly seeds": (0.5, 0.2),
    "both": (0.15, 0.7),
    "mostly images": (0.02, 1.0),
}


def trial(random: np.random.Generator, seeds: int, noise: tuple[float, float], advantage: float = 0) -> Gap:
    """With no `advantage` the two heads are alike in distribution, so the true gap is zero."""
    objects = np.repeat(np.arange(IMAGES), 1 + random.poisson(2, IMAGES))
    difficulty, shared_luck = random.normal(0, 1, IMAGES), random.normal(0, noise[0] / 2, seeds)
    heads = []
    for skill in (advantage, 0):
        on_image = 0.5 + skill - difficulty + random.normal(0, noise[1], IMAGES)
        luck = shared_luck + random.normal(0, noise[0], seeds)
        heads.append({seed: _run(random, objects, on_image + luck[seed]).ap(WEIGHTS) for seed in range(seeds)})
    return gap(heads[0], heads[1])


def _run(random: np.random.Generator, objects: np.ndarray, logits: np.ndarray) -> Matches:
    found = objects[random.logistic(size=len(objects)) < logits[objects]]
    images = np.concatenate([found, random.integers(IMAGES, size=IMAGES)])
    hits = np.arange(len(images)) < len(found)
    scores = random.normal(2.0 * hits)
    order = np.argsort(-scores)
    hits = hits[None, order]
    labelled = np.array(["thing"]), np.array(IMAGES), objects, 0 * objects
    return Matches(*labelled, images[order], 0 * images, scores[order], hits, np.ones_like(hits))


def main(trials: int) -> None:
    random = np.random.default_rng(0)
    print("noise, seeds, covers a true zero, mean planted gap, finds it")
    for name, noise in NOISES.items():
        for seeds in (2, 3, 5):
            covered = np.mean([trial(random, seeds, noise).verdict == "not resolved" for _ in range(trials)])
            planted = [trial(random, seeds, noise, advantage=1) for _ in range(trials // 5)]
            size, found = np.mean([(each.delta, each.verdict == "better") for each in planted], axis=0)
            print(f"{name}, {seeds}, {covered:.1%}, {size:.2f}, {found:.0%}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
