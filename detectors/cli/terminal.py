"""Results go to standard output, and everything else to standard error."""

import json
import os
import sys
from collections.abc import Iterable
from typing import Any, TextIO, cast

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from tqdm import tqdm

from detectors.reports.tables import Table


class _UnfailingStderr:
    """Standard error. Once its terminal, pipe or disk has gone, what is written is dropped, so that a run can save."""

    def write(self, text: str) -> None:
        try:
            sys.stderr.write(text)
            sys.stderr.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())

    def flush(self) -> None:
        self.write("")

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr, name)


class _LogLines(_UnfailingStderr):
    """Turns a bar's redrawing into lines."""

    def write(self, text: str) -> None:
        if text.strip():
            super().write(f"{text.strip()}\n")


_STDERR = cast(TextIO, _UnfailingStderr())
_LOG = cast(TextIO, _LogLines())


def say(text: str) -> None:
    tqdm.write(text, file=_STDERR)


def note(problems: Iterable[str]) -> None:
    for problem in problems:
        say(f"Note: {problem}")


def progress_bar(total: int | None, unit: str, initial: int = 0, label: str | None = None) -> tqdm:
    return _bar(total=total, initial=initial, unit=unit, desc=label, leave=label is None)


def share_bar(total: int) -> tqdm:
    """For work that comes in fractions, and whose time is estimated elsewhere."""
    return _bar(total=total, disable=not total, miniters=0, bar_format="{l_bar}{bar}| {elapsed}{postfix}")


def _bar(**options: Any) -> tqdm:
    """In a log file, it is redrawn only twice a minute, and on a line of its own."""
    if sys.stderr.isatty():
        return tqdm(file=_STDERR, dynamic_ncols=True, mininterval=0.2, **options)
    return tqdm(file=_LOG, mininterval=30, maxinterval=30, **options)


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
