"""Long checks that the heads learn: `make test-slow`."""

import json

import pytest
from helpers import HEADS, NECKS, run

pytestmark = pytest.mark.slow
MAIN_HEADS = ["fcos", "ssd", "faster_rcnn"]


def trained(folder, *overrides):
    run("train", *overrides, f"output_dir={folder}")
    return json.loads((folder / "metrics.json").read_text())


@pytest.mark.parametrize("head", HEADS)
def test_every_head_learns_shapes(tmp_path, head):
    assert trained(tmp_path, f"head={head}")["AP50"] >= (0.8 if head in MAIN_HEADS else 0.5)


@pytest.mark.parametrize("neck", [*(neck for neck in NECKS if neck != "fpn"), "trident neck.fast=true"])
def test_retinanet_learns_shapes_on_every_neck(tmp_path, neck):
    assert trained(tmp_path, "head=retinanet", *f"neck={neck}".split())["AP50"] >= 0.5


@pytest.mark.parametrize("head", MAIN_HEADS)
def test_a_few_coco_images_are_overfitted(real_data, tmp_path, head):
    sample, root = real_data / "coco-sample", tmp_path / "data"
    (root / "annotations").mkdir(parents=True)
    for split in ("train", "val"):  # both are the training images
        (root / f"{split}2017").symlink_to(sample / "train2017")
        (root / f"annotations/instances_{split}2017.json").symlink_to(sample / "annotations/instances_train2017.json")
    data = ["data=coco", f"data.root={root}", "data.limit=4", "recipe=demo", "recipe.image_size=256"]
    recipe = ["recipe.batch_size=2", "recipe.epochs=150", "recipe.validate_every=150", "recipe.augment.flip=0"]
    assert trained(tmp_path / "run", f"head={head}", *data, *recipe)["AP50"] >= 0.8
