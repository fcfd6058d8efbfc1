"""`anchorlab assign`'s tables and its chart. `results` holds each head's `coverage.coverage`, by name."""

import math
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from detectors.reports import plots
from detectors.reports.details import shown_slices
from detectors.reports.tables import Table, number, percent
from detectors.tools.assign.coverage import SIZES

Results = Mapping[str, Mapping[str, Any]]
SLICES = {"by_size": "size (px)", "by_aspect_ratio": "width:height", "by_class": "class"}
ABLATION_METRICS = {"ambiguous": "ambiguous", "ambiguous_other_class": "classes differ", "recall": "recall"}
SWITCH_NAMES = {"level_ranges": "level ranges", "sub_box": "center sampling"}
METRICS = {
    "recall": ("best possible recall", percent),
    "recall_unforced": ("  without forced matches", percent),
    "lost_in_contests": ("objects that lose all candidates", percent),
    "ambiguous": ("ambiguous positives", percent),
    "ambiguous_other_class": ("  where the classes differ", percent),
    "positives_per_object": ("positives per object", lambda value: number(value, 1)),
    "negatives_per_positive": ("negatives per positive", lambda value: number(value, 0)),
    "ignored_per_positive": ("ignored per positive", lambda value: number(value, 1)),
    "priors_per_image": ("priors per image", lambda value: number(value, 0)),
    "seconds_per_image": ("assigning an image on this CPU (ms)", lambda value: number(1000 * value, 1)),
    "bytes_per_image": ("  its peak memory (MiB)", lambda value: number(value / 2**20, 1)),
}


def assignment_tables(results: Results) -> list[Table]:
    tables = []
    for key, heading in reversed(SLICES.items()):  # the longest first, so that the main metrics end up in view
        slices = _merged(results, key)
        names, note = shown_slices(slices)
        rows = [
            [name, _objects(results, key, name), *(_recall(result[key].get(name)) for result in results.values())]
            for name in names
        ]
        title = f"Best possible recall by {heading}{note}; in brackets, without forced matches"
        tables.append(Table(title, [heading, "objects", *results], rows))
    levels = [
        [
            name,
            *(number(level[key], 0) for key in ("stride", "priors_per_image", "objects")),
            percent(level["share_of_positives"]),
        ]
        for name, result in results.items()
        for level in result["levels"]
    ]
    tables.append(Table("Load by level", ["head", "stride", "priors", "objects", "share of positives"], levels))
    for name, result in results.items():
        if ablations := result["ambiguity"]:
            switches = [key for key in ablations[0] if key not in ("images", *ABLATION_METRICS)]
            header = [*(SWITCH_NAMES.get(key, key) for key in switches), *ABLATION_METRICS.values()]
            title = f"Ambiguity of {name} and its variants, on {ablations[0]['images']:,} images"
            tables.append(Table(title, header, [_ablation(row, switches) for row in ablations]))
    rows = [
        [label, *("-" if result[key] is None else shown(result[key]) for result in results.values())]
        for key, (label, shown) in METRICS.items()
    ]
    return [*tables, Table("Assignment", ["", *results], rows)]


def _merged(results: Results, key: str) -> dict[str, Any]:
    """All heads' slices, in order. Side by side at several image sizes, they may have different ones."""
    merged = {name: each for result in results.values() for name, each in result[key].items()}
    return {name: merged[name] for name in (SIZES if key == "by_size" else merged) if name in merged}


def _objects(results: Results, key: str, name: str) -> str:
    counts = [number(result[key].get(name, {}).get("objects", 0), 0) for result in results.values()]
    return counts[0] if len(set(counts)) == 1 else " / ".join(counts)


def _recall(metrics: Mapping[str, float] | None) -> str:
    if metrics is None:
        return "-"
    recall = percent(metrics["recall"])
    unforced = percent(metrics["recall_unforced"])
    return recall if recall == unforced else f"{recall} ({unforced})"


def _ablation(row: Mapping[str, Any], switches: list[str]) -> list[str]:
    return ["yes" if row[key] else "no" for key in switches] + [percent(row[key]) for key in ABLATION_METRICS]


def draw_coverage(results: Results, path: Path) -> None:
    with plots.figure(path, 12, 6.4) as figure:
        panels = figure.subplot_mosaic(
            [["by_size", "by_aspect_ratio", "levels"], ["+by_size", "+by_aspect_ratio", "levels"]]
        )
        for place, (name, result) in enumerate(results.items()):
            style: dict[str, Any] = {"color": plots.colour(place, len(results)), "marker": "o", "markersize": 4}
            for key in ("by_size", "by_aspect_ratio"):
                names = list(_merged(results, key))
                slices = [result[key].get(each, defaultdict(lambda: math.nan)) for each in names]
                panels[key].plot(names, [each["recall"] for each in slices], **style)
                panels[key].plot(names, [each["recall_unforced"] for each in slices], ":", color=style["color"])
                panels[key].set(ylim=(0, 1.03), ylabel="best possible recall; dotted is unforced")
                panels[f"+{key}"].plot(names, [each["positives_per_object"] for each in slices], **style)
                panels[f"+{key}"].set(xlabel=SLICES[key], ylabel="positives per object")
            strides, shares = ([level[key] for level in result["levels"]] for key in ("stride", "share_of_positives"))
            panels["levels"].plot(strides, shares, label=name, **style)
        every = sorted({level["stride"] for result in results.values() for level in result["levels"]} - {None})
        if every:
            panels["levels"].set_xscale("log", base=2)
        panels["levels"].set_xticks(every, map(str, every))
        panels["levels"].set(xlabel="stride", ylabel="share of positives")
        for axes in panels.values():
            axes.set_ylim(bottom=0)
            axes.tick_params(axis="x", labelrotation=25)
        figure.legend(loc="outside upper center", ncols=5, frameon=False)
