"""`python eval.py` and `anchorlab eval`. Scoring a results file imports no torch."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from detectors.building import build
from detectors.cli import terminal
from detectors.cli.config import Config, given_keys, is_sweep, launch
from detectors.cli.eval_results import USAGE, score_file
from detectors.cli.naming import digest, safe_name
from detectors.cli.overrides import key_of
from detectors.data import Dataset
from detectors.data.fingerprint import pixel_fingerprint
from detectors.errors import require
from detectors.evaluation import details_of, write_results
from detectors.evaluation.metrics import limit_problems
from detectors.files import file_digest, write_json
from detectors.reports.details import detail_tables
from detectors.reports.tables import metrics_table
from detectors.runs.run_folder import LAST, RunFolder
from detectors.runs.settings import moved_data

if TYPE_CHECKING:
    from detectors.runs.checkpoints import Checkpoint

IDENTITY = ("checkpoint", "data_fingerprint", "pixel_fingerprint", "test")  # of a checkpoint's evaluation
NOT_OF_RESULTS = ("checkpoint", "device", "workers", "output_dir", "evaluator", "allow", "choices")
WAY_OUT = "Choose another output_dir."


def main(arguments: list[str]) -> None:
    as_json, arguments = terminal.take_json_flag(arguments)
    for key in map(key_of, arguments):
        require(key.partition(".")[0] not in ("recipe", "backbone", "neck"), f"{key} is fixed by the checkpoint.")
    require(not is_sweep(arguments), "eval scores one thing at a time: leave out -m.")

    def job(config: Config) -> None:
        require((config["checkpoint"] is None) != (config["detections"] is None), USAGE)
        if config["checkpoint"]:
            folder, metrics = evaluate_checkpoint(config, no_limit="data.limit=null" in arguments)
        else:
            folder, metrics = evaluate_file(config)
        write_json(folder / "metrics.json", metrics)
        terminal.report(metrics, as_json, metrics_table(metrics), *detail_tables(metrics["details"]))
        terminal.say(f"Wrote {folder / 'metrics.json'}")

    launch("eval", job, arguments)


def evaluate_file(config: Config) -> tuple[Path, dict[str, Any]]:
    evaluation = {key: value for key, value in config.items() if key not in NOT_OF_RESULTS}
    folder = _folder(config, Path(config["detections"]), evaluation)
    require("checkpoint" not in _earlier_evaluation(folder), f"{folder} holds a checkpoint's evaluation. {WAY_OUT}")
    return folder, score_file(config) | {"evaluation": evaluation}


def evaluate_checkpoint(config: Config, no_limit: bool) -> tuple[Path, dict[str, Any]]:
    """Also writes the detections."""
    from detectors.runs.checkpoints import Checkpoint
    from detectors.training import devices
    from detectors.training.validation import Validator

    require(config["annotations"] is None, "A checkpoint needs images: give data= and data.root=, not annotations=.")
    device = devices.pick_device(config["device"])
    checkpoint = Checkpoint.load(config["checkpoint"])
    model = checkpoint.detector(config["allow"]).to(device)
    stored = checkpoint.config
    given = given_keys(config["data"]) | ({"limit": None} if no_limit else {})
    data = given if "_target_" in given else moved_data(stored["data"], given)
    dataset = _dataset(data, config["split"], checkpoint)
    settings = stored | {"test": stored["test"] | given_keys(config["test"]), "evaluator": config["evaluator"]}
    validator = Validator.from_config(dataset, settings, devices.pick_workers(config["workers"], device))

    source = Path(config["checkpoint"]).resolve()
    evaluation = {
        "checkpoint": str(source / LAST if source.is_dir() else source),
        "step": checkpoint.step,
        "data": data,
        "split": config["split"],
        "images": len(dataset),
        "data_fingerprint": dataset.fingerprint(),
        "pixel_fingerprint": pixel_fingerprint(dataset),
        "test": asdict(validator.test_config),
    }
    folder = _folder(config, source, {key: evaluation[key] for key in IDENTITY})
    _check_replaceable(folder, evaluation)

    terminal.note(limit_problems(dataset, validator.test_config.max_detections))
    with terminal.progress_bar(len(dataset), "image") as bar:
        validation = validator(model, progress=bar.update)
    details = details_of(validation.matching)
    write_results(folder / "detections.json", validation.detections, dataset)
    evaluation["detections_digest"] = file_digest(folder / "detections.json")
    return folder, validation.metrics | {"details": details, "evaluation": evaluation}


def _dataset(data: Config, split: str, checkpoint: "Checkpoint") -> Dataset:
    from detectors.runs.held_out import trained_on, with_held_out

    if data.get("limit"):
        terminal.note([f"Scoring {data['limit']} images only; data.limit=null scores them all."])
    if split in ("train", "val"):
        data, notes = with_held_out(data, checkpoint)
        terminal.note(notes)
    dataset = build(data, "data", split=split)
    unknown = [name for name in dataset.classes if name not in checkpoint.classes]
    require(
        len(unknown) < len(dataset.classes),
        f"The data's classes ({', '.join(unknown[:5])}) include none of the checkpoint's "
        f"({', '.join(checkpoint.classes[:5])}). Classes are matched by name.",
    )
    terminal.note(dataset.problems)
    if unknown:
        terminal.note([f"The checkpoint does not know {', '.join(unknown)}, so those objects count as missed."])
    if split != "train" and (seen := trained_on(dataset, checkpoint).sum()):
        terminal.note([f"The run trained on copies of {seen:,} of these {len(dataset):,} images, which flatters AP."])
    return dataset.with_classes(checkpoint.classes)


def _folder(config: Config, source: Path, identity: Config) -> Path:
    """The default's name ends in a hash of what is scored, so that no evaluation replaces another."""
    parts = [part for part in source.parts[1:] if part != "checkpoints"][-2:]
    name = f"{safe_name('-'.join([*parts, config['split']]))}-{digest(json.dumps(identity, sort_keys=True))}"
    folder = Path(config["output_dir"] or Path("runs", "eval", name))
    require(not RunFolder(folder).started, f"{folder} holds a training run's results. {WAY_OUT}")
    require(not folder.is_file(), f"{folder} is a file. Give a folder as output_dir.")
    return folder


def _earlier_evaluation(folder: Path) -> Config:
    """What gave the folder's metrics.json; empty if it has none."""
    file = folder / "metrics.json"
    evaluation = (RunFolder(folder).read_if_whole(file.name) or {}).get("evaluation")
    own = isinstance(evaluation, dict) and ("checkpoint" in evaluation or "detections" in evaluation)
    require(own or not file.exists(), f"{file} exists, and does not say that eval wrote it. {WAY_OUT}")
    return evaluation or {}


def _check_replaceable(folder: Path, evaluation: Config) -> None:
    """Only this very evaluation may be replaced, as when the run has trained further."""
    earlier = _earlier_evaluation(folder)
    for key in IDENTITY if earlier else ():
        what = {"checkpoint": "another checkpoint or file", "test": "other test settings"}.get(key, "other data")
        require(earlier.get(key) == evaluation[key], f"{folder} holds an evaluation with {what}. {WAY_OUT}")
    file = folder / "detections.json"
    own = not file.exists() or file_digest(file) == earlier.get("detections_digest")
    require(own, f"{file} exists, and eval did not write it. {WAY_OUT}")
