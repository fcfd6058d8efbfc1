"""A comparison in tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from detectors.evaluation.names import METRICS
from detectors.evaluation.statistics import LEVEL
from detectors.evaluation.tide import ERROR_TYPES
from detectors.reports.details import TIDE_TITLE, compared_detail_tables
from detectors.reports.tables import Table, number
from detectors.tools.compare.answer import explanation
from detectors.tools.compare.comparison import Comparison, Ranking
from detectors.tools.compare.runs import text
from detectors.tools.compare.verdicts import Pair, mean_tide

COSTS = {  # heading, unit, digits
    "parameters": ("parameters (M)", 1e6, 2),
    "flops": ("GFLOPs", 1e9, 2),
    "priors_per_image": ("priors", 1, 0),
    "training_seconds": ("training (min)", 60, 1),
    "latency": ("latency (ms)", 1e-3, 1),
    "peak_memory": ("peak (GiB)", 2**30, 2),
}


def ranking_table(ranking: Ranking, metrics: Sequence[str] = METRICS[:3], costs: bool = True) -> Table:
    summaries = [group.summary() for group in ranking.groups]
    columns = {
        "variant": [row["label"] for row in summaries],
        "weights": [row["weights"] for row in summaries],
        "seeds": [str(len(row["seeds"]) or "-") for row in summaries],
    }
    if tuned := next((group.tuned for group in ranking.groups if group.tuned), None):
        columns[f"{tuned} by seed"] = [
            ", ".join(text(run.settings.get(tuned, "-")) for run in group.runs) for group in ranking.groups
        ]
    columns |= {key: [_spread(row, key) for row in summaries] for key in metrics}
    if costs:
        columns |= {title: [_spread(row, key, *how) for row in summaries] for key, (title, *how) in COSTS.items()}
    if any("paper_AP" in row for row in summaries):
        columns["published COCO AP"] = [number(row.get("paper_AP")) for row in summaries]
    run = ranking.groups[0].runs[0]
    where = f"{int(run.ranked.image_count):,} images at {run.metrics['max_detections']} detections each"
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    return Table(f"Mean ± standard deviation over seeds, on {where}", list(columns), rows)


def pair_table(comparison: Comparison, pairs: Sequence[Pair], explained: bool = True) -> Table:
    header = ["a", "b", "a is", "a - b", "interval", "weights"]
    rows = []
    for pair in pairs:
        low, high = pair.interval
        numbers = [f"{pair.delta:+z.3f}", f"{low:+z.3f} to {high:+z.3f}"]
        rows.append([pair.a.label, pair.b.label, pair.verdict, *numbers, _weights(pair)])
    if explained:
        header.append("why")
        rows = [[*row, explanation(pair)] for row, pair in zip(rows, pairs, strict=True)]
    count = len(comparison.pairs)
    intervals = f"{LEVEL:.0%} intervals that hold for all {count} pairs" if count > 1 else f"a {LEVEL:.0%} interval"
    return Table(f"Differences in AP, with {intervals}; equivalent is within ±{comparison.margin:g}", header, rows)


def tide_tables(ranking: Ranking) -> list[Table]:
    """TIDE sees nothing above IoU 0.5, so a last column has what the stricter thresholds cost."""
    loose = {group: (group.summary()["AP50_mean"] or 0) - group.ap for group in ranking.groups}
    lost = [
        [group.label, group.weights, *map(number, (*errors.values(), loose[group]))]
        for group in ranking.groups
        if (errors := mean_tide(group))
    ]
    differences = []
    for pair in ranking.featured:
        if errors := pair.tide():
            values = (*errors.values(), loose[pair.a] - loose[pair.b])
            differences.append([pair.a.label, pair.b.label, _weights(pair), *(f"{value:+z.3f}" for value in values)])
    columns = ["weights", *ERROR_TYPES, "loose boxes (AP50 - AP)"]
    return [
        Table(TIDE_TITLE, ["variant", *columns], lost),
        Table("How much more a loses than b", ["a", "b", *columns], differences),
    ]


def difference_table(comparison: Comparison, brief: bool = False) -> Table:
    """`brief` leaves out the parts' own settings, unless they are confounds."""
    groups = [group for group in comparison.groups if not group.is_file]
    rows = [
        [each["key"], "confound" if each["confound"] else "", *(each["values"][group.name] for group in groups)]
        for each in comparison.differences
        if not brief or each["confound"] or (each["key"].count(".") < 2 and not each["key"].endswith("_"))
    ]
    title = "What differs (the report has every setting)" if brief else "What differs"
    return Table(title, ["setting", "", *(group.label for group in groups)], rows)


def failed_table(comparison: Comparison) -> Table:
    rows = [[each["folder"], _gist(each["cause"])] for each in comparison.failed]
    return Table("Runs that failed or did not finish", ["folder", "cause"], rows)


def breakdown_tables(ranking: Ranking) -> list[Table]:
    """By class, shape and overlap, a column a group."""
    return compared_detail_tables(
        {f"{group.label} ({group.weights})": [run.metrics["details"] for run in group.runs] for group in ranking.groups}
    )


def class_tables(ranking: Ranking) -> list[Table]:
    """AP by class, turned so that it is taller than wide; none if there is no object."""
    found = [table for table in breakdown_tables(ranking) if table.title.startswith("AP by class")]
    return [table.transposed() if len(table.header) > len(table.rows) + 1 else table for table in found]


def _weights(pair: Pair) -> str:
    return " / ".join(dict.fromkeys([pair.a.weights, pair.b.weights]))


def _spread(row: Mapping[str, Any], key: str, unit: float = 1, digits: Any = 3) -> str:
    mean = row[f"{key}_mean"]
    deviation = row[f"{key}_std"]
    shown = number(None if mean is None else mean / unit, digits)
    return f"{shown} ± {number(deviation / unit, digits)}" if deviation else shown


def _gist(cause: str) -> str:
    return cause.splitlines()[-1 if cause.startswith("Traceback") else 0]
