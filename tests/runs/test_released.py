"""Runs written by each released format's own code open, whole, in this one."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from helpers import ROOT, write_grown_set, write_set

import detectors
from detectors.evaluation.names import METRICS
from detectors.runs.checkpoints import Checkpoint

RELEASED = {1: "3518f81"}  # format version -> a commit that writes it
HEADS = ["fcos", "ssd", "faster_rcnn", "guided_retinanet"]
SETTINGS = ["data.limit=8", "recipe.batch_size=4", "recipe.image_size=64", "recipe.epochs=12", "device=cpu"]

# Run by the released code. `begun` stops after step 5, and `whole` is the same run to its end.
WRITE_RUNS = """
import itertools, sys, torch
from detectors.cli.config import compose
from detectors.errors import Stopped
from detectors.training.run import Run

def train(folder, *overrides, stop_after=None):
    steps = itertools.count(1)
    config = compose([*sys.argv[2:], *overrides, f"output_dir={folder}"])
    try:
        Run(config, torch.device("cpu")).train(lambda: next(steps) == stop_after)
    except Stopped:
        pass

for head in sys.argv[1].split(","):
    train(f"old/head={head}", f"head={head}")
own_set = ["data=yolo", "data.root=set", "data.limit=null", "backbone=tiny", "recipe.epochs=4"]
train("whole", *own_set)
train("begun", *own_set, stop_after=5)
"""


def read(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module", params=RELEASED.values())
def released(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    if subprocess.run(["git", "archive", "-o", folder / "old.tar", request.param], cwd=ROOT).returncode:
        pytest.skip("needs the repository's history")
    subprocess.run(["tar", "-xf", "old.tar"], cwd=folder, check=True)
    write_set(folder / "set", range(10))
    command = [sys.executable, "-c", WRITE_RUNS, ",".join(HEADS), *SETTINGS]
    subprocess.run(command, cwd=folder, check=True, env=os.environ | {"PYTHONPATH": str(folder)})
    assert read(folder / "begun/run.json")["format"] == 1
    return folder


@pytest.mark.slow
def test_old_runs_score_the_same_are_skipped_and_compare(released, call, tmp_path):
    for head in HEADS:
        run = released / f"old/head={head}"
        stored = read(run / "metrics.json")
        scored = json.loads(call("eval", f"checkpoint={run}", "--json").out)
        assert stored["AR100"] > 0
        assert [scored[name] for name in METRICS] == pytest.approx([stored[name] for name in METRICS], abs=1e-4)
        assert detectors.load(run).threshold == stored["details"]["best_f1"]["threshold"]
        assert "made by other code" in call("train", f"resume={run}").err
    assert "made by other code" in call("train", *SETTINGS, f"output_dir={released}/old/head=fcos").err
    groups = json.loads(call("compare", released / "old", "--json").out)["groups"]
    assert {group["name"] for group in groups} == {f"head={head}" for head in HEADS}


@pytest.mark.slow
def test_an_old_run_is_finished_as_its_own_code_would_have(released, call, tmp_path):
    run = shutil.copytree(released / "begun", tmp_path / "run")
    (run / "history.json").write_text('{"training": [{"st')
    assert "Resuming after step 5" in call("train", f"resume={run}").err
    torch.testing.assert_close(Checkpoint.load(run).weights, Checkpoint.load(released / "whole").weights)
    assert read(run / "run.json")["format"] == 2 and " then " in read(run / "run.json")["code"]
    assert Checkpoint.load(run).held_out["image_ids"] == read(released / "whole/held_out.json")["image_ids"]


@pytest.mark.slow
def test_an_old_run_is_scored_on_the_images_that_it_held_out(released, call, tmp_path):
    grown = write_grown_set(tmp_path, range(10))
    call("eval", f"checkpoint={released}/whole", f"data.root={grown}", "output_dir=out")
    scored = {row["image_id"] for row in read(tmp_path / "out/detections.json")}
    assert scored == set(read(released / "whole/held_out.json")["image_ids"])
