"""Tables of `detectors.evaluation.details`, for one run or for groups of runs side by side."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from detectors.reports.tables import Table, number

Details = Mapping[str, Any]
MOST_CLASSES = 100
MOST_IN_MATRIX = 12
MOST_CONFUSIONS = 10  # that a table shows; metrics.json has them all

_SLICES = {"by_class": "class", "by_aspect_ratio": "width:height", "by_overlap": "IoU with another object"}
TIDE_TITLE = "AP50 lost to each kind of error (TIDE)"
_AT_BEST = "at the best threshold and IoU 0.5"
_SUMMARIES = {  # title, digits
    "voc": ("By Pascal VOC's rules", 3),
    "best_f1": ("Best F1 at IoU 0.5", 3),
    "errors": (f"Errors {_AT_BEST}", 0),
}


def detail_tables(details: Details) -> list[Table]:
    tables = []
    for key, heading in _SLICES.items():
        names, note = shown_slices(details[key])
        rows = [
            [name, number(details[key][name]["objects"], 0)]
            + [number(details[key][name][metric]) for metric in ("AP", "AP50", "AR")]
            for name in names
        ]
        tables.append(Table(f"By {heading}{note}", [heading, "objects", "AP", "AP50", "AR"], rows))
    for key, (title, digits) in (_SUMMARIES | {"tide": (TIDE_TITLE, 3)}).items():
        tables.append(Table(title, list(details[key]), [[number(value, digits) for value in details[key].values()]]))
    tables += _confusion_matrix("", [details]) or [_commonest_confusions({"count": [details]}, digits=0)]
    return [table for table in tables if table.rows]


def compared_detail_tables(groups: Mapping[str, Sequence[Details]]) -> list[Table]:
    """`groups` holds each seed's details by group name. Values are means over seeds, a column a group."""
    groups = {name: runs for name, runs in groups.items() if runs}

    def means(*keys: str, digits: int = 3) -> list[str]:
        return [number(_mean(_at(run, keys) for run in runs), digits) for runs in groups.values()]

    def merged(key: str) -> dict[str, Any]:
        return {name: value for runs in groups.values() for run in runs for name, value in run[key].items()}

    tables = []
    for key, heading in _SLICES.items():
        slices = merged(key)
        names, note = shown_slices(slices)
        for metric in ("AP", "AR"):
            rows = [[name, number(slices[name]["objects"], 0), *means(key, name, metric)] for name in names]
            tables.append(Table(f"{metric} by {heading}{note}", [heading, "objects", *groups], rows))
    for key, (title, digits) in _SUMMARIES.items():
        rows = [[name, *means(key, name, digits=max(digits, 1))] for name in merged(key)]
        tables.append(Table(title, ["", *groups], rows))
    matrices = [table for name, runs in groups.items() for table in _confusion_matrix(f" of {name}", runs)]
    return [table for table in tables + (matrices or [_commonest_confusions(groups, digits=1)]) if table.rows]


def shown_slices(slices: Mapping[str, Any]) -> tuple[list[str], str]:
    """The names that get a row, and what the title must add."""
    if len(slices) <= MOST_CLASSES:
        return list(slices), ""
    names = sorted(slices, key=lambda name: -slices[name]["objects"])[:MOST_CLASSES]
    return names, f": the {MOST_CLASSES} commonest of {len(slices):,}"


def _confusion_matrix(whose: str, runs: Sequence[Details]) -> list[Table]:
    """One table, or none where it would be too wide to read."""
    cells = _summed_cells(runs)
    classes = list(
        dict.fromkeys([*runs[0]["by_class"], *(name for pair in cells for name in pair if name is not None)])
    )
    if not 0 < len(classes) <= MOST_IN_MATRIX:
        return []
    rows = [
        [label, *(number(cells[truth, guess] / len(runs), int(len(runs) > 1)) for guess in [*classes, None])]
        for label, truth in zip([*classes, "(no object)"], [*classes, None], strict=True)
    ]
    return [Table(f"Confusion{whose} {_AT_BEST}", ["object \\ detected as", *classes, "(missed)"], rows)]


def _commonest_confusions(groups: Mapping[str, Sequence[Details]], digits: int) -> Table:
    by_group = [(_summed_cells(runs), len(runs)) for runs in groups.values()]
    overall = _summed_cells(run for runs in groups.values() for run in runs)
    pairs = [(truth, guess) for (truth, guess), _ in overall.most_common() if truth != guess]
    rows = [
        [*pair, *(number(cells[pair] / runs, digits) for cells, runs in by_group)]
        for pair in [pair for pair in pairs if None not in pair][:MOST_CONFUSIONS]
    ]
    return Table(f"Commonest confusions {_AT_BEST}", ["object", "detected as", *groups], rows)


def _summed_cells(runs: Iterable[Details]) -> Counter:
    cells: Counter = Counter()
    for run in runs:
        cells.update({(cell["object"], cell["detected"]): cell["count"] for cell in run["confusion"]})
    return cells


def _at(details: Any, keys: Sequence[str]) -> float | None:
    for key in keys[:-1]:
        details = details.get(key, {})
    return details.get(keys[-1])


def _mean(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None
