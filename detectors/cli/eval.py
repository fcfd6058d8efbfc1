"""`python eval.py` and `anchorlab eval`. Scoring a results file imports no torch."""

from pathlib import Path
from typing import Any

from detectors.building import build
from detectors.cli import terminal
from detectors.cli.config import Config, given_keys, is_sweep, launch
from detectors.cli.eval_results import USAGE, score_file
from detectors.cli.overrides import key_of
from detectors.errors import require
from detectors.evaluation import details_of, write_results
from detectors.evaluation.metrics import limit_problems
from detectors.files import write_json
from detectors.reports.details import detail_tables
from detectors.reports.tables import metrics_table
from detectors.training.run_folder import RunFolder, moved_data


def main(arguments: list[str]) -> None:
    as_json, arguments = terminal.take_json_flag(arguments)
    for key in map(key_of, arguments):
        require(key.partition(".")[0] not in ("recipe", "backbone", "neck"), f"{key} is fixed by the checkpoint.")
    require(not is_sweep(arguments), "eval scores one thing at a time: leave out -m.")

    def job(config: Config) -> None:
        require((config["checkpoint"] is None) != (config["detections"] is None), USAGE)
        source = Path(config["checkpoint"] or config["detections"])
        name = "-".join([*[part for part in source.parts[1:] if part != "checkpoints"][-2:], config["split"]])
        folder = Path(config["output_dir"] or Path("runs", "eval", name))
        require(not RunFolder(folder).started, f"{folder} holds a training run's results. Choose another output_dir.")
        metrics = (
            score_checkpoint(config, folder, "data.limit=null" in arguments)
            if config["checkpoint"]
            else score_file(config)
        )
        write_json(folder / "metrics.json", metrics)
        terminal.report(metrics, as_json, metrics_table(metrics), *detail_tables(metrics["details"]))
        terminal.say(f"Wrote {folder / 'metrics.json'}")

    launch("eval", job, arguments)


def score_checkpoint(config: Config, folder: Path, no_limit: bool) -> dict[str, Any]:
    from detectors.training import devices
    from detectors.training.checkpoints import Checkpoint
    from detectors.training.validation import Validator

    require(config["annotations"] is None, "A checkpoint needs images: give data= and data.root=, not annotations=.")
    device, checkpoint = devices.pick_device(config["device"]), Checkpoint.load(config["checkpoint"])
    model = checkpoint.detector(config["allow"]).to(device)
    stored = checkpoint.config
    given = given_keys(config["data"]) | ({"limit": None} if no_limit else {})
    data = given if "_target_" in given else moved_data(stored["data"], given)
    if data.get("limit"):
        terminal.note([f"Scoring the first {data['limit']} images only; data.limit=null scores them all."])
    dataset = build(data, "data", split=config["split"])
    unknown = [name for name in dataset.classes if name not in checkpoint.classes]
    require(
        len(unknown) < len(dataset.classes),
        f"The data's classes ({', '.join(unknown[:5])}) include none of the checkpoint's "
        f"({', '.join(checkpoint.classes[:5])}). Classes are matched by name.",
    )
    terminal.note(dataset.problems)
    if unknown:
        terminal.note([f"The checkpoint does not know {', '.join(unknown)}, so those objects count as missed."])
    dataset = dataset.with_classes(checkpoint.classes)

    settings = stored | {"test": stored["test"] | given_keys(config["test"]), "evaluator": config["evaluator"]}
    validator = Validator.from_config(dataset, settings, devices.pick_workers(config["workers"], device))
    terminal.note(limit_problems(dataset, validator.selection.max_detections))
    with terminal.progress_bar(len(dataset), "image") as bar:
        validation = validator(model, progress=bar.update)
    write_results(folder / "detections.json", validation.detections, dataset)
    return validation.metrics | {"details": details_of(validation.matching)}
