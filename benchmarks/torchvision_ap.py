"""The AP that torchvision's model reaches with Anchorlab's images, order, augmentation, schedule and scoring.

    python benchmarks/torchvision_ap.py head=fcos data=coco data.root=PATH recipe=short

It takes `train.py`'s overrides, and prints the twelve figures as JSON.
"""

import json
import sys

import torch

from detectors.backbones.weights import read_weights, resnet_weights
from detectors.cli.config import compose
from detectors.cli.terminal import progress_bar
from detectors.errors import UserError, require
from detectors.tools.bench.peers import DEPTHS, PEERS, Peer, has_peer, resnet
from detectors.training import devices
from detectors.training.inputs import read_splits
from detectors.training.loop import fit
from detectors.training.recipe import Recipe
from detectors.training.step import Step
from detectors.training.validation import Validator


def main(overrides: list[str]) -> None:
    config = compose(overrides)
    config["recipe"]["bfloat16_on_cpu"] = False  # plain convolutions get wrong gradients on one-column maps in it
    require(has_peer(config), f"torchvision has only head={'|'.join(PEERS)}, on neck=fpn.")
    depth, weights = config["backbone"].get("depth"), config["backbone"]["weights"]
    require(depth in DEPTHS and weights, "torchvision's models need a pretrained ResNet: add backbone=resnet18.")
    recipe, device = Recipe.from_config(config["recipe"]), devices.pick_device(config["device"])
    train_set, val_set = read_splits(config["data"])
    workers = devices.pick_workers(config["workers"], device)

    torch.manual_seed(config["seed"])
    body = resnet(depth)
    body.load_state_dict(read_weights(weights, resnet_weights(depth)))
    model = Peer(config, body, len(train_set.classes)).to(device)
    batches = recipe.batches(train_set, config["seed"])
    with progress_bar(recipe.total_steps(len(batches.in_order())), "step") as bar:
        for progress in fit(Step(model, recipe), batches, recipe, workers=workers):
            bar.update(progress.step - bar.n)
    print(json.dumps(Validator.from_config(val_set, config, workers)(model).metrics, indent=2))


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except UserError as error:
        sys.exit(str(error))
