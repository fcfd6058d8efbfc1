"""`anchorlab predict`."""

from collections import Counter
from pathlib import Path
from typing import Any

from detectors.cli import terminal
from detectors.cli.config import Config, is_sweep, launch
from detectors.data.problems import listing
from detectors.errors import UserError, first_line, require
from detectors.files import replacing
from detectors.inference.folders import DETECTIONS, DRAWN, OutputFolder, find_images
from detectors.reports.tables import Table

USUAL_THRESHOLD = 0.3


def main(arguments: list[str]) -> None:
    as_json, arguments = terminal.take_json_flag(arguments)
    require(not is_sweep(arguments), "predict runs one checkpoint at a time: leave out -m.")
    launch("predict", lambda config: predict(config, as_json), arguments)


def predict(config: Config, as_json: bool) -> None:
    require(config["checkpoint"] and config["source"], "Give checkpoint=RUN and source=IMAGE_OR_FOLDER.")
    source, side, draw = Path(config["source"]), config["draw_size"], config["draw"]
    require(side is None or (type(side) is int and side > 0), f"draw_size={side} must be a number of pixels, or null.")
    require(isinstance(draw, bool), f"draw={draw} must be true or false.")
    root, names, others = find_images(source)
    threshold = config["threshold"]
    in_range = type(threshold) in (int, float) and 0 <= threshold <= 1
    require(threshold == "auto" or in_range, f"threshold={threshold} must be auto, or from 0 to 1.")

    from detectors.inference.trained import load
    from detectors.inference.writing import result_rows, write_drawing

    detector = load(config["checkpoint"], config["device"], config["allow"], **config["test"])
    if threshold == "auto":
        threshold = detector.threshold or USUAL_THRESHOLD
    folder = OutputFolder(Path(config["output_dir"] or Path("runs", "predict", source.resolve().name)))
    summary: dict[str, Any] = {"checkpoint": config["checkpoint"], "source": str(source), "threshold": threshold}
    folder.start(source, names if draw else [], summary)

    counts, unreadable, total, crowded = Counter(dict.fromkeys(detector.classes, 0)), {}, 0, []
    with (
        terminal.progress_bar(len(names), "image") as bar,
        replacing(folder.path / DETECTIONS) as partial,
        partial.open("w", encoding="utf-8") as file,  # row by row, so that memory does not grow with the folder
    ):
        file.write("[")
        for name, found in zip(names, detector.stream(root / name for name in names), strict=True):
            bar.update()
            if isinstance(found, UserError):
                unreadable[name] = first_line(found)
                terminal.say(f"Left out: {unreadable[name]}")
                continue
            for row in result_rows(name, found):
                file.write(f",\n{row}" if total else f"\n{row}")
                total += 1
            shown = found.above(threshold)
            counts.update(shown.names)
            if len(shown) == detector.test_config.max_detections:
                crowded.append(name)
            if draw:
                write_drawing(root / name, shown, side, folder.drawn(name))
        file.write("\n]\n")
        require(len(unreadable) < len(names), f"No image of {source} could be read.")

    summary |= {"output_dir": str(folder.path), "images": len(names) - len(unreadable), "detections": total}
    summary |= {"above_threshold": dict(counts), "unreadable": unreadable, "not_images": others}
    folder.finish(summary)
    rows = [[name, f"{count:,}"] for name, count in counts.most_common() if count]
    terminal.report(summary, as_json, Table("", ["Class", f"Scoring {threshold:.3g} or more"], rows or [["any", "0"]]))
    for note in (
        *listing("Files that are not images by their suffix are left out", others),
        *listing("Images that cannot be read are left out", list(unreadable)),
        *listing("Images may hold more objects than test.max_detections lets through", crowded),
    ):
        terminal.say(f"Note: {note}")
    drawings = f", and the drawings in {folder.path / DRAWN}" if draw else ""
    terminal.say(f"Wrote {folder.path / DETECTIONS}{drawings}")
