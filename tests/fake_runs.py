"""Run folders of format 1 without any training: their detections are the labels, jittered."""

import copy
import json
import zlib
from functools import cache

import numpy as np
import yaml

from detectors.building import build
from detectors.cli.config import compose
from detectors.evaluation import Detections, Matching, details_of, score_of, write_results
from detectors.evaluation.ranked import RankedDetections


@cache
def experiment(*overrides):
    config = compose(overrides or ["data.limit=60"])
    return config, build(config["data"], "data", split="val")


def jittered(dataset, jitter, seed=0, recall=0.95, blind_to=None):
    """Sides move by `jitter` of the box's size. One false positive an image comes on top."""
    random = np.random.default_rng(seed)
    seen = np.flatnonzero((random.random(len(dataset.boxes)) < recall) & (dataset.labels != blind_to))
    boxes = dataset.boxes[seen] + random.normal(0, jitter, (len(seen), 4)) * np.tile(dataset.boxes[seen, 2:], 2)
    stray = random.uniform(0.1, 0.5, (len(dataset), 4)) * np.tile(dataset.sizes, 2)
    return Detections(
        np.concatenate([dataset.image_of_objects()[seen], np.arange(len(dataset))]),
        np.vstack([boxes, stray]),
        np.concatenate([random.uniform(0.4, 1, len(seen)), random.uniform(0, 0.6, len(dataset))]),
        np.concatenate([dataset.labels[seen], random.integers(len(dataset.classes), size=len(dataset))]),
    )


def write_run(parent, head, seed, jitter, lr=None, weights=None, study=None, pixels=None, data=(), **how):
    """With a `study`, `head` names the variant."""
    config, dataset = experiment(*data)
    config = copy.deepcopy(config) | {"seed": seed}
    config["backbone"]["weights"] = weights
    config["command"] = {"typed": [], "swept": ["variant" if study else "head", "seed"]}
    if study:
        config |= {"variant": head, "study": {"question": "Why?", "plots": ["variant"]} | study}
    else:
        config["choices"]["head"] = head
    if lr:
        config["recipe"]["lr"] = lr
        config["command"]["swept"].append("recipe.lr")
    record = {"format": 1, "code": "0", "versions": {}, "device": "cpu"}
    record["data"] = {"train": "0", "val": dataset.fingerprint()}
    if pixels:
        record["pixels"] = dict(zip(("train", "val"), pixels, strict=True))

    folder = parent / f"{head},{lr},{pixels},{seed}"
    folder.mkdir(parents=True)
    detections = jittered(dataset, jitter, zlib.crc32(folder.name.encode()), **how)
    matching = Matching.of(dataset, detections, 100)
    metrics = score_of(matching) | {"max_detections": 100, "processes": 1, "details": details_of(matching)}
    del metrics["details"]["tide"]
    history = {"training": [{"step": 1, "loss": 1.0}], "validation": [{"step": 1, "AP": metrics["AP"]}]}
    for name, content in {"run": record, "metrics": metrics, "history": history, "costs": {"latency": jitter}}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    write_results(folder / "detections.json", detections, dataset)
    RankedDetections.of(matching).save(folder / "matches.npz")
    return folder


def write_seeds(parent, head, jitter, **options):
    return [write_run(parent, head, seed, jitter, **options) for seed in range(3)]
