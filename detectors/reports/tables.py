"""Tables, as plain rows of text that any output can show."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from detectors.evaluation.names import METRICS


@dataclass(frozen=True)
class Table:
    """A title, a header and rows of text."""

    title: str
    header: list[str]
    rows: list[list[str]]

    def transposed(self) -> "Table":
        header, *rows = map(list, zip(self.header, *self.rows, strict=True))
        return Table(self.title, header, rows)


def number(value: float | None, digits: int = 3) -> str:
    return "-" if value is None else f"{value:,.{digits}f}"


def percent(share: float) -> str:
    return f"{share:.2%}"


def metrics_table(metrics: Mapping[str, Any]) -> Table:
    row = [*(number(metrics[name]) for name in METRICS), str(metrics["max_detections"])]
    return Table("", [*METRICS, "detections an image"], [row])
