"""The quick check that training learns, from the labels to the AP. `test_learning.py` has the long ones."""

import json

SMALL_TASK = ["recipe.image_size=64", "data.size=[0.3,0.6]", "data.objects=[1,2]", "data.limit=400"]
SMALL_MODEL = ["head=fcos", "head.levels=[3]", "head.predictor.depth=1"]
SCHEDULE = ["recipe.epochs=5", "recipe.validate_every=5", "recipe.warmup_steps=20", "recipe.lr=0.003"]


def test_fcos_learns_large_shapes(call, tmp_path):
    call("train", *SMALL_TASK, *SMALL_MODEL, *SCHEDULE, "device=cpu", "workers=0", "output_dir=run")
    assert json.loads((tmp_path / "run/metrics.json").read_text())["AP50"] > 0.8
