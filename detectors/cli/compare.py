"""`anchorlab compare`. Its arguments are folders, whose names often hold `=`, so it does not go through Hydra."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import yaml

from detectors.cli import terminal
from detectors.errors import UserError, require
from detectors.evaluation.numbering import Numbering

HELP = """usage: anchorlab compare DIR_OR_RESULTS_FILE... [key=value ...] [--json]

Groups the runs under each DIR that differ only by seed, and says which differences in AP are real.
A COCO results file from any detector joins them as one more variant. For its ids, eval's keys apply:
match_images, image_offset, match_classes, class_offset and class_names.

  baseline=NAME     compare each variant with this one; a study has its own, and null compares every pair
  margin=0.02       variants whose AP differs by less are equivalent
  tuned=KEY         compare each variant at its best value of this swept key, such as recipe.lr
  data.root=PATH    where the runs' data is, if it has moved
  annotations=FILE  the labels for results files, where there are no runs
  output_dir=DIR    where report.html, the plots and the tables go: by default DIR, or runs/compare for several
  --json            print one JSON object in place of the tables

  anchorlab compare runs/demo baseline=fcos"""
NUMBERING_KEYS = ("match_images", "image_offset", "match_classes", "class_offset", "class_names")
KEYS = ("baseline", "margin", "tuned", "data.root", "annotations", "output_dir", *NUMBERING_KEYS)
MOST_PAIRS = 28  # past this, the terminal shows only the best variant's
MOST_COLUMNS = 6  # variants in the terminal's table of settings


def main(arguments: list[str]) -> None:
    if "--help" in arguments or "-h" in arguments:
        print(HELP)
        return
    as_json, arguments = terminal.take_json_flag(arguments)
    paths = []
    typed = {}
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if equals and key in KEYS:
            typed[key] = value
        else:
            paths.append(Path(argument).expanduser())
            require(
                paths[-1].exists() or not equals or "/" in key,
                f"{argument} is neither a folder nor a setting. The keys are {', '.join(KEYS)}.",
            )
    require(paths, "Give the folders of runs or sweeps: anchorlab compare DIR...")

    options: dict[str, Any] = {key: typed[key] for key in ("baseline", "tuned") if key in typed}
    for key in ("data.root", "annotations"):
        if key in typed:
            options[key.replace(".", "_")] = Path(typed[key]).expanduser()
    if "margin" in typed:
        options["margin"] = _parsed("margin", typed["margin"], float, "a fraction of AP, such as 0.02")
    numbering = {
        key: _parsed(key, typed[key], yaml.safe_load, "a word, a number or a [list]")
        for key in NUMBERING_KEYS
        if key in typed
    }
    options["numbering"] = Numbering(**numbering)
    folders = [path for path in paths if not path.is_file()]
    output = typed.get("output_dir") or (folders[0] if len(folders) == 1 else "runs/compare")
    _report(paths, Path(output).expanduser(), as_json, **options)


def report_study(job_folders: Sequence[str]) -> None:
    """Prints a study's answer and writes its report, as `anchorlab compare` does on the folder that holds its jobs."""
    folders = sorted({Path(folder).parent for folder in job_folders})
    _report(folders, Path(os.path.commonpath(folders)), as_json=False)


def _parsed(key: str, value: str, parse: Callable[[str], Any], expected: str) -> Any:
    try:
        return parse(value)
    except (ValueError, yaml.YAMLError):
        raise UserError(f"{key}={value} must be {expected}.") from None


def _report(paths: Sequence[Path], output: Path, as_json: bool, **options: Any) -> None:
    from detectors.tools.compare import answer, report, tables
    from detectors.tools.compare.comparison import compare

    comparison = compare(paths, **options)
    pairs = comparison.pairs
    if len(pairs) > MOST_PAIRS:
        pairs = [pair for ranking in comparison.rankings for pair in ranking.featured]
    shown = [tables.pair_table(comparison, pairs), *map(tables.ranking_table, comparison.rankings)]
    shown += [tables.tide_tables(ranking)[0] for ranking in comparison.rankings]
    if len(comparison.groups) <= MOST_COLUMNS:
        shown.append(tables.difference_table(comparison, brief=True))
    shown.append(tables.failed_table(comparison))
    if not as_json:
        print(*answer.answers(comparison), sep="\n")
    terminal.report(report.as_json(comparison), as_json, *(table for table in shown if table.rows))
    for line in answer.warnings(comparison):
        terminal.say(f"\n{line}")
    terminal.say(f"\nReport: {report.write_report(comparison, output).absolute()}")
