"""Whole commands on generated data sets of very different shapes: time and memory should follow the job's size.

    python benchmarks/wide.py [WORD...]

With words, it runs only the rows that have them all: `python benchmarks/wide.py inspect photos`.
"""

import io
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import yaml
from PIL import Image
from scoring import plausible_detections, timed

from detectors.data import read_coco_labels
from detectors.evaluation import Matching, details_of, detection_limit, score, write_results
from detectors.evaluation.ranked import RankedDetections
from detectors.files import write_json


class Shape(NamedTuple):
    images: int  # in each of train and val
    boxes: int  # an image
    classes: int
    size: tuple[int, int] = (640, 480)


SHAPES = {
    "tiny": Shape(8, 7, 3),  # what starting a command costs
    "1 box": Shape(2000, 1, 80),
    "1,000 boxes": Shape(100, 1000, 80),
    "1,000 boxes, 1 class": Shape(100, 1000, 1),
    "1 class": Shape(2000, 7, 1),
    "1,200 classes": Shape(2000, 7, 1200),
    "portrait": Shape(200, 7, 3, (480, 1440)),
    "panoramic": Shape(200, 7, 3, (4000, 400)),
    "12-megapixel photos": Shape(40, 7, 3, (4000, 3000)),
}
LABEL_SHAPES = [name for name, shape in SHAPES.items() if shape.size == (640, 480)]  # for commands that open no image
BRIEF_TRAINING = ["recipe=demo", "recipe.max_steps=10", "data.limit=80", "device=cpu"]

# Each command's arguments, and the shapes that it is timed on.
COMMANDS: dict[str, tuple[Callable[["Files"], list[str]], list[str]]] = {
    "eval": (lambda files: [f"detections={files.detections}", f"annotations={files.labels}"], LABEL_SHAPES),
    "compare": (lambda files: [str(files.runs)], LABEL_SHAPES),
    "inspect": (lambda files: ["data=coco", f"data.root={files.root}"], list(SHAPES)),
    "assign": (lambda files: ["head=fcos,retinanet", f"annotations={files.labels}", "recipe=quick"], LABEL_SHAPES),
    "anchors": (lambda files: [f"annotations={files.labels}", "recipe=quick"], LABEL_SHAPES),
    "train": (lambda files: ["data=coco", f"data.root={files.root}", *BRIEF_TRAINING], list(SHAPES)),
}


@dataclass(frozen=True)
class Files:
    """One shape's inputs, each written when it is first asked for."""

    shape: Shape
    folder: Path

    @cached_property
    def labels(self) -> Path:
        """The validation split's COCO file."""
        return _write_labels(self.folder / "data" / "val", self.shape, seed=1)

    @cached_property
    def root(self) -> Path:
        """A COCO set with images."""
        for labels in (_write_labels(self.folder / "data" / "train", self.shape, seed=0), self.labels):
            _write_images(labels.parent, self.shape)
        return self.folder / "data"

    @cached_property
    def detections(self) -> Path:
        dataset, path = read_coco_labels(self.labels), self.folder / "detections.json"
        write_results(path, plausible_detections(dataset, detection_limit(dataset, None)), dataset)
        return path

    @cached_property
    def runs(self) -> Path:
        """Two groups of two seeds: copies of a real run, with the results that they might have had on these labels."""
        dataset, template = read_coco_labels(self.labels), _finished_run(self.folder.parent)
        config, metrics = (yaml.safe_load((template / name).read_bytes()) for name in ("config.yaml", "metrics.json"))
        limit = metrics["max_detections"] = detection_limit(dataset, None)
        for number in range(4):
            run = shutil.copytree(template, self.folder / "runs" / str(number))
            config["seed"], config["recipe"]["lr"] = number % 2, (0.01, 0.02)[number // 2]
            (run / "config.yaml").write_text(yaml.safe_dump(config), encoding="utf-8")
            matching = Matching.of(dataset, plausible_detections(dataset, limit, seed=number), limit)
            figures = score(dataset, matching.detections, limit) | {"details": details_of(matching)}
            write_json(run / "metrics.json", metrics | figures)
            RankedDetections.of(matching).save(run / "matches.npz")
        return self.folder / "runs"


def _write_labels(folder: Path, shape: Shape, seed: int) -> Path:
    random, count = np.random.default_rng(seed), shape.images * shape.boxes
    sides = random.uniform(0.1, 0.9, (count, 2)) * shape.size / np.sqrt(shape.boxes)
    boxes = np.hstack([random.random((count, 2)) * (shape.size - sides), sides]).round(2).tolist()
    classes, (width, height) = random.integers(shape.classes, size=count).tolist(), shape.size
    labels = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": width, "height": height} for n in range(shape.images)],
        "categories": [{"id": n, "name": f"class {n}"} for n in range(shape.classes)],
        "annotations": [
            {"id": n + 1, "image_id": n // shape.boxes, "category_id": classes[n], "bbox": boxes[n]}
            for n in range(count)
        ],
    }
    folder.mkdir(parents=True)
    (path := folder / "_annotations.coco.json").write_bytes(msgspec.json.encode(labels))
    return path


def _write_images(folder: Path, shape: Shape) -> None:
    """One picture, as costly to decode as a photo. Bytes after its end keep the files from being copies."""
    random, jpeg = np.random.default_rng(0), io.BytesIO()
    blotches = random.integers(256, size=(shape.size[1] // 8, shape.size[0] // 8, 3), dtype=np.uint8)
    Image.fromarray(blotches).resize(shape.size).save(jpeg, "JPEG", quality=85)
    for number in range(shape.images):
        (folder / f"{number}.jpg").write_bytes(jpeg.getvalue() + f"{folder.name} {number}".encode())


@cache
def _finished_run(folder: Path) -> Path:
    timed("-m", "detectors", "train", "data.limit=4", "recipe.max_steps=1", "device=cpu", f"output_dir={folder}/run")
    return folder / "run"


def main(words: list[str]) -> None:
    print(f"{'command':<10}{'data':<22}{'images':>8}{'boxes':>10}{'wall s':>9}{'CPU s':>9}{'peak MiB':>10}")
    with tempfile.TemporaryDirectory() as folder:
        files = {name: Files(shape, Path(folder, str(n))) for n, (name, shape) in enumerate(SHAPES.items())}
        for command, (arguments, names) in COMMANDS.items():
            for name in names:
                if all(word in f"{command} {name}" for word in words):
                    output, (images, boxes, *_) = f"output_dir={files[name].folder / command}", SHAPES[name]
                    cost, _ = timed("-m", "detectors", command, *arguments(files[name]), output)
                    figures = f"{images:>8,}{images * boxes:>10,}{cost.wall:>9.1f}{cost.cpu:>9.1f}{cost.memory:>10,.0f}"
                    print(f"{command:<10}{name:<22}{figures}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
