"""Small inputs, and ways to run the commands."""

import subprocess
import sys
from pathlib import Path

import torch
from hypothesis import strategies as st
from PIL import Image

from detectors.cli.config import CONFIGS, compose
from detectors.data import read_yolo
from detectors.data.batch import PADDING, Batch, Targets, object_slots
from detectors.heads.priors import PriorGrid
from detectors.model import build_detector
from detectors.necks.base import pyramid

ROOT = Path(__file__).parent.parent
HEADS = sorted(path.stem for path in (CONFIGS / "head").glob("[!_]*.yaml"))
NECKS = sorted(path.stem for path in (CONFIGS / "neck").glob("*.yaml"))
TINY = ["data.limit=8", "recipe.batch_size=4", "recipe.image_size=64", "recipe.epochs=2", "device=cpu"]
ONE_STEP = ["recipe=demo", "recipe.image_size=64", "recipe.max_steps=1", "device=cpu"]


def make_targets(images, ignore=None, slots=None):
    """`images` holds each image's boxes; box k has label k % 3. `ignore` holds each image's ignored slots."""
    slots = slots or object_slots(max(map(len, images)))
    boxes, labels = torch.zeros(len(images), slots, 4), torch.full((len(images), slots), PADDING)
    ignored = torch.zeros(len(images), slots, dtype=torch.bool)
    for row, objects in enumerate(images):
        boxes[row, : len(objects)] = torch.tensor(objects, dtype=torch.float32).reshape(-1, 4)
        labels[row, : len(objects)] = torch.arange(len(objects)) % 3
        ignored[row, ignore[row] if ignore else []] = True
    return Targets(boxes, labels, ignored, torch.arange(len(images)))


def make_batch(images, canvas=(64, 96), sizes=None, **options):
    random = torch.Generator().manual_seed(0)
    pixels = torch.randint(256, (len(images), *canvas, 3), dtype=torch.uint8, generator=random).permute(0, 3, 1, 2)
    sizes = torch.tensor(sizes or [canvas[::-1]] * len(images), dtype=torch.float32)
    return Batch(pixels, sizes, make_targets(images, **options))


def make_priors(prior, levels=(3, 4), canvas=(64, 96), sizes=None):
    return PriorGrid(prior, pyramid(levels))(canvas, torch.tensor(sizes or [canvas[::-1]], dtype=torch.float32))


def make_model(*overrides, classes=3, seed=0):
    config = compose(overrides)
    return build_detector(config["backbone"], config["neck"], config["head"], classes, seed)


@st.composite
def boxes_on(draw, width=96, height=64):
    """Whole, even coordinates make ties and exact hits of thresholds common."""
    x1, y1 = draw(st.integers(0, width // 2 - 1)), draw(st.integers(0, height // 2 - 1))
    return [2 * x1, 2 * y1, 2 * draw(st.integers(x1 + 1, width // 2)), 2 * draw(st.integers(y1 + 1, height // 2))]


def write_set(root, numbers, brightness=255):
    """A YOLO set with no val split. Each image has a colour of its own."""
    root.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        Image.new("RGB", (64, 64), (number, brightness, 0)).save(root / f"{number}.bmp")
        (root / f"{number}.txt").write_text("0 0.5 0.5 0.4 0.4")
    return root


def write_grown_set(folder, numbers):
    """That set with more images, such that a fresh draw holds out some that were trained on before."""
    trained = set(read_yolo("train", write_set(folder / "grown", numbers)).image_ids)
    drawn_last = read_yolo("train", write_set(folder / "more", range(100, 150)), val_share=0.8).image_ids
    root = write_set(folder / "grown", map(int, drawn_last))
    assert trained & set(read_yolo("val", root).image_ids)
    return root


def run(*arguments, cwd=None, check=True, **options):
    """`train` and `eval` go through their scripts, and other commands through `anchorlab`."""
    command, *rest = map(str, arguments)
    start = [ROOT / f"{command}.py"] if command in ("train", "eval") else ["-m", "detectors", command]
    done = subprocess.run([sys.executable, *start, *rest], cwd=cwd, capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, done.stderr
    return done
