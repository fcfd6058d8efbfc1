"""The style that all plots share, and their files."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from detectors.files import replacing

STYLE: Any = {
    "svg.fonttype": "none",  # text stays text, in any script that the browser can show
    "pdf.fonttype": 42,  # TrueType, since publishers refuse Type 3
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
}


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that matplotlib's own font lacks
        yield


@contextmanager
def figure(path: Path, width: float, height: float) -> Iterator[Figure]:
    """A figure of so many inches to draw on, which is then saved as PNG."""
    with _styled():
        yield (drawn := Figure((width, height), layout="constrained"))
        with replacing(path) as partial:
            drawn.savefig(partial, format="png", dpi=110)


class Plot(NamedTuple):
    """One picture, for the page and for a paper."""

    svg: bytes
    pdf: bytes


def colour(place: int, count: int) -> Any:
    """Ten strong colours, then their light forms; for more than 20, evenly spaced hues."""
    if count > 20:
        return matplotlib.colormaps["turbo"](place / count)
    return matplotlib.colormaps["tab20"](2 * (place % 10) + place // 10)


def render(draw: Callable[[Axes], None], width: float = 5.4, height: float = 3.2) -> Plot:
    """Labels and legends lie outside the width and height, in inches, so that long ones do not squeeze the axes."""
    svg = io.BytesIO()
    pdf = io.BytesIO()
    with _styled():
        drawn = Figure((width, height))
        draw(drawn.subplots())
        extent = drawn.get_tightbbox().padded(0.1)
        drawn.savefig(svg, format="svg", bbox_inches=extent, metadata={"Date": None})
        drawn.savefig(pdf, format="pdf", bbox_inches=extent, metadata={"CreationDate": None})
    return Plot(svg.getvalue(), pdf.getvalue())
