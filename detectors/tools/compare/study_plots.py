"""The plots that answer a study's question. Each shows AP against something that the study names."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, ScalarFormatter

from detectors.reports.plots import Plot, render
from detectors.tools.compare.groups import Group
from detectors.tools.compare.plots import Colours, by_group, label_rows
from detectors.tools.compare.runs import FinishedRun
from detectors.tools.compare.tables import COSTS

SLICES = {
    "by_size": "size, as COCO parts it",
    "by_aspect_ratio": "width:height",
    "by_overlap": "IoU with another object",
}
SIZES = {"small": "APs", "medium": "APm", "large": "APl"}
AP_LABEL = "AP: the mean, and each seed"


def study_plots(colours: Colours) -> Iterator[tuple[str, Plot]]:
    """The kind and the picture of each plot that the groups' studies ask for."""
    variants = {group: shade for group, shade in colours.items() if group.study}
    for kind in dict.fromkeys(kind for group in variants for kind in group.study["plots"]):
        yield kind, _by_variant(colours) if kind == "variant" else _against(kind, variants)


def _against(kind: str, variants: Colours) -> Plot:
    def by_slice(axes: Axes, group: Group, shade: Any) -> None:
        slices = [{name: ap for name, ap in _slices(run, kind).items() if ap is not None} for run in group.runs]
        values = np.array([list(each.values()) for each in slices])
        axes.plot(list(slices[0]), values.mean(0), "o-", color=shade)
        axes.plot(list(slices[0]), values.T, ".", color=shade, alpha=0.4)

    def by_measure(axes: Axes, group: Group, shade: Any) -> None:
        points = np.array([(_measure(run, kind), run.ap) for run in group.runs], float)
        axes.plot(*points.mean(0), "o", color=shade)
        axes.plot(*points.T, ".", color=shade, alpha=0.4)
        if kind not in COSTS:  # a log scale's own labels are mathtext, which the style leaves unparsed
            axes.set_xscale("log")
            axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())

    if kind in SLICES:
        return by_group(variants, by_slice, xlabel=SLICES[kind], ylabel=AP_LABEL)
    if kind in COSTS:
        return by_group(variants, by_measure, xlabel=COSTS[kind][0], ylabel=AP_LABEL)
    return by_group(variants, by_measure, xlabel="negatives trained on, per positive", ylabel=AP_LABEL)


def _by_variant(colours: Colours) -> Plot:
    def draw(axes: Axes) -> None:
        published = []
        for row, (group, shade) in enumerate(colours.items()):
            axes.plot(group.ap, row, "o", color=shade)
            axes.plot([run.ap for run in group.runs], [row] * len(group.runs), ".", color=shade, alpha=0.4)
            if group.study.get("paper_ap") is not None:
                published.append((group.study["paper_ap"], row))
        if published:
            axes.plot(*zip(*published, strict=True), "|", color="black", markersize=9, label="published, on COCO")
            axes.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False)
        label_rows(axes, [group.label for group in colours])
        axes.set_xlabel(AP_LABEL)

    return render(draw, height=max(2.4, 0.3 * len(colours)))


def _slices(run: FinishedRun, kind: str) -> dict[str, float | None]:
    if kind == "by_size":
        return {name: run.metrics[metric] for name, metric in SIZES.items()}
    return {name: metrics["AP"] for name, metrics in run.metrics["details"][kind].items()}


def _measure(run: FinishedRun, kind: str) -> float | None:
    if kind in COSTS:
        return run.costs[kind] and run.costs[kind] / COSTS[kind][1]
    logged = [entry[kind] for entry in run.history["training"] if kind in entry]
    return float(np.mean(logged)) if logged else None
