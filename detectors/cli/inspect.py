"""`anchorlab inspect`. It imports no torch."""

from pathlib import Path

from detectors.building import build
from detectors.cli import terminal
from detectors.cli.config import Config, launch
from detectors.data.layout import SPLITS
from detectors.data.names import printable
from detectors.data.problems import Listing
from detectors.files import replacing, write_json
from detectors.tools.inspect.inspection import problems_of, read_splits, summary, undecodable
from detectors.tools.inspect.report import inspection_tables, sheet

_MOST_SHOWN = 30


def main(arguments: list[str]) -> None:
    as_json, arguments = terminal.take_json_flag(arguments)
    launch("inspect", lambda config: inspect(config, as_json), arguments)


def inspect(config: Config, as_json: bool) -> None:
    data = config["data"]
    splits, faults = read_splits(lambda split: build(data, "data", split=split), SPLITS)
    faults += [fault for dataset in splits.values() for fault in dataset.faults]
    if config["decode"]:
        with terminal.progress_bar(sum(map(len, splits.values())), "image") as bar:
            faults += [fault for dataset in splits.values() for fault in undecodable(dataset, bar.update)]
    faults = list(dict.fromkeys(faults))
    notes = list(dict.fromkeys(problems_of(splits, config["decode"])))
    summaries = {name: summary(dataset) for name, dataset in splits.items()}
    result = {
        "classes": list(next(iter(splits.values())).classes),
        "splits": summaries,
        "usable": not faults,
        "problems": [printable(each.whole if isinstance(each, Listing) else each) for each in faults + notes],
    }

    folder = Path(config["output_dir"] or _default_folder(data.get("root") or config["choices"]["data"]))
    write_json(folder / "inspect.json", result)
    for split, dataset in splits.items():
        with replacing(folder / f"{split}.jpg") as partial:
            sheet(dataset).save(partial, "JPEG", quality=90)
    terminal.report(result, as_json, *inspection_tables(summaries))
    if not as_json:
        _show("To mend before training", faults)
        _show("Worth knowing", notes)
    terminal.say(f"Wrote {folder}: a sheet of labelled images for each split, and inspect.json with every problem.")


def _default_folder(root: str) -> Path:
    """Inside the data set it is hidden, or the sheets would be read as images of the set."""
    home = Path(root).expanduser().resolve()
    home = home.parent if home.is_file() else home
    folder = Path("runs", "inspect", home.name)
    return Path(".inspect") if folder.resolve().is_relative_to(home) else folder


def _show(title: str, problems: list[str]) -> None:
    if problems:
        print(f"\n{title}")
    for problem in problems[:_MOST_SHOWN]:
        print("- " + printable(problem).replace("\n", " "))
    if len(problems) > _MOST_SHOWN:
        print(f"and {len(problems) - _MOST_SHOWN:,} more.")
