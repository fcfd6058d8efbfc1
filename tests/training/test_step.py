"""One gradient, however the batch is spread."""

from dataclasses import replace

import pytest
import torch
from helpers import HEADS, make_batch, make_model
from torch.testing import assert_close

from detectors.data.batch import Batch
from detectors.training import processes
from detectors.training.recipe import Recipe
from detectors.training.step import Step

RECIPE = Recipe(epochs=1, batch_size=4, lr=0.01, image_size=96, short_side=64)
SPREAD = ["fcos", "ssd", "faster_rcnn", "guided_retinanet"]
SCENES = {
    "uneven": [[[10, 8, 50, 40], [60, 20, 90, 60], [0, 40, 30, 64]], [[5, 4, 31, 34]], [[40, 9, 80, 50]], []],
    "a half with no objects": [[[10, 8, 50, 40]], [[5, 4, 31, 34]], [], []],
}


def gradient(head, batch: Batch, accumulate=1):
    model = make_model(f"head={head}")
    values = Step(model, replace(RECIPE, accumulate=accumulate)).backward(batch)
    return values, {name: parameter.grad for name, parameter in model.named_parameters()}


@pytest.mark.parametrize("head", HEADS)
def test_accumulating_gives_the_whole_batchs_gradient(head):
    batch = make_batch(SCENES["uneven"])
    assert_close(gradient(head, batch, accumulate=2), gradient(head, batch), rtol=1e-3, atol=1e-3)


def take_half(rank, folder):
    with processes.process_group(torch.device("cpu"), (folder / "meeting").as_uri(), rank, 2):
        halves = {name: make_batch(scene).chunks(2)[rank] for name, scene in SCENES.items()}
        found = {f"{head} {name}": gradient(head, half) for head in SPREAD for name, half in halves.items()}
        torch.save(found, folder / f"{rank}.pt")


def test_two_processes_give_one_processs_gradient(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(take_half, (tmp_path,), nprocs=2)
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    assert_close(first, second, rtol=0, atol=0)
    whole = {f"{head} {name}": gradient(head, make_batch(scene)) for head in SPREAD for name, scene in SCENES.items()}
    assert_close(first, whole, rtol=1e-3, atol=1e-3)
