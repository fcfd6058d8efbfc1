"""Tables as Markdown, LaTeX and CSV. Names are the user's text, and stay text in each."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

from detectors.reports.tables import Table

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # or, starting a row, it would be read as the last row's spacing
    "*": "{*}",
    "-": "-{}",  # or two would join to a dash
    "±": r"$\pm$",
}
_LATEX_OPENING = r"""% Compile this file as it is, or \input it into a document that loads booktabs and graphicx.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\anchorlabclose{}
\else
  \documentclass{article}
  \usepackage{booktabs,graphicx}
  \expandafter\def\csname UTFviii@undefined@err\endcsname#1{?} % for letters that pdfLaTeX has no font for
  \def\anchorlabclose{\end{document}}
  \begin{document}
\fi
"""


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))


def markdown(table: Table) -> str:
    header, *rows = ("| " + " | ".join(map(markdown_text, row)) + " |" for row in (table.header, *table.rows))
    return "\n".join([f"## {markdown_text(table.title)}", "", header, "|---" * len(table.header) + "|", *rows, ""])


def latex(table: Table) -> str:
    """Needs the booktabs and graphicx packages. A table wider than the text is shrunk to fit."""

    def escaped(text: str) -> str:
        return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))

    header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in (table.header, *table.rows))
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            rf"\centering\caption{{{escaped(table.title)}}}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
            r"\toprule",
            header,
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
            "",
        ]
    )


def latex_document(tables: Sequence[Table]) -> str:
    """A file that compiles by itself, and that a paper can also \\input."""
    return "\n".join([_LATEX_OPENING, *map(latex, tables), r"\anchorlabclose", ""])


def csv_text(rows: Sequence[Mapping[str, Any]]) -> str:
    def cell(value: Any) -> Any:
        # A spreadsheet would run text that starts like a formula.
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([*[list(row) for row in rows[:1]], *([cell(value) for value in row.values()] for row in rows)])
    return text.getvalue()
