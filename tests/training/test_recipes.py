import pytest
from helpers import HEADS, TINY, make_model

from detectors.cli.config import compose
from detectors.errors import UserError
from detectors.training.recipe import Recipe


@pytest.mark.parametrize(
    ("overrides", "recipe", "depth", "weights"),
    [
        ([], "demo", 10, None),
        (["data=coco"], "1x", 50, "imagenet"),
        (["data=voc", "recipe=quick"], "quick", 50, "coco"),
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


@pytest.mark.parametrize(
    "override",
    [
        *("recipe.drops=[8,11]", "recipe.drops=[0.9,0.5]", "recipe.drops=[0]", "recipe.lr=nan", "recipe.lr=inf"),
        *("recipe.lr=1e-30", "recipe.lr=100", "recipe.image_size=4", "recipe.image_size=100000", "recipe.epochs=0"),
        *("recipe.short_side=1", "recipe.weight_decay=1000", "recipe.momentum=1", "recipe.clip=1e-12"),
        *("recipe.batch_size=1000000", "recipe.accumulate=64", "recipe.precision=int8", "recipe.augment.flip=50"),
        *("recipe.augment.zoom_out=1e6", "recipe.augment.scale_jitter=1e-9", "recipe.for_heads.least_pixel_scale=50"),
        *("neck.channels=1000000", "backbone.width=0", "backbone.frozen_stages=-1", "neck=trident neck.blocks=0"),
        *("neck=trident neck.ranges=[[90,0],[30,160],[90,null]]", "neck=passthrough neck.narrow=0"),
    ],
)
def test_an_absurd_value_is_refused_by_its_key(override):
    key = override.split()[-1].partition("=")[0]
    with pytest.raises(UserError, match=key):
        Recipe.from_config(compose(override.split())["recipe"])
        make_model(*override.split())


def test_a_run_without_positives_fails_and_fails_again(call):
    for _ in range(2):
        with pytest.raises(SystemExit, match="found 0 positives"):
            call("train", *TINY, "head.assigner.radius=0.011", "recipe.checkpoint_every=1", "output_dir=run")


@pytest.mark.parametrize(("recipe", "normed"), [("frozen", True), ("quick", True), ("demo", False), ("1x", False)])
def test_retinanets_towers_have_a_norm_under_the_small_data_recipes_alone(recipe, normed):
    assert compose(["head=retinanet", f"recipe={recipe}"])["head"]["predictor"]["group_norm"] is normed
