"""The same few validation images for every run, with its boxes drawn on them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image

from detectors.data.canvas import Resize
from detectors.files import replacing
from detectors.reports.drawing import draw_boxes
from detectors.training.monitor import Monitor
from detectors.training.validation import Validation

COUNT = 6
RESIZE = Resize(384, 384)


def drawn_samples(validation: Validation) -> Iterator[tuple[Image, Image]]:
    """(labels, detections) for each. Heads' scores are not on one scale, so each shows those above the threshold at
    which it makes as many detections as the split has objects."""
    dataset = validation.dataset
    found = validation.detections
    assert dataset.read_image
    best = np.argsort(-found.scores, kind="stable")[: (~dataset.ignore).sum()]
    for image in np.unique(np.linspace(0, len(dataset) - 1, COUNT).round().astype(int)).tolist():
        size = RESIZE(dataset.sizes[image])
        objects = dataset.objects_of(image)
        shown = best[found.images[best] == image]
        picture = dataset.read_image(image, tuple(size.tolist()))
        scale = np.tile(size / dataset.sizes[image], 2)
        labels = dataset.labels[objects].tolist()
        boxes = found.boxes[shown]
        names = [
            "(ignored)" if ignored else dataset.classes[k]
            for k, ignored in zip(labels, dataset.ignore[objects], strict=True)
        ]
        captions = [f"{dataset.classes[found.labels[d]]} {found.scores[d]:.2f}" for d in shown]
        corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
        yield (
            draw_boxes(picture, dataset.clipped_corners(image) * scale, labels, names),
            draw_boxes(picture, corners * scale, found.labels[shown].tolist(), captions),
        )


class SampleWriter(Monitor):
    """Keeps the last model's in the run's folder, so that a report needs no data."""

    def start(self, config: Mapping[str, Any], step: int, total_steps: int) -> None:
        self.folder = Path(config["output_dir"], "samples")
        self.last_step = total_steps

    def validated(self, step: int, validation: Validation) -> None:
        if step == self.last_step:
            for number, pictures in enumerate(drawn_samples(validation)):
                for kind, picture in zip(("labels", "detections"), pictures, strict=True):
                    with replacing(self.folder / f"{number}-{kind}.jpg") as partial:
                        picture.save(partial, "JPEG", quality=85)
