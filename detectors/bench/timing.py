"""Times our step and our inference against the peer's, in turns, on one batch that is already on the device."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torchvision.ops import FrozenBatchNorm2d

from detectors.bench.peers import PEERS, Peer, PeerHead, resnet
from detectors.data.batch import PADDING, Batch, Targets, object_slots
from detectors.heads.postprocess import Selection
from detectors.model import Detector, build_detector
from detectors.training.devices import autocast, pick_precision, synchronize
from detectors.training.recipe import Recipe
from detectors.training.step import Step

WARM_UP_CALLS = 2
STILL = 1e-9  # a learning rate that keeps the weights, and so the work, the same in every step


def bench_head(
    config: Mapping[str, Any], batch: Batch, classes: int, compiled: bool, repeats: int
) -> Iterator[dict[str, Any]]:
    """A row for training and one for inference, in images per second."""
    name, device, recipe = config["choices"]["head"], batch.images.device, Recipe.from_config(config["recipe"])
    selection = Selection(score_floor=0, candidates=config["test"]["candidates"])
    body = _random_resnet(config["backbone"]["depth"])
    with TemporaryDirectory() as folder:
        torch.save(body.state_dict(), weights := Path(folder, "resnet.pth"))
        backbone = config["backbone"] | {"weights": str(weights)}
        ours = build_detector(backbone, config["neck"], config["head"], classes).to(device)
    contenders = [_jobs(ours, recipe, batch, selection, compiled)]
    if name in PEERS:
        peer = Peer(config, body, classes).to(device)
        assert isinstance(peer.head, PeerHead)
        peer.head.limit_candidates(batch, selection.candidates)
        as_shipped = replace(recipe, precision="float16" if device.type == "cuda" else "float32")
        contenders.append(_jobs(peer, as_shipped, batch, selection, compiled=False))

    for job in contenders[0]:
        rates = [len(batch.images) / s for s in _median_seconds([jobs[job] for jobs in contenders], repeats, device)]
        peer_rate, ratio = (rates[1], rates[0] / rates[1]) if name in PEERS else (None, None)
        yield {"head": name, "job": job, "ours": rates[0], "peer": peer_rate, "ratio": ratio}


def random_batch(images: int, height: int, width: int, objects: int, classes: int) -> Batch:
    """Noise, with boxes whose sides range from a thirtieth to a half of the image's."""
    random, size, slots = torch.Generator().manual_seed(0), torch.tensor([width, height]), object_slots(objects)
    extent = size / 2 * 15 ** -torch.rand(images, slots, 2, generator=random)
    corner = (size - extent) * torch.rand(images, slots, 2, generator=random)
    labels = torch.randint(classes, (images, slots), generator=random)
    labels[:, objects:] = PADDING
    boxes = torch.cat([corner, corner + extent], dim=2)
    pixels = torch.randint(256, (images, height, width, 3), dtype=torch.uint8, generator=random).permute(0, 3, 1, 2)
    targets = Targets(boxes, labels, torch.zeros_like(labels, dtype=torch.bool), torch.arange(images))
    return Batch(pixels, size.repeat(images, 1).float(), targets)


def _random_resnet(depth: int) -> torch.nn.Module:
    """Both sides start from these weights. With BatchNorm frozen at a gain of 1, activations would overflow."""
    torch.manual_seed(0)
    body = resnet(depth)
    for layer in body.modules():
        if isinstance(layer, FrozenBatchNorm2d):
            layer.weight.fill_(0.7)
    return body


def _jobs(model: Detector, recipe: Recipe, batch: Batch, selection: Selection, compiled: bool) -> dict[str, Callable]:
    step, precision = Step(model, recipe, compiled), pick_precision(recipe.precision, model.device)

    @torch.no_grad()
    def infer() -> None:
        model.eval()
        with autocast(model.device, precision):
            model.head.detect(step.network(batch.images), batch, selection)

    return {"train": lambda: step(batch, STILL), "inference": infer}


def _median_seconds(calls: list[Callable], repeats: int, device: torch.device) -> list[float]:
    """The calls take turns, so that a busy spell of the machine slows them alike."""
    seconds: list[list[float]] = [[] for _ in calls]
    for _ in range(WARM_UP_CALLS + repeats):
        for call, record in zip(calls, seconds, strict=True):
            start = time.perf_counter()
            call()
            synchronize(device)
            record.append(time.perf_counter() - start)
    return [statistics.median(record[WARM_UP_CALLS:]) for record in seconds]
