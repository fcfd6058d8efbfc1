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
    """The four whose thinnest object is widest: FCOS has no point inside a box that is thinner than a stride."""
    sample = real_data / "coco-sample"
    labels = json.loads((sample / "annotations/instances_train2017.json").read_text())

    def objects(image):
        return [each for each in labels["annotations"] if each["image_id"] == image["id"]]

    images = sorted(
        labels["images"], key=lambda image: min((min(each["bbox"][2:]) for each in objects(image)), default=0)
    )[-4:]
    chosen = {"images": images, "annotations": [each for image in images for each in objects(image)]}
    (tmp_path / "labels.json").write_text(json.dumps(labels | chosen))
    data = [f"data.{split}_labels={tmp_path}/labels.json" for split in ("train", "val")]
    data += [f"data.{split}_images={sample}/train2017" for split in ("train", "val")]
    recipe = [
        "recipe=demo",
        "recipe.batch_size=2",
        "recipe.epochs=150",
        "recipe.validate_every=150",
        "recipe.augment.flip=0",
    ]
    assert trained(tmp_path / "run", f"head={head}", "data=coco", *data, *recipe)["AP50"] >= 0.8
