"""train.py and eval.py, as users call them."""

import json
import shutil

import pytest
import torch
from helpers import TINY, run
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import detectors
from detectors.cli.config import compose
from detectors.data import generate_shapes
from detectors.data.clustering import fit_anchors
from detectors.evaluation.names import METRICS
from detectors.runs.checkpoints import Checkpoint

SWEPT = ["fcos", "ssd", "faster_rcnn"]


def read(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep") / "my runs (1), [née] 'x' ${y}"
    run("train", "-m", f"head={','.join(SWEPT)}", *TINY, "recipe.epochs=12", f"output_dir={folder}")
    return folder


@pytest.mark.parametrize("head", SWEPT)
def test_eval_repeats_a_runs_figures_at_any_batch_size(sweep, head, call, tmp_path):
    trained = read(sweep / f"head={head}/metrics.json")
    assert trained["AR100"] > 0 and trained["APl"] is None
    assert (trained["processes"], trained["resumed_from"]) == (1, 0)
    call("eval", f"checkpoint={sweep}/head={head}", "test.batch_size=3", "evaluator=pycocotools", "output_dir=out")
    scored = read(tmp_path / "out/metrics.json")
    assert [scored[name] for name in METRICS] == pytest.approx([trained[name] for name in METRICS], abs=1e-4)


def test_all_heads_share_their_tensorboard_tags(sweep):
    for head in SWEPT:
        events = EventAccumulator(str(sweep / f"head={head}")).Reload()
        assert {"loss/total", "loss/class", "loss/box", "assignment/positives_per_object"} <= set(
            events.Tags()["scalars"]
        )
        last = events.Scalars("val/AP50")[-1]
        assert (last.step, last.value) == (24, pytest.approx(read(sweep / f"head={head}/metrics.json")["AP50"]))


def test_a_finished_run_is_skipped_and_another_config_refused(sweep, call):
    command = ["train", "head=ssd", *TINY, "recipe.epochs=12", f"output_dir={sweep}/head=ssd"]
    assert "Skipping" in call(*command, "workers=1").err
    for change, named in (("recipe.lr=0.1", "recipe.lr=0.002, not 0.1"), ("head=fcos", "head=ssd, not fcos")):
        with pytest.raises(SystemExit, match=named):
            call(*command, change)


def test_fitted_anchors_are_stored_and_never_refitted(call, tmp_path):
    command = ["train", "head=yolov3", "head/prior=kmeans", "head.prior.k=4", *TINY, "output_dir=run"]
    call(*command)
    stored = Checkpoint.load(tmp_path / "run")
    fitted = fit_anchors(generate_shapes("train", limit=8).boxes[:, 2:] / 2, 4)  # the images are halved
    assert stored.detector().head.grid.first_cells[2:4].T.numpy() == pytest.approx(fitted, abs=0.01)
    assert "Skipping" in call(*command).err
    with pytest.raises(SystemExit, match=r"head\.prior\.k=4, not 5"):
        call(*command, "head.prior.k=5")


def test_crowded_images_raise_the_limit_of_model_and_evaluator_together(call, tmp_path):
    crowded = ["data.objects=[120,120]", "data.size=[0.05,0.1]", "data.max_overlap=1", "data.limit=1"]
    printed = call("train", *crowded, "device=cpu", "output_dir=run").out
    assert read(tmp_path / "run/metrics.json")["max_detections"] == len(read(tmp_path / "run/detections.json")) == 240
    assert printed.split()[-1] == "240"
    alone = shutil.copy(tmp_path / "run/checkpoints/last.pt", tmp_path)
    assert detectors.load(alone).test_config.max_detections == 240
    assert "120 objects, but only 50" in call("eval", "checkpoint=run", "test.max_detections=50").err


def test_training_inside_a_set_names_leaks_and_leaves_it_the_same_set(call, tmp_path):
    for number in range(5):
        Image.new("RGB", (64, 64)).save(tmp_path / f"{number}.png")
        (tmp_path / f"{number}.txt").write_text("0 0.5 0.5 0.4 0.4")
    command = ["train", "data=yolo", "data.root=.", "recipe=demo", "device=cpu"]
    assert "in both train and val" in call(*command).err
    assert len(read(next(tmp_path.rglob("held_out.json")))["image_ids"]) == 1
    assert "Skipping" in call(*command).err


def test_a_count_of_generated_images_can_be_typed_and_is_a_setting(call, tmp_path):
    command = ["train", "data.val_images=2", "recipe.max_steps=1", "recipe.image_size=64", "device=cpu"]
    assert "16 training and 2 validation" in call(*command, "data.train_images=16").err
    assert "8 training and 2 validation" in call(*command, "data.train_images=8").err
    assert "Skipping" in call(*command, "data.train_images=8", "seed=0").err  # the default, typed
    assert len(list(tmp_path.glob("runs/shapes-demo/*"))) == 2
    assert compose(["data=coco", "data.train_images=2017"])["data"]["train_images"] == str(tmp_path / "2017")
    named = compose(["data=coco", "data.root=coco", "backbone.weights=coco"])
    assert (named["data"]["root"], named["backbone"]["weights"]) == (str(tmp_path / "coco"), "coco")


def test_default_folders_are_named_by_the_experiment(call, tmp_path):
    call("train", "seed=1", "head=ssd", "data.limit=1", "device=cpu")
    folder = tmp_path / "runs/shapes-demo/head=ssd,data.limit=1,seed=1"
    assert {"config.yaml", "detections.json", "metrics.json", "checkpoints"} <= {path.name for path in folder.iterdir()}
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train head=fcoss", "head=fcoss is unknown. Choose from .*faster_rcnn"),
        ("train recipe.epoch=3", "recipe.epoch is not a key.*Did you mean epochs"),
        ("train +recipe.colour=3", "recipe.colour is not a setting"),
        ("train +head.assigner.colour=3", "head.assigner.colour is not a setting"),
        ("train recipe.lr=fast", "recipe.lr=fast has the wrong type"),
        ("train recipe.batch_size=0", "recipe.batch_size=0 must be from 1"),
        ("train head=fcos,ssd", "Add -m"),
        ("train seed=(", "cannot be read"),
        ("train device=tpu", "device=tpu is unknown"),
        ("train evaluator=mine", "mine"),
        ("train test.max_detections=0", "test.max_detections is 0"),
        ("train data=voc data.root=nowhere", "nowhere is not a folder"),
        ("train backbone=resnet18 backbone.weights=no.pth", "no.pth: no such file"),
        ("train head=ssd head.coder.weights=[10,10,5,5]", "head.coder.weights"),
        ("train neck.channels=0", "neck.channels=0"),
        ("train init_from=runs/head=fcos,seed=0", "head=fcos,seed=0 does not exist"),
        ("train resume=nowhere", "nowhere holds no run"),
        ("train resume=. recipe.lr=1", "keeps the run's own recipe.lr"),
        ("train processes=0", "processes=0"),
        ("train hydra/launcher=slurm", "add -m"),
        ("eval detections=a.json annotations=b.json test.nms_iou=0.5", "test.nms_iou"),
        ("train head.levels=[5,3]", "head.levels"),
        ("eval", "Give checkpoint=RUN"),
        ("eval checkpoint=nowhere", "nowhere does not exist"),
        ("eval checkpoint=.", "holds no checkpoints"),
        ("eval detections=a.json annotations=b.json", "b.json"),
        ("bench height=100", "height=100"),
        ("trian", "not a command"),
    ],
)
def test_a_mistake_gets_a_short_message_and_claims_no_folder(call, tmp_path, arguments, message):
    with pytest.raises(SystemExit, match=message) as stopped:
        call(*arguments.split())
    assert len(stopped.value.code.splitlines()) <= 2
    assert not list(tmp_path.iterdir())


def test_a_checkpoint_builds_nothing_foreign_and_must_be_one(sweep, call, tmp_path):
    stored = torch.load(sweep / "head=ssd/checkpoints/last.pt", weights_only=True)
    stored["config"]["head"]["sampler"] = {"_target_": "os.mkdir", "path": str(tmp_path / "made")}
    cases = {"would run os.mkdir": stored, "has format 99": stored | {"format": 99}, "not an Anchorlab": {"a": 1}}
    for message, content in cases.items():
        torch.save(content, tmp_path / "given.pt")
        with pytest.raises(SystemExit, match=message):
            call("eval", "checkpoint=given.pt")
    assert not (tmp_path / "made").exists()
    (tmp_path / "given.pt").write_bytes((tmp_path / "given.pt").read_bytes()[:100])
    with pytest.raises(SystemExit, match=r"given\.pt is damaged"):
        call("eval", "checkpoint=given.pt")


def test_coco_results_carry_the_users_ids_and_score_as_pycocotools_does(real_data, call, tmp_path):
    root = shutil.copytree(real_data / "coco-sample", tmp_path / "données, v2")
    call("train", "data=coco", f"data.root={root}", "recipe=demo", "recipe.max_steps=10", "output_dir=run")
    truth = COCO(root / "annotations/instances_val2017.json")
    reference = COCOeval(truth, truth.loadRes(str(tmp_path / "run/detections.json")), "bbox")
    reference.evaluate(), reference.accumulate(), reference.summarize()
    metrics = read(tmp_path / "run/metrics.json")
    assert metrics["AR100"] > 0
    assert [metrics[name] for name in METRICS] == pytest.approx(reference.stats.tolist(), abs=1e-6)
    root.rename(tmp_path / "moved")
    call("eval", "checkpoint=run", "data.root=moved", "output_dir=again")
    assert read(tmp_path / "again/detections.json") == read(tmp_path / "run/detections.json")
    with pytest.raises(SystemExit, match="matched by name"):
        call("eval", "checkpoint=run", "data=shapes")


def test_a_results_file_is_scored_without_torch(real_data, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    stem = real_data / "labels-only/instances_val2014"
    done = run(
        "eval", f"detections={stem}_fakebbox100_results.json", f"annotations={stem}_100.json", "--json", cwd=tmp_path
    )
    assert json.loads(done.stdout)["AP"] == pytest.approx(0.5046, abs=5e-5)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported and "torch" not in imported
