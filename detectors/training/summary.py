"""What a run says of its recipe in its first lines, since some of it was chosen for the user."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from detectors.training.data_settings import SMALL_SET, has_coco_classes


def recipe_summary(config: Mapping[str, Any], classes: Sequence[str]) -> Iterator[str]:
    recipe = config["recipe"]
    name = config["choices"]["recipe"]
    weights = config["backbone"].get("weights")
    typed = config.get("command", {}).get("typed", ())
    if name == "frozen" and "recipe" not in typed:
        yield f"Note: a set of under {SMALL_SET:,} images gets recipe=frozen. With more time, try recipe=quick."

    backbone = f"backbone from {weights} weights" if weights else "backbone from scratch"
    if config["init_from"]:
        backbone = f"backbone from {config['init_from']}"
    if recipe.get("backbone_lr_factor") == 0:
        backbone += ", frozen"
    views = f" over {recipe['views']} views of each" if recipe.get("views") else ""
    yield f"Images of up to {recipe['image_size']} px, {recipe['epochs']:,} epochs{views}; {backbone}."

    if has_coco_classes(classes):
        seen = "the coco weights were trained on COCO's labels, and would flatter a set with its 80 classes"
        if weights == "coco":
            yield f"Note: {seen}."
        elif weights == "imagenet" and name in ("frozen", "quick") and not config["init_from"]:
            yield f"Note: the backbone has ImageNet's weights, since {seen}."
