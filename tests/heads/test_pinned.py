"""Each head's and neck's seeded losses, gradient norm and detections on a fixed batch, against `pinned.json`.

A refactor must change none of them. Run as a script, with `tests` on PYTHONPATH, it adds the entries that are missing.
To change a model on purpose, delete its entry first.
"""

import json
from pathlib import Path

import pytest
import torch
from helpers import HEADS, NECKS, make_batch

from detectors.cli.config import compose
from detectors.heads.postprocess import TestConfig
from detectors.model import build_detector

PINNED = Path(__file__).with_name("pinned.json")
MODELS = [
    *(f"head={head}" for head in HEADS),
    *(f"head=retinanet neck={neck}" for neck in NECKS if neck != "fpn"),
    "head=fcos neck=single",
    "head=fcos head.levels=[2,3,5] head.assigner.level_range=6",
    "head=retinanet head.densify=[2] head.assigner.centre_in_box=true",
    "head=faster_rcnn head.normalise_by=samples",
]
# Stated here, so that retuning a recipe or a preset's size moves no pin.
BACKBONE = {"_target_": "detectors.backbones.ResNet", "depth": 10, "width": 8}
SETTINGS = [
    "neck.channels=16",
    "recipe.image_size=160",
    "recipe.for_heads.least_pixel_scale=0.5",
    "recipe.for_heads.normed_tower_std=null",
    "recipe.for_heads.proposals=40",
    "recipe.for_heads.regions=24",
    "recipe.for_heads.hidden=32",
]
SSD_SCALES = {"min_scale": 0.2, "max_scale": 0.9, "first_scale": None}
# Nested, small, long and ignored boxes; an image that leaves padding; and one with no objects.
SCENE = [
    [[11, 7, 141, 118], [41, 29, 88, 71], [52, 40, 79, 63], [120, 9, 133, 24], [3, 90, 61, 127]],
    [[5, 13, 97, 33], [59, 38, 102, 85]],
    [],
]


def build(overrides):
    config = compose([*SETTINGS, *overrides.split()])
    head = config["head"]
    if "depth" in head.get("predictor", {}):
        head["predictor"]["depth"] = 2
    if overrides == "head=ssd":
        head["prior"] |= SSD_SCALES
    model = build_detector(BACKBONE, config["neck"], head, num_classes=3)
    # Fresh outputs are nearly constant. Noise spreads them, so that every branch matters and no ranking is a near tie.
    random = torch.Generator().manual_seed(0)
    for _, parameter in sorted(model.head.named_parameters()):
        parameter.data += 0.1 * (torch.rand(parameter.shape, generator=random) - 0.5)
    return model


def measure(overrides):
    model = build(overrides)
    batch = make_batch(SCENE, canvas=(128, 160), sizes=[(160, 128), (110, 90), (64, 128)], ignore=[[4], [], []])
    terms = model.head.losses(model(batch.images), batch)
    losses = [total / normalizer.clamp(min=1) for name, (total, normalizer) in terms.items() if "loss/" in name]
    sum(losses).backward()
    with torch.no_grad():
        boxes, scores, labels = model.eval().head.detect(model(batch.images), batch, TestConfig(0.001, 200, 0.5, 20))
    return {name: [x.item() for x in term] for name, term in terms.items()} | {
        "gradient norm": [torch.nn.utils.get_total_norm([p.grad for p in model.parameters()]).item()],
        "best detection": [*boxes[0, 0].tolist(), scores[0, 0].item(), labels[0, 0].item()],
        "sum of boxes": boxes.sum((0, 1)).tolist(),
        "sum of scores": scores.sum(1).tolist(),
        "sum of labels": labels.sum(1).tolist(),
    }


@pytest.mark.parametrize("overrides", MODELS)
def test_the_numbers_are_the_pinned_ones(overrides):
    pinned = json.loads(PINNED.read_text())[overrides]
    measured = measure(overrides)
    assert measured.keys() == pinned.keys()
    for name, values in pinned.items():
        # A ReLU whose input rounds to the other side of zero moves the gradient more than it moves any output.
        tolerance = 5e-3 if name == "gradient norm" else 2e-4
        assert measured[name] == pytest.approx(values, rel=tolerance, abs=1e-5), name


if __name__ == "__main__":
    entries = json.loads(PINNED.read_text()) if PINNED.exists() else {}
    for overrides in MODELS:
        if overrides not in entries:
            entries[overrides] = {name: [float(f"{x:.7g}") for x in xs] for name, xs in measure(overrides).items()}
    lines = [f"{json.dumps(overrides)}: {json.dumps(entries[overrides])}" for overrides in MODELS]
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
