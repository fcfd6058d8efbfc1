"""Results go to standard output, and everything else to standard error."""

import json
import sys
from collections.abc import Iterable
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from tqdm import tqdm

from detectors.reports.tables import Table


def say(text: str) -> None:
    tqdm.write(text, file=sys.stderr)


def note(problems: Iterable[str]) -> None:
    for problem in problems:
        say(f"Note: {problem}")


def progress_bar(total: int, unit: str, initial: int = 0) -> tqdm:
    """In a log file, it is redrawn only twice a minute."""
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(total=total, initial=initial, unit=unit, dynamic_ncols=True, mininterval=interval, maxinterval=30)


def show(*tables: Table) -> None:
    # Names are the user's text, not markup; and a narrow terminal must not cut figures short.
    console = Console(markup=False, emoji=False, highlight=False, width=1000)
    for table in tables:
        if table.title:
            console.print(f"\n{table.title}", style="bold")
        shown = RichTable(*table.header, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for row in table.rows:
            shown.add_row(*row)
        console.print(shown)


def take_json_flag(arguments: list[str]) -> tuple[bool, list[str]]:
    return "--json" in arguments, [argument for argument in arguments if argument != "--json"]


def report(result: dict[str, Any], as_json: bool, *tables: Table) -> None:
    if as_json:
        print(json.dumps(result, indent=2, allow_nan=False))
    else:
        show(*tables)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
