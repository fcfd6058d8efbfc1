"""Writes a comparison's files: one self-contained page, each plot as a PDF, and the tables in other formats."""

import base64
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.colors import to_hex

from detectors.errors import UserError, first_line
from detectors.evaluation.names import METRICS
from detectors.files import replacing, write_json, write_text
from detectors.reports import formats
from detectors.reports.plots import Plot
from detectors.tools.compare import answer, plots, tables
from detectors.tools.compare.comparison import Comparison, Ranking
from detectors.tools.compare.failures import FailureBrowser
from detectors.tools.compare.study_plots import study_plots
from detectors.tools.compare.verdicts import mean_tide


def as_json(comparison: Comparison) -> dict[str, Any]:
    return {"answer": " ".join(answer.answers(comparison))} | comparison.as_json()


def write_report(comparison: Comparison, folder: Path) -> Path:
    """Returns the page's path."""
    result = as_json(comparison)
    write_json(folder / "comparison.json", result)
    write_text(folder / "comparison.csv", _csv(result["groups"]))
    write_text(folder / "comparison.md", _markdown(comparison))
    write_text(folder / "comparison.tex", _latex(comparison))
    write_text(folder / "report.html", _page(comparison, folder))
    return folder / "report.html"


def _csv(groups: list[dict[str, Any]]) -> str:
    flat = [group | {f"tide_{name}": lost for name, lost in (group["tide"] or {}).items()} for group in groups]
    columns = [key for row in flat for key, value in row.items() if key != "tide" and not isinstance(value, list)]
    return formats.csv_text([{key: row.get(key) for key in columns} for row in flat])


def _markdown(comparison: Comparison) -> str:
    shown = [tables.pair_table(comparison, comparison.pairs), tables.failed_table(comparison)]
    for ranking in comparison.rankings:
        shown += [tables.ranking_table(ranking), *tables.tide_tables(ranking), *tables.breakdown_tables(ranking)]
    shown.append(tables.difference_table(comparison))
    lines = [*answer.answers(comparison), *answer.warnings(comparison)]
    paragraphs = [f"{formats.markdown_text(line)}\n" for line in lines]
    return "\n".join(["# Comparison\n", *paragraphs, *(formats.markdown(table) for table in shown if table.rows)])


def _latex(comparison: Comparison) -> str:
    shown = []
    for ranking in comparison.rankings:
        shown.append(tables.ranking_table(ranking, costs=False))
        shown.append(tables.ranking_table(ranking, metrics=()))
        shown.append(tables.pair_table(comparison, ranking.featured, explained=False))
        shown += tables.tide_tables(ranking)
        shown += tables.class_tables(ranking)
    return formats.latex_document([table for table in shown if table.rows])


def _page(comparison: Comparison, folder: Path) -> str:
    colours = plots.colours_of(comparison.groups)
    sections = []
    for number, ranking in enumerate(comparison.rankings, start=1):
        own = {group: shade for group, shade in colours.items() if group in ranking.groups}
        prefix = f"ranking{number}-" if len(comparison.rankings) > 1 else ""
        figures = {
            section: [_figure(plot, title, folder, f"plots/{prefix}{name}.pdf") for name, title, plot in drawn]
            for section, drawn in _plots(ranking, own, comparison.margin).items()
        }
        all_pairs = ranking.pairs if len(ranking.pairs) > len(ranking.featured) else []
        sections.append(
            {
                "figures": figures,
                "pairs": tables.pair_table(comparison, ranking.featured),
                "all_pairs": tables.pair_table(comparison, all_pairs),
                "summary": tables.ranking_table(ranking),
                "metrics": tables.ranking_table(ranking, METRICS, costs=False),
                "tide": tables.tide_tables(ranking),
                "breakdowns": tables.breakdown_tables(ranking),
                **_pictures(ranking),
            }
        )
    template = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    return jinja2.Template(template, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        questions=list(dict.fromkeys(group.study["question"] for group in comparison.groups if group.study)),
        answers=answer.answers(comparison),
        warnings=answer.warnings(comparison),
        colours={group.label: to_hex(shade) for group, shade in colours.items()},
        failed=tables.failed_table(comparison),
        rankings=sections,
        differences=tables.difference_table(comparison),
    )


def _plots(ranking: Ranking, colours: plots.Colours, margin: float) -> dict[str, list[tuple[str, str, Plot]]]:
    """By section of the page: each plot's file name, title and picture."""
    verdicts = []
    if ranking.design == "steps":
        for number, (steps, whole) in enumerate(answer.walks(ranking), start=1):
            name = "waterfall" if number == 1 else f"waterfall{number}"
            title = f"From {whole.b.label} to {whole.a.label}, a part at a time"
            verdicts.append((name, title, plots.waterfall(steps, whole, colours)))
    elif ranking.featured:
        verdicts.append(("intervals", "Differences in AP", plots.intervals(ranking.featured, colours, margin)))
    for kind, plot in study_plots(colours):
        verdicts.append((f"study-{kind}", f"AP by {kind.removeprefix('by_').replace('_', ' ')}", plot))

    accuracy = [
        ("precision-recall", "Precision and recall", plots.precision_recall(colours)),
        ("classes", "AP by class", plots.by_class(colours)),
    ]
    if trained := {group: shade for group, shade in colours.items() if not group.is_file}:
        accuracy += [
            ("latency", "AP against latency", plots.latency(trained)),
            ("validation", "Validation AP", plots.learning(trained, "validation", "AP", "AP")),
            ("loss", "Training loss", plots.learning(trained, "training", "loss", "loss; heads define it differently")),
        ]
    analysed = {group: shade for group, shade in colours.items() if mean_tide(group)}
    errors = [("tide", "AP50 lost to each kind of error", plots.tide(analysed))] if analysed else []
    return {"verdicts": verdicts, "accuracy": accuracy, "errors": errors}


def _figure(plot: Plot, title: str, folder: Path, pdf: str) -> dict[str, str]:
    with replacing(folder / pdf) as partial:
        partial.write_bytes(plot.pdf)
    return {"title": title, "pdf": pdf, "source": _embedded(plot.svg, "svg+xml")}


def _pictures(ranking: Ranking) -> dict[str, Any]:
    """The failure browser; or without the images, the samples that each run has kept."""
    if ranking.dataset is None or ranking.dataset.read_image is None or not ranking.featured:
        return _samples(ranking)
    browser = FailureBrowser(ranking.dataset)
    try:
        failures = [{"a": p.a.label, "b": p.b.label, "cases": browser.cases(p)} for p in ranking.featured]
    except UserError as error:  # a damaged picture or detections.json need not cost the whole report
        return _samples(ranking) | {"problem": f"There is no failure browser. {first_line(error)}"}
    pictures = [
        (image, *ranking.dataset.sizes[image].tolist(), _embedded(jpeg, "jpeg"))
        for image, jpeg in browser.pictures.items()
    ]
    return {"failures": [each for each in failures if each["cases"]], "pictures": pictures}


def _samples(ranking: Ranking) -> dict[str, Any]:
    folders = {group.label: group.runs[0].path / "samples" for group in ranking.groups if not group.is_file}
    rows = [
        [labels, *(folder / labels.name.replace("labels", "detections") for folder in folders.values())]
        for first in list(folders.values())[:1]
        for labels in sorted(first.glob("[0-9]*-labels.jpg"))
    ]
    samples = [[_embedded(file.read_bytes(), "jpeg") if file.exists() else None for file in row] for row in rows]
    return {"samples": samples, "names": list(folders)}


def _embedded(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
