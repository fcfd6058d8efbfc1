"""`anchorlab compare`. Its arguments are folders, whose names often hold `=`, so it does not go through Hydra."""

from pathlib import Path

from detectors.cli import terminal
from detectors.errors import require

HELP = """usage: anchorlab compare DIR... [baseline=NAME] [output_dir=DIR] [--json]

Groups the runs under each DIR that differ only by seed, and says which gaps in AP are real.

  baseline=NAME    compare each group with this one only
  output_dir=DIR   where report.html and the tables go: by default DIR, or runs/compare for several
  --json           print one JSON object in place of the tables

  anchorlab compare runs/demo baseline=fcos"""


def main(arguments: list[str]) -> None:
    if "--help" in arguments or "-h" in arguments:
        print(HELP)
        return
    as_json, arguments = terminal.take_json_flag(arguments)
    given = [argument for argument in arguments if argument.startswith(("baseline=", "output_dir="))]
    options = dict(argument.split("=", 1) for argument in given)
    folders = [Path(argument).expanduser() for argument in arguments if argument not in given]
    require(folders, "Give the folders of runs or sweeps: anchorlab compare DIR...")

    from detectors.comparison.compare import compare
    from detectors.reports import comparison as words
    from detectors.reports.report import write_report

    comparison = compare(folders, options.get("baseline"))
    tables = [words.difference_table(comparison, brief=True), words.failure_table(comparison)]
    tables += [*words.ranking_tables(comparison), words.pair_table(comparison)]
    terminal.report(comparison.as_json(), as_json, *(table for table in tables if table.rows))
    for line in words.warnings(comparison):
        terminal.say(f"\n{line}")
    output = Path(options.get("output_dir") or (folders[0] if len(folders) == 1 else "runs/compare")).expanduser()
    terminal.say(f"\nReport: {write_report(comparison, output).absolute()}")
