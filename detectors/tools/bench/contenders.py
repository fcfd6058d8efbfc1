"""Who is timed, and doing what: our detector, and torchvision's as shipped and at its best."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import nn
from torchvision.ops import FrozenBatchNorm2d

from detectors.data.batch import Batch
from detectors.heads.postprocess import TestConfig
from detectors.model import Detector, build_detector
from detectors.tools.bench.peers import Peer, has_peer, resnet
from detectors.tools.bench.replay import without_layers
from detectors.tools.bench.timing import Call
from detectors.training import devices
from detectors.training.recipe import Recipe
from detectors.training.step import Step, quotients

STILL = 1e-9  # a learning rate that keeps the weights, and so the work, the same in every step


class Contender:
    """Each job returns the call to time, with all that can be prepared already done."""

    def __init__(self, model: Detector, recipe: Recipe, test_config: TestConfig, compiled: bool = False) -> None:
        self.model, self.recipe, self.test_config, self.compiled = model, recipe, test_config, compiled
        self.step = Step(model, recipe, compiled and not isinstance(model, Peer))
        if compiled and isinstance(model, Peer):
            for network in model.head.networks:
                network.compile(dynamic=False)

    def autocast(self) -> torch.autocast:
        return devices.autocast(self.model.device, self.step.precision)

    def train(self, batch: Batch) -> Call:
        return lambda: self.step(batch, STILL)

    def infer(self, batch: Batch) -> Call:
        self.model.eval()
        return lambda: self._detect(self.model, self.step.network, batch)

    def parts(self, batch: Batch) -> Call:
        """Assignment, the losses with their backward pass, and post-processing; always eager."""
        learner, detector = (without_layers(self.model, training) for training in (True, False))

        def call() -> None:
            with self.autocast():
                terms = learner.head.losses(learner(batch.images), batch)
            quotients(terms)["loss/total"].backward()
            self._detect(detector, detector, batch)

        call()  # records the layers' outputs
        return call

    @torch.no_grad()
    def _detect(self, model: Detector, network: Any, batch: Batch) -> None:
        with self.autocast():
            model.head.detect(network(batch.images), batch, self.test_config)


def contenders(
    config: Mapping[str, Any], classes: int, device: torch.device, gpu_path: bool, compiled: bool
) -> dict[str, Contender]:
    """`ours`; if torchvision has the model, `peer`; and on the GPU's path, `best_peer`."""
    recipe, test_config = Recipe.from_config(config["recipe"]), TestConfig(0, config["test"]["candidates"])
    if device.type == "cpu":  # the same precision as the peer's, whatever this CPU has
        recipe = replace(recipe, precision="bfloat16" if gpu_path else "float32")
    body = random_resnet(config["backbone"]["depth"])
    with TemporaryDirectory() as folder:
        torch.save(body.state_dict(), weights := Path(folder, "resnet.pth"))
        backbone = config["backbone"] | {"weights": str(weights)}
        ours = build_detector(backbone, config["neck"], config["head"], classes).to(device)
    found = {"ours": Contender(ours, recipe, test_config, compiled)}
    if has_peer(config):
        peer = Peer(config, body, classes).to(device)
        found["peer"] = Contender(peer, replace(recipe, precision="float16" if gpu_path else "float32"), test_config)
        if gpu_path:
            best = copy.deepcopy(peer).to(memory_format=torch.channels_last)
            found["best_peer"] = Contender(best, recipe, test_config, compiled)
    return found


def random_resnet(depth: int) -> nn.Module:
    """All start from these weights. With BatchNorm frozen at a gain of 1, activations would overflow."""
    torch.manual_seed(0)
    body = resnet(depth)
    for layer in body.modules():
        if isinstance(layer, FrozenBatchNorm2d):
            layer.weight.fill_(0.7)
    return body
