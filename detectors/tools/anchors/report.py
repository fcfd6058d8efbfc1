"""`anchorlab anchors`' tables, chart and config file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator, NullFormatter, ScalarFormatter
from numpy.typing import NDArray

from detectors.reports import plots
from detectors.reports.tables import Table, number, percent

MAX_DRAWN = 10_000  # boxes
MARKERS = "s^D"


def anchor_tables(result: Mapping[str, Any]) -> list[Table]:
    anchors = [
        [number(value, 1) for value in (width, height, (width * height) ** 0.5)] + [number(width / height, 2)]
        for width, height in result["anchors"]
    ]
    sets = [
        [name, str(len(fit["anchors"])), number(fit["mean_iou"]), percent(fit["above_half"])]
        for name, fit in ({"fitted": result} | result["hand_set"]).items()
    ]
    curve = [["mean IoU", *(number(point["mean_iou"], 2) for point in result["by_k"])]]
    return [
        Table("Fitted anchors, in pixels at the recipe's image size", ["width", "height", "side", "w/h"], anchors),
        Table("Mean IoU against k", ["k", *(str(point["k"]) for point in result["by_k"])], curve),
        Table(
            f"Each of {result['boxes']:,} boxes with its best anchor, both on one center",
            ["anchors", "shapes", "mean IoU", "IoU 0.5 or more"],
            sets,
        ),
    ]


def advice_lines(entries: Sequence[Mapping[str, Any]]) -> list[str]:
    lines = []
    for entry in entries:
        lines.append(f"{'*' if entry['worthwhile'] else '-'} {entry['text']}")
        if "recall" in entry and entry["worthwhile"]:
            recall, unforced = (" to ".join(map(percent, entry[key].values())) for key in ("recall", "recall_unforced"))
            lines.append(f"    Recall goes from {recall}; without forced matches, from {unforced}.")
            lines.append("    " + " ".join(f"'{override}'" for override in entry["overrides"]))
    return lines


def prior_file(anchors: Sequence[Sequence[float]], recipe: Mapping[str, Any]) -> str:
    """A choice for the group `head/prior`."""
    return (
        f"# In pixels at recipe.image_size={recipe['image_size']} recipe.short_side={recipe['short_side']}.\n"
        f"defaults: [kmeans, _self_]\nk: {len(anchors)}\nsizes: {list(anchors)}\n"
    )


def draw_anchors(result: Mapping[str, Any], shapes: NDArray, path: Path) -> None:
    with plots.figure(path, 11, 5) as figure:
        cloud, curve = figure.subplots(1, 2)
        shapes = shapes[:: 1 + len(shapes) // MAX_DRAWN]
        cloud.scatter(*shapes.T, 4, "#999999", alpha=0.35, linewidths=0, label="boxes")
        curve.plot(*zip(*(point.values() for point in result["by_k"]), strict=True), ".-", color="#cc2222")
        for place, (name, fit) in enumerate(result["hand_set"].items()):
            style: dict[str, Any] = {"marker": MARKERS[place % 3], "color": plots.colour(place, 3), "linestyle": ""}
            cloud.plot(*np.transpose(fit["anchors"]), fillstyle="none", markersize=5, label=name, **style)
            curve.plot(len(fit["anchors"]), fit["mean_iou"], **style)
        fitted: dict[str, Any] = {"marker": "*", "markersize": 12, "color": "#cc2222", "linestyle": ""}
        cloud.plot(*np.transpose(result["anchors"]), label="fitted", **fitted)
        curve.plot(len(result["anchors"]), result["mean_iou"], **fitted)
        cloud.set_xscale("log", base=2)
        cloud.set_yscale("log", base=2)
        for axis in (cloud.xaxis, cloud.yaxis):
            axis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
        cloud.set(xlabel="width (px)", ylabel="height (px)")
        curve.set(xlabel="anchor shapes, k", ylabel="mean IoU of a box with its best anchor")
        curve.xaxis.set_major_locator(MaxNLocator(integer=True))
        figure.legend(loc="outside upper center", ncols=5, frameon=False)
