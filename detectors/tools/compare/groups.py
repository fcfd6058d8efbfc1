"""Runs that differ only by seed, with their names and their means."""

import json
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from detectors.evaluation.names import METRICS
from detectors.tools.compare.runs import UNSET, FinishedRun, text

COSTS = ("parameters", "flops", "priors_per_image", "training_seconds", "latency", "peak_memory")
_PLAIN_KEYS = ("variant", "head", "neck", "backbone", "file")  # their values need no key to be understood


@dataclass(frozen=True, eq=False)
class Group:
    """One variant: its runs, by seed."""

    values: dict[str, str]  # just enough settings to tell it from the other groups
    runs: list[FinishedRun]
    label: str = ""  # its short name, in every table and plot
    tuned: str | None = None  # the key whose value was chosen for each of its seeds

    @property
    def name(self) -> str:
        return ",".join(f"{key}={value}" for key, value in self.values.items())

    @property
    def is_file(self) -> bool:
        return self.runs[0].is_file

    @property
    def study(self) -> dict[str, Any]:
        return self.runs[0].study

    @property
    def ap(self) -> float:
        return statistics.fmean(run.ap for run in self.runs)

    @property
    def weights(self) -> str:
        """What its backbone started from."""
        return " and ".join(dict.fromkeys(map(_weights, self.runs)))

    def summary(self) -> dict[str, Any]:
        """Means and sample standard deviations over seeds; None where there are too few values."""
        row: dict[str, Any] = {"name": self.name, "label": self.label, "weights": self.weights, "runs": len(self.runs)}
        row["seeds"] = [run.seed for run in self.runs if not run.is_file]
        for key in (*METRICS, *COSTS):
            row[f"{key}_mean"], row[f"{key}_std"] = mean_and_std((r.metrics | r.costs).get(key) for r in self.runs)
        if self.study.get("paper_ap") is not None:
            row["paper_AP"] = self.study["paper_ap"]
        if self.tuned:
            row["tuned"] = [run.settings.get(self.tuned) for run in self.runs]
        row["max_detections"] = self.runs[0].metrics["max_detections"]
        return row | {"folders": [str(run.path) for run in self.runs]}


def mean_and_std(values: Iterable[float | None]) -> tuple[float | None, float | None]:
    defined = [value for value in values if value is not None]
    return statistics.fmean(defined) if defined else None, statistics.stdev(defined) if len(defined) > 1 else None


def group_runs(runs: Sequence[FinishedRun], tuned: str | None = None) -> tuple[list[Group], list[str]]:
    """The groups, and a note for each run that is left out."""
    by_settings: dict[str, dict[int, FinishedRun]] = {}
    notes = []
    for run in runs:
        first = by_settings.setdefault(json.dumps(run.settings, sort_keys=True), {}).setdefault(run.seed, run)
        if first is not run:
            notes.append(f"{run.path} repeats the settings and seed of {first.path}, and is left out.")
    members = [[by_seed[seed] for seed in sorted(by_seed)] for by_seed in by_settings.values()]
    keys = _naming_keys(members, tuned)
    return [Group({key: text(own[0].settings.get(key, UNSET)) for key in keys}, own) for own in members], notes


def with_labels(groups: Sequence[Group]) -> list[Group]:
    """`fcos lr=0.002` for head=fcos,recipe.lr=0.002. Groups that would share a short name keep their whole ones."""
    short = [" ".join(_short(*pair) for pair in group.values.items() if pair[1] != UNSET) for group in groups]
    counts = Counter(short)
    labels = [label if label and counts[label] == 1 else group.name for group, label in zip(groups, short, strict=True)]
    return [replace(group, label=label) for group, label in zip(groups, labels, strict=True)]


def _short(key: str, value: str) -> str:
    if key in _PLAIN_KEYS:
        return value
    last_word = key.replace("/", ".").rpartition(".")[2]
    return f"{last_word}={Path(value).name if Path(value).is_absolute() else value}"


def _naming_keys(members: list[list[FinishedRun]], tuned: str | None) -> list[str]:
    """Just enough keys to tell the groups apart: swept ones first, then the head, then typed ones, then any."""
    all_settings = [own[0].settings for own in members]
    swept = [key for own in members for run in own for key in run.keys("swept")]
    typed = [key for own in members for run in own for key in run.keys("typed")]
    deliberate = [key for key in (*swept, "head", *typed) if key != tuned]
    if tuned:  # after the others, so that variants tuned over different values stay apart
        deliberate.append(tuned)
    choices_first = sorted((key for own in all_settings for key in own), key=lambda key: "." in key)

    def told_apart(keys: list[str]) -> int:
        return len({json.dumps([own.get(key) for key in keys]) for own in all_settings})

    keys: list[str] = []
    for key in dict.fromkeys([*deliberate, *choices_first]):
        if told_apart([*keys, key]) > told_apart(keys):
            keys.append(key)
    return keys or ["head"]


def _weights(run: FinishedRun) -> str:
    if run.is_file:
        return "unknown"
    if run.config.get("init_from"):
        return f"from {Path(run.config['init_from']).name}"
    weights = run.config["backbone"].get("weights")
    return Path(weights).name if weights else "none"
