"""Receptive fields as tables and pictures, from `ReceptiveFields.summary`."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.colors import PowerNorm
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import NullFormatter

from detectors.reports import plots
from detectors.reports.tables import Table, number
from detectors.tools.receptive_field.effective_field import EffectiveField
from detectors.tools.receptive_field.fields import ReceptiveFields

Row = Mapping[str, Any]
COLOURS = {"theoretical": "#777777", "effective": "#1a5fb4", "anchors": "#e66100", "objects": "#26a269"}
EFFECTIVE = ["effective, 95% of mass", "effective, 4.55% of peak"]
LEGEND = {"effective": EFFECTIVE[0], "anchors": "largest anchor", "objects": "median object"}
MAX_COLUMNS = 5


class Panel(NamedTuple):
    """One picture of a mean gradient."""

    name: str
    field: EffectiveField
    squares: dict[str, float | None]  # the sides of those to draw on it, by the keys of LEGEND


def field_tables(result: Row) -> list[Table]:
    levels = result["levels"]
    classes = result["classes"]
    header = ["level", "theoretical", "gradient's support", *EFFECTIVE, "anchors", "objects", "median (5% to 95%)"]
    tables = [
        Table(f"What a cell of the {result['measured_at']} sees, in pixels", header, [*map(_sizes, levels)]),
        Table(
            "Rules, for the largest anchor and the median object; and how far the priors lie right of a field's middle",
            ["level", "broken", "unclear", "off theoretical", "in strides", "off effective"],
            [*map(_checks, levels)],
        ),
    ]
    if classes:
        header = ["class", "level", "objects", "median size", *EFFECTIVE]
        tables.append(Table("By class, at the objects' centers", header, [*map(_class_sizes, classes)]))
    return tables


def _sizes(level: Row) -> list[str]:
    anchors = level["anchors"]
    objects = level["objects"]
    return [
        level["name"],
        number(level["theoretical"], 0) if level["theoretical"] else "whole image",
        _support(level["support"]),
        *_effective(level),
        " to ".join(dict.fromkeys(number(side, 0) for side in anchors[:1] + anchors[-1:])) or "-",
        f"{objects['count']:,}",
        "{median:,.0f} ({p5:,.0f} to {p95:,.0f})".format(**objects) if objects["count"] else "-",
    ]


def _class_sizes(row: Row) -> list[str]:
    measured = row["effective"]["cells"] if row["effective"] else 0
    return [row["name"], row["level"], str(measured), number(row["object_size"], 0), *_effective(row)]


def _support(support: Row | None) -> str:
    if support is None:
        return "-"
    width = _size(support["width"], support["cut_off"])
    return width if support["inside_theoretical"] else f"{width} (outside)"


def _size(pixels: float, cut_off: bool) -> str:
    return f"{number(pixels, 0)}+" if cut_off else number(pixels, 0)


def _effective(row: Row) -> list[str]:
    field = row["effective"]
    return [_size(field[rule], field["cut_off"]) if field else "-" for rule in ("by_mass", "by_peak")]


def _checks(level: Row) -> list[str]:
    offset = level["offset"] or {"theoretical": None, "effective": None}
    strides = None if offset["theoretical"] is None else offset["theoretical"] / level["stride"]
    flags = [", ".join(rule for rule, holds in level["rules"].items() if holds is verdict) for verdict in (False, None)]
    shifts = [number(offset["theoretical"], 1), number(strides, 2), number(offset["effective"], 1)]
    return [level["name"], *(flag or "-" for flag in flags), *shifts]


def draw_pictures(folder: Path, fields: ReceptiveFields, result: Row) -> list[str]:
    """Returns the files' names."""
    title = f"{result['head']}, at the {result['measured_at']}" + (
        f"; {result['weights']}" if result["weights"] else ""
    )
    _draw_sizes(folder / "sizes.png", result["levels"], title)
    levels = [
        Panel(row["name"], field, {"anchors": max(row["anchors"], default=None), "objects": row["objects"]["median"]})
        for row, field in zip(result["levels"], fields.effective, strict=True)
    ]
    classes = [
        Panel(f"{row['name']} on {row['level']}", each.field, {"objects": row["object_size"]})
        for row, each in zip(result["classes"], fields.by_class, strict=True)
    ]
    names = ["sizes.png"]
    for name, panels in {"levels.png": levels, "classes.png": classes}.items():
        if panels := [panel for panel in panels if panel.field.supports]:
            _draw_gradients(folder / name, panels, f"The mean gradient, shaded by its root\n{title}")
            names.append(name)
        else:
            (folder / name).unlink(missing_ok=True)  # an earlier run's would pass for this one's
    return names


def _draw_sizes(path: Path, levels: Sequence[Row], title: str) -> None:
    """All sizes of each level, on one logarithmic axis."""
    with plots.figure(path, 8, 1.6 + 0.5 * len(levels)) as figure:
        axes = figure.subplots()

        def mark(sizes: Sequence[float], y: float, kind: str, label: str, marker: str) -> None:
            if sizes:
                axes.plot(sizes, [y] * len(sizes), marker, color=COLOURS[kind], label=label)

        for y, level in enumerate(levels):
            field = level["effective"]
            objects = level["objects"]
            if objects["count"]:
                mark([objects["p5"], objects["p95"]], y + 0.2, "objects", "objects, 5% to 95%", "-")
                mark([objects["median"]], y + 0.2, "objects", "median object", "o")
            mark(level["anchors"], y, "anchors", "anchors", "s")
            if field:
                label, marker = ("effective, cut off", ">") if field["cut_off"] else (EFFECTIVE[0], "D")
                mark([field["by_mass"]], y - 0.2, "effective", label, marker)
            if level["theoretical"]:
                mark([level["theoretical"]], y - 0.2, "theoretical", "theoretical", "X")
        axes.set_xscale("log", base=2)
        axes.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
        axes.set_yticks(range(len(levels)), [level["name"] for level in levels])
        axes.set(ylim=(len(levels) - 0.5, -0.5), xlabel="pixels", title=title)
        lines = {str(line.get_label()): line for line in axes.lines}
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=3, frameon=False)


def _draw_gradients(path: Path, panels: Sequence[Panel], title: str) -> None:
    columns = min(len(panels), MAX_COLUMNS)
    rows = math.ceil(len(panels) / columns)
    with plots.figure(path, max(2.7 * columns, 7), 2.7 * rows + 1.1) as figure:
        drawn = {}
        for place, (name, field, squares) in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, place)
            radius = field.radius
            extent = (-radius, radius, radius, -radius)
            axes.imshow(field.total, "Greys", PowerNorm(0.5), extent=extent)
            axes.plot(0, 0, "+", color="#e01b24")
            for kind, side in (squares | {"effective": field.size_by_mass}).items():
                if side:
                    axes.add_patch(Rectangle((-side / 2, -side / 2), side, side, fill=False, color=COLOURS[kind]))
                    drawn[LEGEND[kind]] = Line2D([], [], color=COLOURS[kind])
            limit = max(min(radius, field.size_by_mass), *(0.55 * (side or 0) for side in squares.values()))
            axes.set(xlim=(-limit, limit), ylim=(limit, -limit), title=f"{name}, cut off" if field.cut_off else name)
            axes.grid(False)
        drawn["the cell's center"] = Line2D([], [], color="#e01b24", marker="+", linestyle="")
        figure.suptitle(title)
        figure.legend(drawn.values(), drawn, loc="outside lower center", ncols=len(drawn), frameon=False)
