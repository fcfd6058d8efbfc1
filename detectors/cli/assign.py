"""`anchorlab assign`."""

from pathlib import Path

import numpy as np

from detectors.cli import terminal
from detectors.cli.experiment import Experiment, experiments
from detectors.cli.naming import safe_name
from detectors.cli.overrides import key_of, typed_values
from detectors.data import Dataset
from detectors.errors import UserError, require
from detectors.files import write_json


def main(arguments: list[str]) -> None:
    as_json, arguments = terminal.take_json_flag(arguments)
    image = typed_values(arguments).get("image", "null")  # as typed: Hydra would read 2008_000008 as a number
    if chosen := experiments("assign", [each for each in arguments if key_of(each) != "image"], several=True):
        assign(chosen, None if image == "null" else image, as_json)


def assign(chosen: list[Experiment], image_name: str | None, as_json: bool) -> None:
    from detectors.tools.assign.assignment import build_head, reliance_on_predictions
    from detectors.tools.assign.assignment_stats import count_forced_and_unforced
    from detectors.tools.assign.coverage import coverage
    from detectors.tools.assign.picture import draw_snapshot
    from detectors.tools.assign.report import assignment_tables, draw_coverage
    from detectors.tools.assign.snapshot import snapshot

    folder = chosen[0].folder("assign")
    dataset = chosen[0].dataset
    require(all(each.dataset is dataset for each in chosen), "Heads are shown side by side on one data set and split.")
    image = _image_named(dataset, image_name)
    # All are built first, so that a mistake in the last one is reported at once.
    heads = [build_head(each.config, len(dataset.classes)) for each in chosen]
    results = {}
    models = []
    unassigned = np.zeros(len(dataset), int)
    for experiment, head in zip(chosen, heads, strict=True):
        models.append(experiment.model() if experiment.checkpoint and dataset.read_image else head)
        scenes = experiment.scenes
        if models[-1] is head and (note := reliance_on_predictions(head, scenes.batch([0])[0])):
            terminal.say(f"Note: {experiment.name} {note}, as at the start of training. checkpoint=RUN shows its end.")
        with terminal.progress_bar(len(scenes.images), "image") as bar:
            stats, unforced = count_forced_and_unforced(models[-1], scenes, ambiguity=True, progress=bar.update)
        results[experiment.name] = {"head": experiment.name} | coverage(head, scenes, stats, unforced)
        unassigned[dataset.image_of_objects()[scenes.objects & ~stats.has_positive]] = 1

    image = _example_image(dataset, unassigned) if image is None else image
    draw_coverage(results, folder / "coverage.png")
    for experiment, model in zip(chosen, models, strict=True):
        scenes = experiment.scenes
        size = scenes.sizes[image]
        name = f"{experiment.name} on image {dataset.image_ids[image]}"
        picture = dataset.read_image and dataset.read_image(image, tuple(size.tolist()))
        path = folder / f"{safe_name(f'{experiment.name}-{dataset.image_ids[image]}')}.png"
        draw_snapshot(snapshot(model, scenes, image, experiment.has_anchors), picture, size, name, path)

    each_head = list(results.values())
    result = each_head[0] | ({"heads": each_head} if len(each_head) > 1 else {})
    write_json(folder / "assign.json", result)
    terminal.report(result, as_json, *assignment_tables(results))
    terminal.say(f"Wrote {folder}: coverage.png, each head on image {dataset.image_ids[image]}, and assign.json.")


def _image_named(dataset: Dataset, name: str | None) -> int | None:
    if name is None:
        return None
    files = [] if dataset.file_names is None else dataset.file_names.tolist()
    ids = [str(each) for each in dataset.image_ids.tolist()]
    for names in (ids, files, [Path(file).name for file in files], [Path(file).stem for file in files]):
        if name in names:
            return names.index(name)
    example = f"{ids[0]}{f' or {files[0]}' if files and files[0] not in ('', ids[0]) else ''}"
    raise UserError(f"image={name} is not in this split. Give an id or a file name, such as {example}; or split=val.")


def _example_image(dataset: Dataset, unassigned: np.ndarray) -> int:
    """One with an object that some head does not learn, if there is any; and with about eight objects."""
    counts = np.diff(dataset.starts)
    return int(np.lexsort([np.abs(counts - 8), counts == 0, -unassigned])[0])
