"""One image with a head's positive, ambiguous and ignored priors, level by level."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from numpy.typing import NDArray
from PIL.Image import Image

from detectors.reports import plots
from detectors.tools.assign.snapshot import Level, Snapshot

OBJECT = "#ffffff"
UNASSIGNED = "#ff3b30"
REGION = "#b0b0b0"
ANCHOR = "#39d353"
MARKS: dict[str, dict[str, Any]] = {
    "ignored": {"color": "#ffd60a", "marker": ".", "markersize": 3},
    "positive": {"color": ANCHOR, "marker": "o", "markersize": 3},
    "ambiguous": {"color": "#ff4fd8", "marker": "x", "markersize": 5},
}
PANEL_INCHES = 4.2
COLUMNS = 3
MAX_OUTLINES = 60


def draw_snapshot(shot: Snapshot, picture: Image | None, size: NDArray, title: str, path: Path) -> None:
    """`size` is the image's width and height on the canvas. Without a `picture`, the background is plain."""
    extras = [panel for panel in (shot.centerness, shot.predicted_anchors) if panel is not None]
    count = len(shot.levels) + len(extras)
    columns = min(count, COLUMNS)
    extent = (0, size[0], size[1], 0)
    rows = math.ceil(count / columns)
    height = PANEL_INCHES * np.clip(size[1] / size[0], 0.2, 1.5) + 0.35
    background = np.full((1, 1, 3), 70) if picture is None else np.asarray(picture)
    with plots.figure(path, max(PANEL_INCHES * columns, 7.5), rows * height + 0.8) as figure:
        panels = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
        for axes in panels:
            axes.imshow((0.6 * background).astype(np.uint8), extent=extent)  # dimmed, so that the marks stand out
        for axes, level in zip(panels, shot.levels, strict=False):
            _draw_level(axes, level, shot.has_anchors)
        if shot.centerness is not None:
            axes = panels[len(shot.levels)]
            heat = axes.imshow(shot.centerness, extent=extent, cmap="magma", vmin=0, vmax=1)
            figure.colorbar(heat, cax=axes.inset_axes((1.02, 0, 0.03, 1)))
            axes.set_title("centerness target")
        if shot.predicted_anchors is not None:
            _outline(panels[-1], shot.predicted_anchors, ANCHOR, 0.7)
            panels[-1].set_title(f"the {len(shot.predicted_anchors)} likeliest predicted anchors")
        for axes in panels:
            _outline(axes, shot.boxes[~shot.ignore & ~shot.unassigned], OBJECT, 1)
            _outline(axes, shot.boxes[shot.ignore], REGION, 1, linestyle=":")
            _outline(axes, shot.boxes[shot.unassigned], UNASSIGNED, 1.5)
            axes.plot(*_centers(shot.boxes[shot.unassigned]), "o", color=UNASSIGNED, markersize=14, fillstyle="none")
            axes.set(xlim=extent[:2], ylim=extent[2:])
            axes.set_axis_off()
        keys = [Line2D([], [], linestyle="", label=name, **style) for name, style in MARKS.items()]
        lines: Any = (
            ("object", OBJECT, "-"),
            ("object with no positive", UNASSIGNED, "-"),
            ("ignore region", REGION, ":"),
        )
        keys += [Line2D([], [], label=name, color=colour, linestyle=dashes) for name, colour, dashes in lines]
        figure.legend(handles=keys, loc="outside lower center", ncols=6, facecolor="#333333", labelcolor="white")
        figure.suptitle(title)


def _draw_level(axes: Axes, level: Level, has_anchors: bool) -> None:
    if has_anchors and len(level.positive) <= MAX_OUTLINES:
        _outline(axes, level.positive, ANCHOR, 0.5, alpha=0.7)
    for name, style in MARKS.items():
        axes.plot(*_centers(getattr(level, name)), linestyle="", **style)
    counts = ", ".join(f"{len(getattr(level, name)):,} {name}" for name in ("positive", "ambiguous", "ignored"))
    axes.set_title(f"{level.name}: {counts}", fontsize=9)


def _centers(boxes: NDArray) -> NDArray:
    """[N, 4] -> [2, N]"""
    return ((boxes[:, :2] + boxes[:, 2:]) / 2).T


def _outline(axes: Axes, boxes: NDArray, colour: str, width: float, **style: Any) -> None:
    corners: Any = boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
    axes.add_collection(PolyCollection(corners, facecolor="none", edgecolor=colour, linewidth=width, **style))
