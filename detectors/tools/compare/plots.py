"""A comparison's plots. A variant has one label and one colour in all of them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from detectors.evaluation.ranked import RECALLS
from detectors.evaluation.tide import ERROR_TYPES
from detectors.reports.plots import Plot, colour, render
from detectors.tools.compare.answer import change
from detectors.tools.compare.groups import Group
from detectors.tools.compare.verdicts import Pair, mean_tide

Colours = Mapping[Group, Any]  # the groups to draw, in the legend's order
MOST_BARS = 6  # groups; more are drawn as dots
MOST_CLASSES = 30


def colours_of(groups: Sequence[Group]) -> Colours:
    """In the study's order or by name, not by rank, so that another seed does not recolour the report."""
    ordered = sorted(groups, key=lambda group: (group.is_file, group.study.get("position", np.inf), group.name))
    return {group: colour(place, len(groups)) for place, group in enumerate(ordered)}


def intervals(pairs: Sequence[Pair], colours: Colours, margin: float) -> Plot:
    same_a = len(pairs) > 1 and all(pair.a is pairs[0].a for pair in pairs)

    def draw(axes: Axes) -> None:
        axes.axvspan(-margin, margin, color="#e4e4e4", linewidth=0)
        axes.axvline(0, color="black", linewidth=0.8)
        for row, pair in enumerate(pairs):
            shade = colours[pair.b if same_a else pair.a]
            axes.plot(pair.interval, [row, row], color=shade, linewidth=2)
            axes.plot(pair.delta, row, "o", color=shade, markerfacecolor=shade if _is_resolved(pair) else "white")
        label_rows(axes, [f"{pair.a.label} \N{MINUS SIGN} {pair.b.label}" for pair in pairs])
        _label_rows_on_the_right(axes, [pair.verdict for pair in pairs])
        axes.set_xlabel(f"difference in AP; the band is ±{margin:g}")

    return render(draw, width=4.2, height=0.5 + 0.28 * len(pairs))


def waterfall(steps: Sequence[Pair], whole: Pair, colours: Colours) -> Plot:
    """Each step is a bar from the AP before it to the AP after it, with its interval around the bar's end."""
    bars = [*steps, whole] if len(steps) > 1 else list(steps)
    first = steps[0].b

    def draw(axes: Axes) -> None:
        axes.use_sticky_edges = False
        axes.plot(first.ap, 0, "o", color=colours[first])
        for row, pair in enumerate(bars, start=1):
            shade = colours[pair.a]
            axes.barh(row, pair.delta, 0.55, pair.b.ap, color=shade if _is_resolved(pair) else "white", edgecolor=shade)
            axes.errorbar(pair.a.ap, row, xerr=pair.difference.half_width(), color="black", linewidth=0.9, capsize=2.5)
            joint = pair.b.ap if row <= len(steps) else pair.a.ap
            axes.plot([joint, joint], [row - 1, row], color="#888888", linewidth=0.7, zorder=0.9)
        names = [first.label, *(change(step).replace(" ", "\n") for step in steps), f"in all: {whole.a.label}"]
        label_rows(axes, names[: len(bars) + 1])
        _label_rows_on_the_right(axes, [f"{first.ap:.3f}", *(f"{pair.delta:+z.3f} {pair.verdict}" for pair in bars)])
        axes.set_xlabel("AP, with the interval of each step")

    return render(draw, width=4.2, height=0.9 + 0.42 * len(bars))


def latency(colours: Colours) -> Plot:
    def draw(axes: Axes, group: Group, shade: Any) -> None:
        row = group.summary()
        axes.errorbar(1000 * (row["latency_mean"] or np.nan), group.ap, row["AP_std"], fmt="o", capsize=3, color=shade)

    return by_group(colours, draw, xlabel="latency for one image (ms)", ylabel="AP, ± one deviation over seeds")


def learning(colours: Colours, kind: str, key: str, label: str) -> Plot:
    """A line for each run."""

    def draw(axes: Axes, group: Group, shade: Any) -> None:
        for run in group.runs:
            steps, values = (np.array([entry[name] for entry in run.history[kind]], float) for name in ("step", key))
            axes.plot(steps, values, marker="." if kind == "validation" else "", linewidth=1, color=shade)

    return by_group(colours, draw, xlabel="step", ylabel=label)


def precision_recall(colours: Colours) -> Plot:
    def draw(axes: Axes, group: Group, shade: Any) -> None:
        axes.plot(RECALLS, np.mean([run.ranked.precision_curve() for run in group.runs], axis=0), color=shade)

    return by_group(colours, draw, xlabel="recall", ylabel="precision at IoU 0.5, mean over classes", ylim=(0, 1.02))


def by_class(colours: Colours) -> Plot:
    classes = next(iter(colours)).runs[0].metrics["details"]["by_class"]
    names = sorted(classes, key=lambda name: -classes[name]["objects"])[:MOST_CLASSES]

    def ap(group: Group) -> Any:
        return np.mean([[run.metrics["details"]["by_class"][name]["AP"] for name in names] for run in group.runs], 0)

    label = "AP" if len(names) == len(classes) else f"AP of the {MOST_CLASSES} commonest classes"
    return _by_row(colours, names, ap, label)


def tide(colours: Colours) -> Plot:
    return _by_row(colours, ERROR_TYPES, lambda group: list((mean_tide(group) or {}).values()), "AP50 lost")


def by_group(colours: Colours, draw: Callable[[Axes, Group, Any], None], height: float = 3.2, **settings: Any) -> Plot:
    def draw_all(axes: Axes) -> None:
        for group, shade in colours.items():
            draw(axes, group, shade)
        axes.set(**settings)
        handles = [Patch(color=shade) for shade in colours.values()]
        labels = [group.label for group in colours]
        columns = max(1, 64 // (6 + max(map(len, labels))))
        place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": columns}
        if len(labels) > 3 * columns:  # beside the axes, where above them it would be as tall as they are
            place = {"loc": "upper left", "bbox_to_anchor": (1, 1.03), "labelspacing": 0.2, "fontsize": 8}
        axes.legend(handles, labels, frameon=False, handlelength=1, columnspacing=1.2, **place)

    return render(draw_all, height=height)


def _by_row(colours: Colours, names: Sequence[str], values_of: Callable[[Group], Any], label: str) -> Plot:
    """A row for each name, with a bar or a dot for each group."""
    thickness = 0.8 / len(colours)

    def draw(axes: Axes, group: Group, shade: Any) -> None:
        rows = np.arange(len(names)) - 0.4 + (list(colours).index(group) + 0.5) * thickness
        if len(colours) <= MOST_BARS:
            axes.barh(rows, values_of(group), thickness, color=shade)
        else:
            axes.plot(values_of(group), rows, "o", markersize=3.5, color=shade)
        label_rows(axes, names)
        axes.set_yticks(np.arange(len(names) - 1) + 0.5, minor=True)
        axes.tick_params(which="minor", length=0)
        axes.grid(axis="y", which="minor")

    return by_group(colours, draw, max(3.2, 0.1 * len(names) * (min(len(colours), MOST_BARS) + 1)), xlabel=label)


def _is_resolved(pair: Pair) -> bool:
    return pair.verdict in ("better", "worse", "equivalent")


def label_rows(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(max(len(labels), 1) - 0.5, -0.5)
    axes.grid(False, axis="y")


def _label_rows_on_the_right(axes: Axes, labels: Sequence[str]) -> None:
    for row, label in enumerate(labels):
        axes.text(1.02, row, label, transform=axes.get_yaxis_transform(), verticalalignment="center")
