"""Finds finished runs under some folders, and reads them."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from detectors.data import Dataset
from detectors.errors import UserError, require
from detectors.evaluation import Detections
from detectors.evaluation.ranked import RankedDetections
from detectors.evaluation.results import OWN_IDS, read_results
from detectors.runs.run_folder import RunFolder
from detectors.runs.settings import settings

UNSET = "(unset)"
DATA_KEYS = {"train": "training data", "val": "validation data"}


@dataclass(frozen=True)
class FinishedRun:
    """One run's results. Another tool's results file is a run too, with nothing but its detections and metrics."""

    path: Path
    seed: int
    settings: dict[str, Any]  # by dotted key, without the seed; a group's choice is under its own name, as typed
    metrics: dict[str, Any]
    ranked: RankedDetections
    scoring: tuple[Any, ...]  # only runs that agree in this may be compared
    config: dict[str, Any] = field(default_factory=dict)
    record: dict[str, Any] = field(default_factory=dict)
    costs: dict[str, Any] = field(default_factory=dict)
    history: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    given: Detections | None = None  # a results file's, which are read once

    @staticmethod
    def read(folder: RunFolder) -> "FinishedRun":
        record = folder.record()
        config = folder.read("config.yaml")
        metrics = folder.read("metrics.json")
        own = {key.removeprefix("choices."): value for key, value in settings(config).items()}
        own |= {key: record["data"][split] for split, key in DATA_KEYS.items()}
        own |= {f"code of {module}": digest for module, digest in record.get("modules", {}).items()}
        own |= {f"file of {key}": digest for key, digest in record.get("starting_weights", {}).items()}
        own["test.max_detections"] = metrics["max_detections"]
        return FinishedRun(
            path=folder.path,
            seed=own.pop("seed"),
            settings=own,
            metrics=metrics,
            ranked=RankedDetections.load(folder.path / "matches.npz"),
            scoring=(record["data"]["val"], metrics["max_detections"]),
            config=config,
            record=record,
            costs=folder.read("costs.json"),
            history=folder.read("history.json"),
        )

    @property
    def is_file(self) -> bool:
        return self.given is not None

    def detections(self, dataset: Dataset) -> Detections:
        return read_results(self.path / "detections.json", dataset, OWN_IDS) if self.given is None else self.given

    @property
    def ap(self) -> float:
        return self.metrics["AP"] or 0.0

    @property
    def study(self) -> dict[str, Any]:
        """Its study's `question`, `plots` and `baseline`, and this variant's `position`, `paper_ap` and `changes`."""
        return self.config.get("study") or {}

    def keys(self, kind: str) -> list[str]:
        """The keys that were `typed` or `swept` on its command line."""
        return self.config.get("command", {}).get(kind, [])


def find_runs(folders: Sequence[Path]) -> tuple[list[FinishedRun], list[dict[str, str]]]:
    """The finished runs, and the folder and cause of each other one."""
    paths: set[Path] = set()
    for folder in folders:
        require(folder.is_dir(), f"{folder} does not exist. Give folders of runs or sweeps, or COCO results files.")
        found = {file.parent.resolve() for name in ("run.json", "error.txt") for file in folder.rglob(name)}
        require(found, f"{folder} holds no runs. Give the output_dir of a run or a sweep.")
        paths |= found
    runs = []
    failed = []
    for run in map(RunFolder, sorted(paths)):
        try:
            require(run.finished, run.failure or "Not finished: it is running, or was stopped.")
            runs.append(FinishedRun.read(run))
        except UserError as error:
            failed.append({"folder": str(run.path), "cause": str(error)})
    for split in DATA_KEYS:
        runs = _split_by_pixels(runs, split)
    return [_with_keys_added_since(run, runs) for run in runs], failed


def _with_keys_added_since(run: FinishedRun, runs: Sequence[FinishedRun]) -> FinishedRun:
    """A key that an upgrade added, and that nobody typed, does not make a newer seed another variant."""
    newer = [
        other.settings
        for other in runs
        if other.record["code"] != run.record["code"]
        and other.settings.items() > run.settings.items()
        and not (other.settings.keys() - run.settings.keys()) & {*other.keys("typed"), *other.keys("swept")}
    ]
    return replace(run, settings=max(newer, key=len)) if newer else run


def _split_by_pixels(runs: Sequence[FinishedRun], split: str) -> list[FinishedRun]:
    """Where one set of labels came with several sets of pixels, each is other data, and is ranked apart.

    A run that recorded no pixels goes with the others if they agree, and stands apart if they do not.
    """
    pixels = [run.record.get("pixels", {}).get(split) for run in runs]
    seen = defaultdict(set)
    for run, own in zip(runs, pixels, strict=True):
        if own is not None:
            seen[run.record["data"][split]].add(own)
    result = []
    for run, own in zip(runs, pixels, strict=True):
        labels = run.record["data"][split]
        if len(seen[labels]) > 1:
            data = f"{labels} with pixels {own or 'unknown'}"
            run = replace(run, settings=run.settings | {DATA_KEYS[split]: data}, scoring=(*run.scoring, data))
        result.append(run)
    return result


def is_within(key: str, parent: str) -> bool:
    """Whether a setting is `parent` itself or one of its own, as head.assigner.radius is within head/assigner."""
    return f"{key.replace('/', '.')}.".startswith(f"{parent.replace('/', '.')}.")


def text(value: Any) -> str:
    """A value as it would be typed."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
