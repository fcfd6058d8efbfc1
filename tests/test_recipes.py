import pytest
from helpers import HEADS

from detectors.cli.config import compose
from detectors.training.recipe import Recipe


@pytest.mark.parametrize(
    ("overrides", "recipe", "depth", "weights"),
    [
        ([], "demo", 10, None),
        (["data=coco"], "1x", 50, "imagenet"),
        (["data=voc"], "quick", 18, "imagenet"),
        (["data=coco", "recipe=short"], "short", 18, "imagenet"),
        (["data=coco", "backbone=resnet34"], "1x", 34, "imagenet"),
    ],
)
def test_data_brings_a_recipe_and_the_recipe_a_backbone(overrides, recipe, depth, weights):
    config = compose(overrides)
    assert (config["choices"]["recipe"], config["backbone"]["depth"], config["backbone"]["weights"]) == (
        recipe,
        depth,
        weights,
    )


def test_a_backbone_from_scratch_has_group_norm_and_nothing_frozen():
    backbone = compose(["data=voc", "backbone.weights=null"])["backbone"]
    assert (backbone["norm"], backbone["frozen_stages"]) == ("group", 0)


def test_no_head_changes_the_recipe_or_the_test_settings():
    configs = [compose([f"head={head}", "data=voc"]) for head in HEADS]
    assert all(config[key] == configs[0][key] for config in configs for key in ("recipe", "test", "backbone", "data"))


@pytest.mark.parametrize(("size", "dense", "rpn"), [(2666, 2, 2), (1333, 1, 1), (1000, 0.7502, 1), (320, 0.5, 1)])
def test_settings_in_pixels_follow_the_image_size_down_to_their_floor(size, dense, rpn):
    fcos, retinanet, faster = (
        compose([f"head={h}", f"recipe.image_size={size}"])["head"] for h in ("fcos", "retinanet", "faster_rcnn")
    )
    assert fcos["assigner"]["pixel_scale"] == retinanet["prior"]["pixel_scale"] == dense
    assert faster["prior"]["pixel_scale"] == faster["roi"]["pixel_scale"] == rpn


def test_the_1x_schedule():
    recipe = Recipe.from_config(compose(["recipe=1x"])["recipe"])
    steps = [0, 249, 499, 7999, 8000, 10_999, 11_000]
    rates = [recipe.learning_rate(step, recipe.total_steps(1000)) for step in steps]
    assert rates == pytest.approx([0.01 / 500, 0.005, 0.01, 0.01, 0.001, 0.001, 0.0001])


def test_max_steps_shortens_the_schedule_to_fit():
    recipe = Recipe.from_config(compose(["recipe=short", "recipe.max_steps=60"])["recipe"])
    assert recipe.total_steps(1000) == 60
    assert [recipe.learning_rate(step, 60) for step in (0, 20, 30)] == pytest.approx([2e-4 / 20, 1.5e-4, 1e-4])
