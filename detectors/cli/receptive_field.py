"""`anchorlab receptive-field`. What imports torch waits until the arguments are known to be sound."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from detectors.cli import terminal
from detectors.cli.experiment import Experiment, experiments
from detectors.errors import require
from detectors.files import write_json

if TYPE_CHECKING:
    from detectors.tools.receptive_field.fields import ReceptiveFields

MINIMUMS = {"images": 0, "classes": 0, "objects": 1, "margin": 0, "counted_images": 1}


def main(arguments: list[str]) -> None:
    as_json, arguments = terminal.take_json_flag(arguments)
    for experiment in experiments("receptive_field", arguments):
        receptive_field(experiment, as_json)


def receptive_field(experiment: Experiment, as_json: bool) -> None:
    from detectors.tools.receptive_field.report import draw_pictures, field_tables

    config = experiment.config
    for key, minimum in MINIMUMS.items():
        value = config[key]
        require(type(value) is int and value >= minimum, f"{key}={value} must be a whole number from {minimum}.")
    require(type(config["through_head"]) is bool, f"through_head={config['through_head']} must be true or false.")
    folder = experiment.folder("receptive-field")
    folder = folder if config["output_dir"] else folder / experiment.name

    measured = config["images"] > 0 and experiment.dataset.read_image is not None
    fields = _measure_fields(experiment, measured)
    result: dict[str, Any] = {
        "head": experiment.name,
        "measured_at": "class logits" if fields.probe.through_head else "neck's maps",
        "weights": _weights(experiment) if measured else None,
    } | fields.summary()
    result["notes"] = list(_notes(experiment, fields, result))

    write_json(folder / "receptive_field.json", result)
    pictures = draw_pictures(folder, fields, result)
    terminal.report(result, as_json, *field_tables(result))
    for note in result["notes"]:
        terminal.say(f"Note: {note}")
    terminal.say(f"Wrote {folder}: {', '.join(pictures)} and receptive_field.json.")


def _measure_fields(experiment: Experiment, measured: bool) -> "ReceptiveFields":
    from detectors.tools.assign.assignment import build_head
    from detectors.tools.assign.assignment_stats import count_assignments, pixels
    from detectors.tools.assign.resized_labels import ResizedLabels
    from detectors.tools.receptive_field.effective_field import measure
    from detectors.tools.receptive_field.fields import ReceptiveFields
    from detectors.tools.receptive_field.probe import Probe

    config = experiment.config
    checkpoint = experiment.checkpoint
    if not measured:  # then no weight matters, and none need be fetched
        experiment = replace(experiment, config=config | {"backbone": config["backbone"] | {"weights": None}})
    probe = Probe(experiment.model(), config["through_head"])
    scenes = ResizedLabels.of(experiment.dataset, experiment.resize, config["counted_images"])
    (stats,) = count_assignments(build_head(config, len(experiment.dataset.classes)), scenes)
    fields = ReceptiveFields(probe, scenes, stats.positives, experiment.has_anchors)
    if measured:
        scored = len(checkpoint.classes) if checkpoint and probe.gives_classes(len(checkpoint.classes)) else 0
        cells = fields.central_cells(config["images"])
        cells += fields.class_cells(config["classes"], config["objects"], scored)
        with terminal.progress_bar(len(cells), "cell") as bar:
            measure(probe, partial(pixels, scenes), cells, config["margin"], bar.update)
    return fields


def _weights(experiment: Experiment) -> str:
    if experiment.checkpoint:
        return f"trained for {experiment.checkpoint.step:,} steps"
    return "pretrained backbone, the rest untrained" if experiment.config["backbone"].get("weights") else "untrained"


def _notes(experiment: Experiment, fields: "ReceptiveFields", result: dict[str, Any]) -> Iterator[str]:
    from detectors.tools.assign.assignment import predicts_anchors

    levels = result["levels"]
    measured = [row.get(key) for row in levels + result["classes"] for key in ("effective", "support")]
    if result["weights"] is None:
        yield "No image was read, so there is no effective field. It needs data= with its images, and images=1 or more."
    elif not experiment.checkpoint:
        yield f"Weights: {result['weights']}. Training changes the effective field; give checkpoint=RUN to see how."
    if any(each and each["cut_off"] for each in measured):
        more = experiment.config["margin"] + 256
        yield f"+ marks a size that the input's edge cuts off. margin={more} surrounds the images with mirror images."
    if any(level["theoretical"] is None for level in levels):
        yield '"whole image" is a field too wide to trace, as after global pooling or attention.'
    if any(level["offset"] and level["offset"]["aligned"] is False for level in levels):
        yield (
            "Priors sit at (i + 1/2) * stride, but padded stride-2 layers center cell i on pixel i * stride, and "
            "upsampling hands a coarse cell's center down. Training can make up for the mean shift."
        )
    if predicts_anchors(fields.probe.model.head):
        yield "Anchors are the base squares, and the theoretical field is without the learned offsets, which widen it."
    if fields.probe.grid is None:
        yield "This head lays its own grid over the image, so only the neck's map is measured."
