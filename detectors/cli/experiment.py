"""What a diagnostic command looks at: the keys of configs/_experiment.yaml, as a data set and a model."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from detectors.building import bind, build
from detectors.cli import terminal
from detectors.cli.config import Config, run_hydra
from detectors.cli.naming import data_name
from detectors.cli.overrides import each_combination, typed_values
from detectors.data import Dataset, read_coco_labels
from detectors.data.problems import some_of
from detectors.errors import require
from detectors.runs.settings import moved_data

if TYPE_CHECKING:  # these import torch, which --help and a mistyped key need not wait for
    from detectors.data.canvas import Resize
    from detectors.model import Detector
    from detectors.runs.checkpoints import Checkpoint
    from detectors.tools.assign.resized_labels import ResizedLabels

MODEL_KEYS = ("backbone", "neck", "head", "recipe")


@dataclass(frozen=True)
class Experiment:
    name: str  # the head, or the swept values
    config: Config  # with a checkpoint's parts in place, and k-means anchors fitted
    dataset: Dataset
    checkpoint: "Checkpoint | None"
    arguments: list[str]  # as typed, with one value each

    @cached_property
    def resize(self) -> "Resize":
        from detectors.training.recipe import Recipe

        read = Recipe.from_stored if self.checkpoint else Recipe.from_config
        return read(self.config["recipe"]).resize

    @cached_property
    def scenes(self) -> "ResizedLabels":
        """Says what is counted, since the recipe's image size decides every figure."""
        from detectors.tools.assign.resized_labels import ResizedLabels, images_within

        config, recipe = self.config, self.config["recipe"]
        usual = bind(images_within, config["auto_limits"], "auto_limits")(self.dataset)
        scenes = ResizedLabels.of(self.dataset, self.resize, usual if config["images"] == "auto" else config["images"])
        counted = f"{len(scenes.images):,} of " * (len(scenes.images) < len(self.dataset))
        terminal.say(
            f"{self.name}: {counted}{len(self.dataset):,} images{'; images=null counts all' * bool(counted)}. "
            f"recipe={config['choices']['recipe']} sizes them to {recipe['short_side']}/{recipe['image_size']} px."
        )
        return scenes

    @property
    def has_anchors(self) -> bool:
        prior = self.config["head"].get("prior")
        return bool(prior) and build(prior, "head.prior").is_anchor

    def model(self) -> "Detector":
        """The checkpoint's, or as training would start it."""
        from detectors.model import build_detector

        if self.checkpoint:
            return self.checkpoint.detector(self.config["allow"])
        config = self.config
        return build_detector(config["backbone"], config["neck"], config["head"], len(self.dataset.classes))

    def folder(self, command: str) -> Path:
        config = self.config
        source = Path(config["annotations"]).stem if config["annotations"] else data_name(config)
        folder = Path(config["output_dir"] or Path("runs", command, f"{source}-{config['choices']['recipe']}"))
        require(not (folder / "run.json").exists(), f"{folder} holds a training run. Choose another output_dir.")
        require(not folder.is_file(), f"{folder} is a file. Give a folder as output_dir.")
        return folder


def experiments(command: str, arguments: list[str], several: bool = False) -> list[Experiment]:
    """One for each combination of listed values, as in `head=fcos,ssd`; none if Hydra has answered --help."""
    listed = typed_values(arguments).get("head", "")
    require(not listed.startswith("["), f"List heads without brackets: head={listed.strip('[]')}.")
    combinations = each_combination([argument for argument in arguments if argument not in ("-m", "--multirun")])
    require(several or len(combinations) == 1, "This command looks at one experiment: give each key one value.")
    found: list[Experiment] = []
    for swept, own in combinations:
        if experiment := _experiment(command, swept, own, found):
            found.append(experiment)
    return found


def _experiment(command: str, swept: list[str], arguments: list[str], earlier: list[Experiment]) -> Experiment | None:
    typed = {key: value for key, value in typed_values(arguments).items() if value != "null" or key == "data.limit"}
    checkpoint, brought = None, ["data=coco"] * ("annotations" in typed)
    if "checkpoint" in typed:
        from detectors.runs.checkpoints import Checkpoint

        for key in typed_values(arguments):
            require(key.replace("/", ".").partition(".")[0] not in MODEL_KEYS, f"{key} is fixed by the checkpoint.")
        checkpoint = Checkpoint.load(typed["checkpoint"].strip("'\""))
        kind = checkpoint.config["choices"]["data"]
        brought = [f"data={kind if kind in ('shapes', 'voc', 'yolo') else 'coco'}"]
    for key in typed:
        require(
            "annotations" not in typed or key.partition(".")[0] not in ("data", "split"),
            f"{key} does not apply to annotations=FILE, which is read whole. Give one or the other.",
        )
    configs: list[Config] = []
    run_hydra(command, configs.append, [*brought * ("data" not in typed), *arguments])
    if not configs:
        return None

    from detectors.training.inputs import with_fitted_anchors

    config = configs[0] if checkpoint is None else _with_checkpoint(configs[0], checkpoint, typed)
    alike = (e.dataset for e in earlier if all(e.config[k] == config[k] for k in ("annotations", "data", "split")))
    dataset = next(alike, None) or read(config, config["split"])
    if checkpoint:
        dataset = dataset.with_classes(checkpoint.classes)
    elif "k" in config["head"].get("prior", {}):
        own_split = config["annotations"] or config["split"] == "train"
        config = with_fitted_anchors(config, dataset if own_split else read(config, "train"))
    name = " ".join(each.removeprefix("head=") for each in swept) or config["choices"]["head"]
    return Experiment(name, config, dataset, checkpoint, arguments)


def _with_checkpoint(config: Config, checkpoint: "Checkpoint", typed: dict[str, str]) -> Config:
    from detectors.runs.held_out import with_held_out

    checkpoint.check_targets(config["allow"])
    stored = checkpoint.config
    given = {key: value for key, value in config["data"].items() if f"data.{key}" in typed}
    data = config["data"] if "data" in typed else moved_data(stored["data"], given)
    if not config["annotations"]:
        data, notes = with_held_out(data, checkpoint)
        terminal.note(notes)
    choices = stored["choices"] | {"data": config["choices"]["data"]}
    return config | {key: stored[key] for key in (*MODEL_KEYS, "test")} | {"data": data, "choices": choices}


def read(config: Config, split: str) -> Dataset:
    file = config["annotations"]
    dataset = read_coco_labels(file) if file else build(config["data"], "data", split=split)
    unsized = dataset.image_ids[~dataset.sizes.all(axis=1)].tolist()
    require(
        not unsized,
        f"{file} gives no width and height for the image with id {some_of(unsized)}.\n"
        "Add them, or give the images too with data=coco data.root=PATH.",
    )
    terminal.note(dataset.problems)
    return dataset
