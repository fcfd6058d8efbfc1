"""`eval.py detections=...` beside pycocotools, each as a whole process, on detections made from your labels.

    python benchmarks/scoring.py instances_val2017.json [ROUNDS]

Each image gets 100 detections. pycocotools gives its twelve figures; `eval.py` must agree, and also gives its details.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detectors.data import Dataset, read_coco_labels
from detectors.evaluation import Detections, write_results
from detectors.evaluation.names import METRICS

EVAL = Path(__file__).resolve().parent.parent / "eval.py"
PYCOCOTOOLS = """
import sys
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
truth = COCO(sys.argv[1])
evaluation = COCOeval(truth, truth.loadRes(sys.argv[2]), "bbox")
evaluation.evaluate()
evaluation.accumulate()
evaluation.summarize()
print(evaluation.stats.tolist())
"""
# A process starts with its parent's peak memory as its own, so a small one stands between.
STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run([sys.executable, *sys.argv[1:]]).returncode
usage, mebibyte = resource.getrusage(resource.RUSAGE_CHILDREN), 2**20 if sys.platform == "darwin" else 2**10
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / mebibyte)
sys.exit(status)
"""


class Cost(NamedTuple):
    wall: float  # seconds
    cpu: float  # seconds, user and system
    memory: float  # MiB at the peak


def timed(*arguments: object) -> tuple[Cost, list[str]]:
    """What `python ARGUMENTS` costs, and the lines of its standard output."""
    command = [sys.executable, "-c", STOPWATCH, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    *lines, cost = done.stdout.splitlines()
    return Cost(*map(float, cost.split())), lines


def plausible_detections(dataset: Dataset, per_image: int = 100, seed: int = 0) -> Detections:
    """Like a fair detector's with a low score floor: a close and confident box on most objects, then ever looser
    boxes and wrong classes around them, and boxes on the background."""
    random = np.random.default_rng(seed)
    counts = np.diff(dataset.starts)
    images, turns = np.divmod(np.arange(len(dataset) * per_image), per_image)
    visits, places = np.divmod(turns, np.maximum(counts[images], 1))  # an image's objects are visited in turn
    on_object = (counts[images] > 0) & (random.random(len(images)) < np.where(visits == 0, 0.85, 0.6))
    anywhere = random.integers(len(dataset.boxes), size=(2, len(images)))
    sources = np.where(on_object, dataset.starts[images] + places, anywhere[0])

    looseness = random.uniform(0.3, 1, len(images)) * np.where(visits == 0, 0.15, 0.6)
    noise = random.normal(0, looseness, (4, len(images))).T
    (corners, sides) = np.hsplit(dataset.boxes[sources], 2)
    boxes = np.hstack([corners + sides * noise[:, :2], sides * np.exp(noise[:, 2:])])
    right_class = random.random(len(images)) < np.where(visits == 0, 0.9, 0.5)
    labels = dataset.labels[np.where(right_class, sources, anywhere[1])]
    logits = random.normal(-3 + 3.5 * (on_object & (visits == 0)) - 2 * looseness)
    return Detections(images, boxes.round(3), (1 / (1 + np.exp(-logits))).round(7), labels)


def main(labels: Path, rounds: int) -> None:
    dataset = read_coco_labels(labels)
    detections = plausible_detections(dataset)
    costs = []
    print(f"{len(dataset):,} images, {len(dataset.boxes):,} boxes, {len(detections):,} detections")
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "detections.json")
        write_results(results, detections, dataset)
        settings = f"detections={results}", f"annotations={labels}", f"output_dir={folder}", "test.max_detections=100"
        for _ in range(rounds):
            ours, _ = timed(EVAL, *settings)
            theirs, printed = timed("-c", PYCOCOTOOLS, labels, results)
            costs.append([ours, theirs])
        metrics = json.loads(Path(folder, "metrics.json").read_text(encoding="utf-8"))

    figures = [-1 if metrics[name] is None else metrics[name] for name in METRICS]
    difference = np.abs(np.subtract(figures, json.loads(printed[-1]))).max()
    print(f"AP {metrics['AP']:.3f}; the twelve figures differ by at most {difference:.0e}. Medians of {rounds}:")
    medians = np.median(costs, axis=0)
    print(f"{'':<12}{'wall s':>10}{'CPU s':>10}{'peak MiB':>10}")
    for name, row in zip(("eval.py", "pycocotools", "ratio"), [*medians, medians[1] / medians[0]], strict=True):
        print(f"{name:<12}" + "".join(f"{value:>10.2f}" for value in row))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 3)
