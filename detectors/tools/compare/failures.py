"""The failure browser: the images on which two variants differ most, with their misses and false positives.

Each run is taken at IoU 0.5 and at its own best-F1 score threshold, since heads' scores are not on one scale.
"""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detectors.data import Dataset
from detectors.evaluation import Detections, Matching
from detectors.tools.compare.groups import Group
from detectors.tools.compare.runs import FinishedRun
from detectors.tools.compare.verdicts import Pair

IMAGES_A_PAIR = 6
LONG_SIDE = 480  # pixels


@dataclass(frozen=True)
class Panel:
    """What one run made of one image. Each box is x, y, width, height and a caption."""

    label: str
    seed: int | None
    true_positives: list[tuple[Any, ...]]
    false_positives: list[tuple[Any, ...]]
    misses: list[tuple[Any, ...]]


class FailureBrowser:
    """Picks and describes the images for the pairs of one ranking, reading each file once."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.pictures: dict[int, bytes] = {}  # a JPEG of each image that some pair shows
        self._detections: dict[Any, Detections] = {}

    def cases(self, pair: Pair) -> list[dict[str, Any]]:
        """The images with the largest difference in mean errors, each with a panel for either side."""
        errors = {group: np.array([errors_by_image(run) for run in group.runs]) for group in (pair.a, pair.b)}
        gaps = abs(errors[pair.a].mean(0) - errors[pair.b].mean(0))
        images = [image for image in np.argsort(-gaps, kind="stable")[:IMAGES_A_PAIR].tolist() if gaps[image]]
        names = self.dataset.image_ids if self.dataset.file_names is None else self.dataset.file_names
        for image in images:
            if image not in self.pictures:
                self.pictures[image] = self._jpeg(image)
        return [
            {
                "image": image,
                "name": str(names[image]),
                "size": self.dataset.sizes[image].tolist(),
                "panels": [self._panel(group, own[:, image], image) for group, own in errors.items()],
            }
            for image in images
        ]

    def _panel(self, group: Group, errors: NDArray, image: int) -> Panel:
        """Of the seed whose errors [S] on this image are nearest to the mean."""
        run = group.runs[abs(errors - errors.mean()).argmin()]
        dataset = self.dataset
        if run.path not in self._detections:
            everything = run.detections(dataset)
            self._detections[run.path] = everything[everything.scores >= _threshold(run)]
        confident = self._detections[run.path]
        matching = Matching.of(dataset, confident[confident.images == image], run.metrics["max_detections"])
        correct = matching.true_positives[0]
        missed = ~dataset.ignore & (dataset.image_of_objects() == image)
        missed[matching.objects[0, correct]] = False

        def described(found: Detections) -> list[tuple[Any, ...]]:
            rows = zip(found.boxes.round(1).tolist(), found.labels, found.scores, strict=True)
            return [(*box, f"{dataset.classes[label]} {score:.2f}") for box, label, score in rows]

        return Panel(
            group.label,
            None if run.is_file else run.seed,
            described(matching.detections[correct]),
            described(matching.detections[matching.counted[0] & ~correct]),
            [(*dataset.boxes[n].round(1).tolist(), dataset.classes[dataset.labels[n]]) for n in np.flatnonzero(missed)],
        )

    def _jpeg(self, image: int) -> bytes:
        assert self.dataset.read_image
        size = self.dataset.sizes[image]
        width, height = np.ceil(size * min(1, LONG_SIDE / size.max())).astype(int).tolist()
        file = io.BytesIO()
        self.dataset.read_image(image, (width, height)).save(file, "JPEG", quality=80)
        return file.getvalue()


def errors_by_image(run: FinishedRun) -> NDArray[np.int64]:
    """[I] its misses and false positives together."""
    ranked = run.ranked
    confident = ranked.counted[0] & (ranked.scores >= _threshold(run))

    def count(images: NDArray) -> NDArray[np.int64]:
        return np.bincount(images, minlength=int(ranked.image_count))

    misses = count(ranked.object_images) - count(ranked.images[confident & ranked.true_positives[0]])
    return misses + count(ranked.images[confident & ~ranked.true_positives[0]])


def _threshold(run: FinishedRun) -> float:
    return run.metrics["details"]["best_f1"]["threshold"] or 0.0
