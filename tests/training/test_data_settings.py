"""What a user gets who gives only a path."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from helpers import HEADS, TINY
from PIL import Image
from torchvision.models._meta import _COCO_CATEGORIES

from detectors.cli.config import compose
from detectors.data import generate_shapes
from detectors.model import build_detector
from detectors.runs.checkpoints import Checkpoint
from detectors.training import data_settings
from detectors.training.data_settings import DataProfile, has_coco_classes
from detectors.training.loop import Progress
from detectors.training.store import Store

COCO_NAMES = [name for name in _COCO_CATEGORIES if name not in ("N/A", "__background__")]
FROZEN = [*TINY, "recipe=frozen", "backbone=tiny", "recipe.backbone_lr_factor=0", "recipe.views=2", "recipe.epochs=3"]


def coco_set(root, names=("cell",), count=8, side=40):
    """Images of 1000 x 500, each with one square of the first class."""
    images = [{"id": i, "file_name": f"{i}.jpg", "width": 1000, "height": 500} for i in range(count)]
    boxes = [{"id": i, "image_id": i, "category_id": 0, "bbox": [100, 100, side, side]} for i in range(count)]
    categories = [{"id": i, "name": name} for i, name in enumerate(names)]
    for shade, split in enumerate(("train", "valid")):
        (root / split).mkdir(parents=True)
        for i in range(count):
            Image.new("RGB", (1000, 500), (20 * i, 99 * shade, 0)).save(root / split / f"{i}.jpg")
        labels = {"images": images, "annotations": boxes, "categories": categories}
        (root / split / "_annotations.coco.json").write_text(json.dumps(labels))
    return ["data=coco", f"data.root={root}"]


@pytest.mark.parametrize(
    ("long_side", "share", "size"),
    [(1000, 0.07, 416), (1000, 0.5, 320), (1000, 0.001, 512), (384, 0.001, 384), (100, 0.001, 320)],
)
def test_the_image_size_follows_the_smallest_class_within_its_bounds(long_side, share, size):
    assert DataProfile(100, long_side, 0.75, share, False).image_size(320, 512) == size


def test_the_smallest_class_is_one_that_has_enough_objects():
    dataset = generate_shapes("train", 40, objects=(1, 1), side=100)
    labels = np.repeat([0, 1, 2], [25, 12, 3])
    sides = np.array([50.0, 10, 2])[labels]
    boxes = np.column_stack([np.zeros((40, 2)), sides, sides])
    assert DataProfile.of(replace(dataset, labels=labels, boxes=boxes)).smallest_class == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("images", "epochs", "views"), [(160, 30, 8), (300, 16, 4), (2000, 4, 2), (9999, 4, 1), (3, 1200, 8)]
)
def test_a_smaller_set_gets_more_epochs_and_more_views(images, epochs, views):
    profile = DataProfile(images, 640, 0.75, 0.1, False)
    assert (profile.epochs(4, 1200, 4), profile.views(8, 320)) == (epochs, views)


def test_cocos_classes_are_known_in_their_usual_spellings():
    darknet = {"motorcycle": "motorbike", "airplane": "aeroplane", "couch": "sofa", "tv": "tvmonitor"}
    assert has_coco_classes(COCO_NAMES)
    assert has_coco_classes(["mine", *(darknet.get(name, name).replace(" ", "_").title() for name in COCO_NAMES)])
    assert not has_coco_classes(COCO_NAMES[1:])


def test_a_small_set_gets_the_frozen_recipe_fitted_alike_for_every_head(tmp_path):
    data = coco_set(tmp_path, side=70)
    configs = [compose([*data, f"head={head}"]) for head in HEADS[::4]]
    recipe = configs[0]["recipe"]
    assert all(config["recipe"] == recipe and config["choices"]["recipe"] == "frozen" for config in configs)
    assert (recipe["image_size"], recipe["epochs"], recipe["views"], recipe["backbone_lr_factor"]) == (416, 400, 8, 0)
    assert configs[0]["backbone"]["weights"] == "coco"


def test_what_is_typed_wins(tmp_path):
    data = coco_set(tmp_path)
    assert compose([*data, "recipe.epochs=2"])["recipe"]["epochs"] == 2
    assert compose([*data, "recipe=1x"])["backbone"]["weights"] == "imagenet"
    assert compose([*data, "backbone=resnet18"])["backbone"]["weights"] == "imagenet"
    scratch = compose([*data, "backbone.weights=null"])["recipe"]
    assert (scratch["backbone_lr_factor"], scratch["views"]) == (1, None)


def test_a_large_set_keeps_its_recipe_even_under_a_limit(tmp_path, monkeypatch, call):
    data = coco_set(tmp_path)
    monkeypatch.setattr(data_settings, "SMALL_SET", 8)
    assert compose([*data, "data.limit=4"])["choices"]["recipe"] == "1x"
    assert yaml.safe_load(call("train", *data, "--cfg", "job", "--resolve").out)["recipe"]["image_size"] == 1333


def test_a_set_with_cocos_classes_gets_imagenets_weights_and_is_told_why(tmp_path, call):
    data = coco_set(tmp_path / "set", COCO_NAMES, side=300)
    assert compose(data)["backbone"]["weights"] == "imagenet"
    said = call("train", *data, *TINY, "backbone=resnet18", "recipe.max_steps=1").err
    assert "gets recipe=frozen" in said and "ImageNet's weights, since the coco weights were trained on" in said


def test_a_broken_image_is_met_before_the_first_step(tmp_path, call):
    data = coco_set(tmp_path / "set", side=300)
    file = tmp_path / "set/train/5.jpg"
    Image.effect_noise((1000, 500), 50).save(file, "PNG")
    file.write_bytes(file.read_bytes()[:2000] + bytes(100_000))
    with pytest.raises(SystemExit, match=r"5\.jpg"):
        call("train", *data, *TINY, "recipe=demo", "output_dir=run")
    assert not (tmp_path / "run").exists()


def test_a_frozen_run_is_the_same_cold_warm_off_and_resumed(call, tmp_path, monkeypatch):
    monkeypatch.setenv("ANCHORLAB_CACHE", str(tmp_path / "cache"))
    assert "16 views" in call("train", *FROZEN, "output_dir=cold").err
    call("train", *FROZEN, "output_dir=warm")
    call("train", *FROZEN, "cache_gb=0", "output_dir=off")
    with monkeypatch.context() as patch:
        trained = Store.trained

        def fail_after_a_checkpoint(store, progress: Progress):
            assert progress.step < 3
            trained(store, progress)

        patch.setattr(Store, "trained", fail_after_a_checkpoint)
        with pytest.raises(AssertionError):
            call("train", *FROZEN, "recipe.checkpoint_every=1", "output_dir=resumed")
    assert "Resuming after step 2" in call("train", *FROZEN, "cache_gb=0", "output_dir=resumed").err
    cold, *others = (Checkpoint.load(name).weights for name in ("cold", "warm", "off", "resumed"))
    torch.testing.assert_close(others, [cold] * 3, rtol=0, atol=0)

    # The checkpoint is a whole detector, and the costs are the whole detector's.
    stored = json.loads((tmp_path / "cold/metrics.json").read_text())
    assert json.loads(call("eval", "checkpoint=cold", "--json").out)["AR100"] == stored["AR100"] > 0
    call("train", *FROZEN, "recipe.backbone_lr_factor=1", "output_dir=tuned")
    frozen, tuned = (json.loads((tmp_path / name / "costs.json").read_text()) for name in ("cold", "tuned"))
    assert (frozen["flops"], frozen["parameters"]) == (tuned["flops"], tuned["parameters"])


@pytest.mark.parametrize("extra", ["neck=image_pyramid", "neck=trident", "head=faster_rcnn recipe.accumulate=2"])
def test_a_frozen_backbone_stays_as_it_was_while_the_rest_learns(call, extra):
    said = call("train", *FROZEN, *extra.split(), "recipe.max_steps=2", "output_dir=run").err
    assert ("are cached" in said) == (extra != "neck=image_pyramid")
    checkpoint = Checkpoint.load("run")
    config = checkpoint.config
    start = build_detector(config["backbone"], config["neck"], config["head"], 4).state_dict()
    changed = {key.partition(".")[0] for key, x in checkpoint.weights.items() if not torch.equal(x, start[key])}
    assert changed == {"neck", "head"}


@pytest.mark.parametrize("source", ["first", "first/checkpoints/last.pt"])
def test_init_from_brings_its_backbone_and_widths_to_the_default_recipe(tmp_path, call, source):
    data = coco_set(tmp_path / "set", side=300)
    call("train", *data, *TINY, "recipe=demo", "recipe.max_steps=1", "output_dir=first")
    said = call("train", *data, *TINY, f"init_from={source}", "recipe.max_steps=1", "output_dir=second").err
    assert f"Starting from {tmp_path / source}." in said and "recipe=frozen" in said


def test_a_used_folder_blames_the_data_and_not_a_setting_that_follows_it(tmp_path, call):
    command = ["train", "data=coco", "backbone=tiny", "recipe.image_size=64", "recipe.max_steps=1", "output_dir=run"]
    call(*command, coco_set(tmp_path / "set", side=300)[1])
    with pytest.raises(SystemExit, match="sett is not a folder"):
        call(*command, "data.root=sett")
    shutil.rmtree(tmp_path / "set")
    with pytest.raises(SystemExit, match="labels differ"):
        call(*command, coco_set(tmp_path / "set", side=300, count=12)[1])


def test_a_stored_run_opens_whatever_todays_ranges_say(call):
    call("train", *TINY, "recipe.max_steps=1", "output_dir=run")
    checkpoint = Checkpoint.load("run")
    checkpoint.config["recipe"]["drops"] = [8, 11]
    checkpoint.config["head"]["assigner"]["radius"] = 1e6
    checkpoint.save(Path("odd.pt"))
    scores = [json.loads(call("eval", f"checkpoint={name}", "--json").out)["AR100"] for name in ("run", "odd.pt")]
    assert scores[0] == scores[1]
