"""What needs the validation split itself: other tools' results files, and TIDE for runs that did not store it."""

from dataclasses import replace
from pathlib import Path

from detectors.building import build, foreign_targets
from detectors.data import Dataset
from detectors.errors import require
from detectors.evaluation import Matching, details_of, read_results, score_of
from detectors.evaluation.numbering import Note, Numbering
from detectors.evaluation.ranked import RankedDetections
from detectors.evaluation.tide import tide
from detectors.runs.settings import moved_data
from detectors.tools.compare.groups import Group
from detectors.tools.compare.runs import FinishedRun


def validation_split(run: FinishedRun, root: Path | None = None) -> Dataset:
    """The very data that the run was scored on, read from `root` if it has moved."""
    data = run.config["data"]
    require(not any(foreign_targets(data)), f"{run.path} was read by {data['_target_']}, which compare does not run.")
    if root is not None and "root" in data:
        data = moved_data(data, {"root": str(root)})
    dataset = build(data, "data", split="val").with_classes(run.ranked.classes.tolist())
    require(dataset.fingerprint() == run.record["data"]["val"], f"Its labels are not those that {run.path} had.")
    return dataset


def results_group(file: Path, name: str, dataset: Dataset, scoring: tuple, numbering: Numbering, note: Note) -> Group:
    """A COCO results file as one more variant. `scoring` is that of the runs that it joins."""
    limit = scoring[1]
    detections = read_results(file, dataset, numbering, note=note)
    matching = Matching.of(dataset, detections, limit)
    metrics = score_of(matching) | {"max_detections": limit, "details": details_of(matching)}
    run = FinishedRun(file, 0, {}, metrics, RankedDetections.of(matching), scoring, given=detections)
    return Group({"file": name}, [run])


def with_tide(run: FinishedRun, dataset: Dataset) -> FinishedRun:
    details = run.metrics["details"]
    if "tide" in details:
        return run
    matching = Matching.of(dataset, run.detections(dataset), run.metrics["max_detections"])
    return replace(run, metrics=run.metrics | {"details": details | {"tide": tide(matching)}})
