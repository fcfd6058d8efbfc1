"""`anchorlab anchors`."""

import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from detectors.building import build
from detectors.cli import terminal
from detectors.cli.config import Config, compose
from detectors.cli.experiment import Experiment, experiments, read
from detectors.cli.naming import digest
from detectors.cli.overrides import config_dir, typed_values
from detectors.evaluation import read_results
from detectors.evaluation.results import OWN_IDS
from detectors.files import write_json, write_text
from detectors.runs.run_folder import RunFolder
from detectors.runs.settings import flatten
from detectors.tools.compare.runs import text

if TYPE_CHECKING:
    from detectors.tools.anchors.changes import Change

HAND_SET = {"Faster R-CNN's nine": "faster_rcnn_single", "YOLOv3's nine": "yolov3"}


def main(arguments: list[str]) -> None:
    as_json, arguments = terminal.take_json_flag(arguments)
    for experiment in experiments("anchors", arguments):
        anchors(experiment, as_json)


def anchors(experiment: Experiment, as_json: bool) -> None:
    from detectors.data.clustering import object_shapes
    from detectors.tools.anchors import report
    from detectors.tools.anchors.advice import Advisor
    from detectors.tools.anchors.anchor_fit import anchor_fit
    from detectors.tools.assign.assignment import build_head, cell_shapes, predicts_anchors, prior_grid
    from detectors.tools.assign.assignment_stats import typical_priors

    config = experiment.config
    folder = experiment.folder("anchors")
    scenes = experiment.scenes
    head = build_head(config, len(experiment.dataset.classes))
    fixed_priors = prior_grid(head) is not None and not predicts_anchors(head)
    advisable = fixed_priors and experiment.has_anchors
    hand_set = {name: _listed(_prior_of(config, f"head={preset}")) for name, preset in HAND_SET.items()}
    if advisable:
        own = cell_shapes(typical_priors(head, scenes))[:, 1:]
        hand_set[f"{experiment.name}, all levels"] = np.unique(own.round(2), axis=0)
    shapes = object_shapes(experiment.dataset, experiment.resize)
    result = anchor_fit(shapes, config["k"], config["seed"], hand_set)
    result |= {"advice": [], "from_the_run": []}

    if advisable:
        with terminal.progress_bar(0, "trial") as bar:
            advisor = Advisor(config, scenes, bar.update)
            fitted = _prior_of(config, "head/prior=kmeans") | {"k": config["k"], "sizes": result["anchors"]}
            result["advice"] = advisor.advice(fitted)
    else:
        unread = ", and its errors are not analysed" if experiment.checkpoint and not fixed_priors else ""
        terminal.say(f"Note: {experiment.name} has no fixed anchors, so there is no advice on them{unread}.")
    if experiment.checkpoint and fixed_priors:
        result["from_the_run"] = _error_analysis(experiment, advisor.changes if advisable else [])

    # Named by its content, so that a later fit cannot replace the one that a run resumes with.
    content = report.prior_file(result["anchors"], config["recipe"])
    file = folder / "head" / "prior" / f"fitted_{config['k']}_{digest(content)}.yaml"
    write_text(file, content)
    result |= {"config": str(file), "command": _command(experiment, folder.absolute(), file.stem, advisable)}
    report.draw_anchors(result, shapes, folder / "anchors.png")
    write_json(folder / "anchors.json", result)
    terminal.report(result, as_json, *report.anchor_tables(result))
    sections = {
        f"Advice for {experiment.name}, each change alone, counted on {len(scenes.images):,} images": result["advice"],
        "From the run's errors on the validation split": result["from_the_run"],
    }
    for title, entries in sections.items():
        if entries and not as_json:
            print("", title, *report.advice_lines(entries), sep="\n")
    terminal.say(f"\nWrote {folder}: anchors.png, anchors.json and the fitted anchors' config. To train with them:")
    terminal.say(f"  {result['command']}")


def _prior_of(config: Config, choice: str) -> Config:
    """As it would be under this experiment's rule for pixels."""
    recipe = config["recipe"]
    floor = f"recipe.for_heads.least_pixel_scale={recipe['for_heads']['least_pixel_scale']}"
    return compose([choice, f"recipe.image_size={recipe['image_size']}", floor])["head"]["prior"]


def _listed(prior: Config) -> np.ndarray:
    """[k, 2] a prior's shapes, all on P4."""
    return np.array(build(prior, "head.prior").shapes([4])[0])[:, :2]


def _command(experiment: Experiment, folder: Path, prior: str, own_head: bool) -> str:
    """The line that trains this experiment, or RetinaNet in place of a head with no anchors, with `prior`."""
    config = experiment.config
    choices = experiment.config["choices"]
    flat = flatten(experiment.config)
    command = experiment.checkpoint.config.get("command", {}) if experiment.checkpoint else {}
    keys = [*command.get("typed", ()), *command.get("swept", ()), *typed_values(experiment.arguments)]
    values = {key: choices[key] for key in ("head", "recipe", "data")}
    values |= {key: choices.get(key, flat.get(key)) for key in [*keys, "data.root"] if key in choices or key in flat}
    replaced = ("head.prior", "head/prior") if own_head else ("head", "neck")
    kept = [
        key for key in values if re.match(r"(head|neck|backbone|recipe|data)\b", key) and not key.startswith(replaced)
    ]
    chosen = {"head": "retinanet"} | {key: values[key] for key in kept} | {"head/prior": prior}
    chosen |= {"data.root": "PATH"} if config["annotations"] else {}
    own = config_dir(experiment.arguments)  # Hydra takes that flag only once
    search = [*own, f"hydra.searchpath=['file://{folder}']"] if own else [f"--config-dir={folder}"]
    return shlex.join(["anchorlab", "train", *search, *(f"{key}={text(value)}" for key, value in chosen.items())])


def _error_analysis(experiment: Experiment, changes: list["Change"]) -> list[dict[str, Any]]:
    """From the run's stored detections where they are of this split, and otherwise by running the model."""
    from detectors.tools.anchors.error_analysis import analyse_errors
    from detectors.tools.assign.resized_labels import ResizedLabels
    from detectors.training.validation import Validator

    assert experiment.checkpoint
    config = experiment.config
    run = RunFolder(Path(experiment.config["checkpoint"]))
    dataset = read(config, "val").with_classes(experiment.checkpoint.classes)
    validator = Validator.from_config(dataset, config | {"evaluator": "ultrafast"}, workers=0)
    if run.path.is_dir() and run.finished and run.record()["data"]["val"] == dataset.fingerprint():
        detections = read_results(run.path / "detections.json", dataset, OWN_IDS)
    else:
        with terminal.progress_bar(len(dataset), "image") as bar:
            detections = validator(experiment.model(), progress=bar.update).detections
    scenes = ResizedLabels.of(dataset, experiment.resize)
    return analyse_errors(config, scenes, detections, validator.test_config.max_detections, changes)
