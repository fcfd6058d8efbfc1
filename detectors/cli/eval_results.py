"""`eval.py detections=FILE`: any tool's results, scored without torch. Its keys are in configs/_results.yaml."""

from dataclasses import fields
from typing import Any

from detectors.building import build
from detectors.cli import terminal
from detectors.cli.config import Config, given_keys
from detectors.data import read_coco_labels
from detectors.errors import require
from detectors.evaluation import Matching, Numbering, details_of, detection_limit, read_results, score_of
from detectors.evaluation.metrics import limit_problems

USAGE = "Give checkpoint=RUN, or detections=FILE with annotations=FILE."


def score_file(config: Config) -> dict[str, Any]:
    for key in given_keys(config["test"]):
        require(key == "max_detections", f"test.{key} applies to a checkpoint; a results file is scored as it is.")
    numbering = Numbering(**{field.name: config[field.name] for field in fields(Numbering)})
    if config["annotations"]:
        dataset = read_coco_labels(config["annotations"])
    else:
        require("_target_" in config["data"], USAGE)
        dataset = build(given_keys(config["data"]), "data", split=config["split"])
    terminal.note(dataset.problems)
    limit = detection_limit(dataset, config["test"]["max_detections"])
    terminal.note(limit_problems(dataset, limit))
    detections = read_results(config["detections"], dataset, numbering, config["row_format"], terminal.note)
    matching = Matching.of(dataset, detections, limit)
    return score_of(matching, config["evaluator"]) | {"max_detections": limit, "details": details_of(matching)}
