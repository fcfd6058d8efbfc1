"""From folders and results files to ranked groups and verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from detectors.data import Dataset, read_coco_labels
from detectors.errors import UserError, first_line, require
from detectors.evaluation import detection_limit
from detectors.evaluation.numbering import Numbering
from detectors.evaluation.results import AUTO
from detectors.evaluation.statistics import MARGIN
from detectors.tools.compare import matchups
from detectors.tools.compare.differences import differences
from detectors.tools.compare.groups import Group, group_runs, with_labels
from detectors.tools.compare.rescoring import results_group, validation_split, with_tide
from detectors.tools.compare.runs import find_runs, text
from detectors.tools.compare.tuning import tune
from detectors.tools.compare.verdicts import Pair, judge, mean_tide

NO_BASELINE = "null"


@dataclass(frozen=True)
class Ranking:
    """Groups that were scored alike, best first, and the verdicts among them."""

    groups: list[Group]
    pairs: list[Pair]
    design: str  # `baseline`, `steps` or `all pairs`
    dataset: Dataset | None  # the validation split, if it could be read

    @property
    def featured(self) -> list[Pair]:
        """The pairs that the answer and the plots show: of all pairs, only those of the best group."""
        return [pair for pair in self.pairs if self.design != "all pairs" or pair.a is self.groups[0]]


@dataclass(frozen=True)
class Comparison:
    """Everything that `compare` reports."""

    rankings: list[Ranking]
    margin: float
    differences: list[dict[str, Any]]
    failed: list[dict[str, str]]
    notes: list[str]

    @property
    def groups(self) -> list[Group]:
        return [group for ranking in self.rankings for group in ranking.groups]

    @property
    def pairs(self) -> list[Pair]:
        return [pair for ranking in self.rankings for pair in ranking.pairs]

    def as_json(self) -> dict[str, Any]:
        groups = [
            group.summary() | {"tide": mean_tide(group), "ranking": number}
            for number, ranking in enumerate(self.rankings)
            for group in ranking.groups
        ]
        pairs = [pair.as_json() for pair in self.pairs]
        return {"groups": groups, "pairs": pairs} | {key: x for key, x in vars(self).items() if key != "rankings"}


def compare(
    paths: Sequence[Path],
    baseline: str | None = None,
    margin: float = MARGIN,
    tuned: str | None = None,
    data_root: Path | None = None,
    annotations: Path | None = None,
    numbering: Numbering = AUTO,
) -> Comparison:
    """Compares the runs under some folders, and any COCO results files among `paths`.

    Args:
        baseline: the group that each other is compared with, or NO_BASELINE for every pair. By default a study's own.
        margin: differences within it are `equivalent`.
        tuned: a swept key, at whose best value each variant is compared.
        data_root: where the runs' data is, if it has moved.
        annotations: the labels for results files, where there are no runs to name them.
        numbering: how the results files' ids relate to the labels'.
    """
    require(0 <= margin < 1, f"margin={margin} must be a fraction of AP from 0 to 1, such as {MARGIN}.")
    files = list(dict.fromkeys(path.resolve() for path in paths if path.is_file()))
    runs, failed = find_runs([path for path in paths if not path.is_file()])
    require(not (runs and annotations), "Runs name their own labels: leave out annotations=. data.root= moves them.")
    groups, notes = group_runs(runs, tuned)
    if tuned:
        groups, tuning_notes = tune(groups, tuned)
        notes += tuning_notes
    notes += _uneven_seeds(groups)

    datasets: dict[tuple, Dataset | None] = {}
    for scoring, run in {run.scoring: run for run in runs}.items():
        try:
            datasets[scoring] = validation_split(run, data_root)
        except (UserError, OSError) as error:
            problem = f"The runs' validation data cannot be read. {first_line(error)}"
            require(not files, f"{problem}\nResults files are scored on it: give its folder as data.root=PATH.")
            notes.append(f"{problem} With data.root=PATH the report gains the failure browser.")
            datasets[scoring] = None
    if annotations:
        labels = read_coco_labels(annotations)
        datasets[labels.fingerprint(), detection_limit(labels, None)] = labels
    if len(datasets) > 1:
        notes.append("Runs whose validation data, pixels or detection limits differ are ranked apart.")
    groups = [_with_tide(group, datasets[group.runs[0].scoring], notes) for group in groups]
    settings = differences(groups, tuned)
    groups += _results_groups(files, datasets, numbering, notes)
    groups = sorted(with_labels(groups), key=lambda group: -group.ap)
    return Comparison(_rankings(groups, datasets, baseline, margin), margin, settings, failed, notes)


def _rankings(
    groups: list[Group], datasets: dict[tuple, Dataset | None], baseline: str | None, margin: float
) -> list[Ranking]:
    by_scoring: dict[tuple, list[Group]] = {}
    for group in groups:
        by_scoring.setdefault(group.runs[0].scoring, []).append(group)
    chosen = matchups.named(groups, baseline) if groups and baseline and baseline != NO_BASELINE else None

    def plan(own: list[Group]) -> tuple[matchups.Matchups, str]:
        if chosen:
            return matchups.against(own, [chosen] if chosen in own else []), "baseline"
        if baseline is None and (found := matchups.of_study(own)):
            return found, "steps" if "changes" in found[0][0].study else "baseline"
        return matchups.all_pairs(own), "all pairs"

    plans = {scoring: plan(own) for scoring, own in by_scoring.items()}
    count = sum(len(pairs) for pairs, _ in plans.values())
    return [
        Ranking(by_scoring[scoring], judge(by_scoring[scoring], pairs, count, margin), design, datasets[scoring])
        for scoring, (pairs, design) in plans.items()
    ]


def _results_groups(
    files: list[Path], datasets: dict[tuple, Dataset | None], numbering: Numbering, notes: list[str]
) -> list[Group]:
    if not files:
        return []
    require(datasets, f"{files[0]} needs labels to be scored on: add a folder of runs, or annotations=FILE.")
    require(len(datasets) == 1, f"These runs were scored in several ways, so {files[0]} cannot join them. Give fewer.")
    ((scoring, dataset),) = datasets.items()
    assert dataset is not None
    options = [[file.stem for file in files], [f"{file.parent.name}/{file.stem}" for file in files]]
    names = next((own for own in options if len(set(own)) == len(files)), list(map(str, files)))
    return [
        results_group(file, name, dataset, scoring, numbering, notes.extend)
        for file, name in zip(files, names, strict=True)
    ]


def _with_tide(group: Group, dataset: Dataset | None, notes: list[str]) -> Group:
    if dataset is None:
        return group
    try:
        return replace(group, runs=[with_tide(run, dataset) for run in group.runs])
    except UserError as error:
        notes.append(f"{group.name} has no TIDE errors. {first_line(error)}")
        return group


def _uneven_seeds(groups: Sequence[Group]) -> list[str]:
    return [
        f"The seeds of {group.name} differ in their {fact.replace('_', ' ')}."
        for group in groups
        for fact in ("code", "versions", "device", "starting_weights", "modules")
        if len({text(run.record[fact]) for run in group.runs if fact in run.record}) > 1
    ]
