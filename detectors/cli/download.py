"""`anchorlab download coco|voc`."""

from pathlib import Path

from detectors.cli import terminal
from detectors.cli.config import Config, launch
from detectors.data.download import ARCHIVES, download
from detectors.errors import require


def main(arguments: list[str]) -> None:
    if arguments and "=" not in arguments[0] and not arguments[0].startswith("-"):
        arguments = [f"name={arguments[0]}", *arguments[1:]]
    launch("download", fetch, arguments)


def fetch(config: Config) -> None:
    require(config["name"], f"Say which data set: anchorlab download {'|'.join(ARCHIVES)}.")
    root = download(config["name"], Path(config["output_dir"]), config["mirror"], terminal.say)
    terminal.say(f"Done. Use it with data={config['name']} data.root={root}")
