"""The benchmark gives both sides the same work, and reports what it saw. No test here judges a speed."""

import json
import subprocess
import sys
from functools import partial
from unittest.mock import patch

import pytest
import torch
from helpers import ROOT, TINY
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode
from torchvision.ops import boxes as box_ops

from detectors.cli.bench import main
from detectors.cli.config import compose
from detectors.errors import UserError
from detectors.tools.bench import timing
from detectors.tools.bench.candidates import limit_peer
from detectors.tools.bench.contenders import contenders
from detectors.tools.bench.memory import peak_bytes
from detectors.tools.bench.peers import PEERS, resnet
from detectors.tools.bench.replay import without_layers

CPU = torch.device("cpu")
BATCH = timing.random_batch(2, 64, 96, objects=3, classes=5)
NARROW = ["backbone=resnet18", "neck.channels=32", "recipe.image_size=96", "recipe.short_side=64", "recipe.clip=null"]
SMALL = ["depth=18", "height=64", "width=64", "batch_size=1", "repeats=1", "classes=2", "device=cpu"]


@pytest.fixture(scope="module", params=PEERS)
def pair(request):
    config = compose([f"head={request.param}", *NARROW])
    return request.param, *contenders(config, 5, CPU, gpu_path=False, compiled=False).values()


@pytest.fixture
def bench(monkeypatch, capsys):
    def bench(*arguments):
        monkeypatch.setattr(sys, "argv", ["anchorlab"])
        main(list(arguments))
        return capsys.readouterr().out

    return bench


def flops(call):
    with FlopCounterMode(display=False) as counter:
        call()
    return counter.get_total_flops()


def test_the_peer_has_our_weights_and_arithmetic(pair):
    head, ours, peer = pair
    counts = [sum(p.numel() for p in side.model.parameters() if p.requires_grad) for side in (ours, peer)]
    # Ours has a scale for each level; or convolves for P6, and regresses no box for the background.
    extra = {"fcos": 5, "retinanet": 0, "ssd": 0}.get(head)
    if extra is None:
        extra = (9 * 32 + 1) * 32 - 4 * (ours.model.head.roi.box_output.in_features + 1)
    assert counts[0] - counts[1] == extra
    assert flops(ours.infer(BATCH)) == pytest.approx(flops(peer.infer(BATCH)), rel=0.002)
    pixels = torch.randn(1, 3, 64, 64)
    theirs = [*peer.model.head.model.backbone.body(pixels).values()]
    assert_close(ours.model.backbone(pixels)[32], theirs[-1], atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("wanted", [100, 200])
def test_as_many_candidates_reach_the_peers_nms(pair, wanted):
    _, _, peer = pair
    reported = limit_peer(peer.model, BATCH, peer.test_config, wanted)
    with patch.object(box_ops, "batched_nms", wraps=box_ops.batched_nms) as nms:
        peer.infer(BATCH)()
    assert sum(len(call.args[0]) for call in nms.call_args_list[-2:]) / 2 == reported == pytest.approx(wanted, rel=0.03)


def test_the_parts_run_no_layer_and_give_the_same_detections(pair):
    for side in pair[1:]:
        assert flops(side.parts(BATCH)) == 0
        whole, twin = side.model.eval(), without_layers(side.model, training=False)
        with torch.no_grad():
            found = [model.head.detect(model(BATCH.images), BATCH, side.test_config) for model in (whole, twin, twin)]
        assert (found[0].labels >= 0).any()
        assert_close(found[2], found[0])


def test_the_peer_converts_a_batch_once(pair):
    _, _, peer = pair
    step = peer.train(BATCH)
    images, _ = peer.model.head.lists(BATCH)
    step()
    assert peer.model.head.images is images
    assert peer.model.head.lists(BATCH._replace(images=255 - BATCH.images))[0] is not images


def test_peak_memory_by_hand():
    def call():
        kept = torch.empty(1000)
        torch.empty(3000)
        return kept, torch.empty(2000)

    assert peak_bytes(call, CPU) == 4 * (1000 + 3000)


def test_calls_take_turns_and_the_warm_up_is_left_out(monkeypatch):
    costs, order = {"a": iter([90, 50, 1, 5, 3]), "b": iter([70, 50, 8, 8, 8])}, []
    monkeypatch.setattr(timing.time, "perf_counter", lambda: sum(cost for _, cost in order))
    calls = {name: partial(lambda name: order.append((name, next(costs[name]))), name) for name in costs}
    assert timing.time_in_turns(calls, 3, CPU) == {"a": (3, (2, 4), 90, 0), "b": (8, (8, 8), 70, 0)}
    assert "".join(name for name, _ in order) == "ab" * 5


def test_rows_give_a_ratio_or_the_arithmetics_rate(bench):
    rows = json.loads(bench("--json", *SMALL, "heads=ssd", "necks=[fpn,single]", "jobs=[train,inference]"))["rows"]
    assert [(row["neck"], row["job"]) for row in rows] == [
        (neck, job) for neck in ("fpn", "single") for job in ("train", "inference")
    ]
    for row in rows[:2]:
        assert row["ratio"] == pytest.approx(row["ours"] / row["peer"]) and row["best_peer"] is None
        assert row["ratio"] == pytest.approx(row["details"]["peer"]["seconds"] / row["details"]["ours"]["seconds"])
    assert all(row["peer"] is row["ratio"] is None for row in rows[2:])
    training, inference = (row["flops_per_second"] / row["ours"] for row in rows[2:])
    assert 1.5 * inference < training < 3 * inference  # the frozen layers have no backward pass


@pytest.mark.parametrize(
    ("argument", "message"),
    [("jobs=[trian]", "Choose from train"), ("depth=10", "depth=10"), ("heads=[]", "nothing"), ("necks=x", "neck=x")],
)
def test_mistakes_are_named(bench, argument, message):
    with pytest.raises(UserError, match=message):
        bench(argument)


@pytest.mark.slow
@pytest.mark.parametrize("head", PEERS)
def test_the_gpus_path_runs_on_a_cpu(bench, monkeypatch, head):
    """With three contenders in half precision, two of them traced."""
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager"))
    monkeypatch.setattr("detectors.cli.bench.compose", lambda given: compose([*given, "neck.channels=64"]))
    options = "gpu_path=true", "compile=true", "jobs=[train_batch_2,latency,parts]", "classes=20"
    rows = json.loads(bench("--json", *SMALL, f"heads={head}", *options))["rows"]
    assert [row["images"] for row in rows] == [2, 1, 1]
    for row in rows:
        assert row["best_ratio"] == pytest.approx(row["ours"] / row["best_peer"])
        compiled = [name for name, cost in row["details"].items() if cost["compile_seconds"] is not None]
        assert compiled == ([] if row["job"] == "parts" else ["ours", "best_peer"])
    counts = [cost["candidates"] for cost in rows[1]["details"].values()]
    assert counts == pytest.approx(counts[:1] * 3, rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("head", PEERS)
def test_the_peer_trains_and_is_scored(tmp_path, head):
    torch.save(resnet(18).state_dict(), weights := tmp_path / "resnet.pth")
    overrides = [f"head={head}", "backbone=resnet18", f"backbone.weights={weights}", *TINY, "recipe.max_steps=2"]
    done = subprocess.run(
        [sys.executable, ROOT / "benchmarks/torchvision_ap.py", *overrides], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert 0 <= json.loads(done.stdout)["AP"] <= 1
