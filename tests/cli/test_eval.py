"""eval.py scores no image that the run trained on, and replaces no file but its own."""

import json
import shutil

import pytest
import torch
from helpers import ONE_STEP, write_grown_set, write_set

from detectors.cli.config import compose
from detectors.data import read_yolo
from detectors.runs.checkpoints import FORMAT_1_FIELDS, LAST, Checkpoint
from detectors.training.run import Run

FIRST = range(10)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("eval")
    root = write_set(folder / "set", FIRST)
    Run(compose(["data=yolo", f"data.root={root}", *ONE_STEP, f"output_dir={folder}/run"]), torch.device("cpu")).train()
    return folder / "run"


def read(path):
    return json.loads(path.read_text())


def images_in(folder):
    return {row["image_id"] for row in read(folder / "detections.json")}


@pytest.fixture
def grown(run, tmp_path):
    return write_grown_set(tmp_path, FIRST)


def test_the_runs_own_held_out_images_are_scored_after_the_set_grows(run, grown, call, tmp_path):
    alone = shutil.copy(run / LAST, tmp_path)
    for number, typed in enumerate([[], ["data=yolo"], ["data=yolo", "data.val_share=0.5"]]):
        call("eval", f"checkpoint={alone}", *typed, f"data.root={grown}", f"output_dir=out{number}")
        assert read(tmp_path / f"out{number}/detections.json") == read(run / "detections.json") != []


def test_a_format_1_run_keeps_its_held_out_images_threshold_and_limit(run, grown, call, tmp_path):
    old = shutil.copytree(run, tmp_path / "old")
    stored = torch.load(old / LAST, weights_only=True)
    torch.save({"format": 1} | {name: stored[name] for name in FORMAT_1_FIELDS}, old / LAST)
    (old / "held_out.json").write_text(json.dumps({"image_ids": read(run / "held_out.json")["image_ids"]}))
    figures = {"max_detections": 150, "details": {"best_f1": {"F1": 0.5, "threshold": 0.25}}}
    (old / "metrics.json").write_text(json.dumps(figures))
    assert (Checkpoint.load(old).max_detections, Checkpoint.load(old).threshold) == (150, 0.25)
    call("eval", f"checkpoint={old}", f"data.root={grown}", "output_dir=out")
    assert images_in(tmp_path / "out") == images_in(run)
    assert "does not record its training images" in call("eval", f"checkpoint={shutil.copy(old / LAST, tmp_path)}").err


def test_renamed_training_images_are_not_held_out(run, grown, call, tmp_path):
    for file in list(grown.iterdir()):
        file.rename(grown / f"new-{file.name}")
    trained = {f"new-{name}" for name in read_yolo("train", run.parent / "set").image_ids}
    drawn = set(read_yolo("val", grown).image_ids)
    call("eval", f"checkpoint={run}", f"data.root={grown}", "output_dir=out")
    assert images_in(tmp_path / "out") == drawn - trained != drawn


def test_a_diagnostic_reads_the_same_held_out_images(run, grown, monkeypatch):
    from detectors.cli.experiment import experiments

    monkeypatch.setattr("sys.argv", ["anchorlab"])
    (experiment,) = experiments("assign", [f"checkpoint={run}", f"data.root={grown}", "split=val"])
    assert set(experiment.dataset.image_ids) == images_in(run)


def test_evaluations_keep_apart_and_say_what_gave_them(run, call, tmp_path):
    dark = write_set(tmp_path / "dark", FIRST, brightness=20)
    for typed in ([], ["test.batch_size=1"], ["test.nms_iou=0.3"], [f"data.root={dark}"]):
        call("eval", f"checkpoint={run}", *typed)
    records = [read(file)["evaluation"] for file in tmp_path.glob("runs/eval/*/metrics.json")]
    own = str(run.parent / "set")
    assert sorted((each["test"]["nms_iou"], each["data"]["root"] == own) for each in records) == [
        (0.3, True),
        (0.6, False),
        (0.6, True),
    ]
    assert {(each["checkpoint"], each["step"]) for each in records} == {(str(run / LAST), 1)}

    call("eval", f"checkpoint={run}", "output_dir=out")
    call("eval", f"checkpoint={run}", "output_dir=out")
    for typed, message in (("test.nms_iou=0.3", "other test settings"), (f"data.root={dark}", "other data")):
        with pytest.raises(SystemExit, match=message):
            call("eval", f"checkpoint={run}", typed, "output_dir=out")


@pytest.mark.parametrize("name", ["detections.json", "metrics.json"])
@pytest.mark.parametrize("after_an_evaluation", [False, True])
def test_a_file_that_eval_did_not_write_is_kept(run, call, tmp_path, name, after_an_evaluation):
    if after_an_evaluation:
        call("eval", f"checkpoint={run}", "output_dir=.")
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(SystemExit, match=f"{name} exists"):
        call("eval", f"checkpoint={run}", "output_dir=.")
    assert read(tmp_path / name) == {"mine": 1}
