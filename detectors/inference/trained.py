"""A checkpoint that can be called on images. They take the path of a validation split, so it finds the same boxes."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, cast, overload

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image
from torch import Tensor

from detectors.data import Dataset
from detectors.data.canvas import Resize
from detectors.data.images import Size
from detectors.data.loader import Batches
from detectors.errors import UserError
from detectors.heads.postprocess import TestConfig
from detectors.inference.sources import Source, open_image
from detectors.model import Detector
from detectors.runs.checkpoints import Checkpoint
from detectors.training.devices import pick_device
from detectors.training.recipe import Recipe
from detectors.training.validation import Validator, detections_of, read_test_settings

BATCHES_IN_MEMORY = 4  # enough that few are short, once their images are sorted by canvas
THREADS = 4  # that decode files; each may hold a whole photo


@dataclass(frozen=True, eq=False)
class Found:
    """One image's D detections, best first."""

    boxes: NDArray[np.float64]  # [D, 4] x1, y1, x2, y2 in the pixels of the upright image
    scores: NDArray[np.floating]  # [D]
    labels: NDArray[np.int64]  # [D] index into the detector's classes
    names: list[str]  # [D] the same, as class names

    def __len__(self) -> int:
        return len(self.scores)

    def above(self, score: float) -> "Found":
        """Those that score this or more."""
        count = int((self.scores >= score).sum())
        return Found(self.boxes[:count], self.scores[:count], self.labels[:count], self.names[:count])


class _Shrunk(NamedTuple):
    size: Size  # the original's
    image: Image  # at its size on the canvas


@dataclass(frozen=True, eq=False, repr=False)
class TrainedDetector:
    model: Detector
    classes: list[str]
    resize: Resize
    test_config: TestConfig
    batch_size: int = 8
    precision: str = "auto"
    bfloat16_on_cpu: bool = False
    threshold: float | None = None  # the score with the best F1 on the run's validation split

    @overload
    def __call__(self, images: Source) -> Found: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, images: Iterable[Source]) -> list[Found]: ...
    def __call__(self, images: Any) -> Found | list[Found]:
        """One image or several, each a path, a PIL image or a uint8 RGB array [height, width, 3]."""
        if isinstance(images, Source | Tensor):  # or a tensor's rows would pass for images
            return self([cast(Source, images)])[0]
        results = []
        for result in self.stream(images):
            if isinstance(result, UserError):
                raise result
            results.append(result)
        return results

    def stream(self, images: Iterable[Source]) -> Iterator[Found | UserError]:
        """Each image's detections in turn, or why it cannot be read. Only a few batches are in memory at once."""
        remaining = iter(images)
        while chunk := self._read(islice(remaining, BATCHES_IN_MEMORY * self.batch_size)):
            found = self._detect([each for each in chunk if isinstance(each, _Shrunk)])
            yield from (each if isinstance(each, UserError) else next(found) for each in chunk)

    def _read(self, images: Iterable[Source]) -> list[_Shrunk | UserError]:
        """Files are decoded in threads. An image in memory is read at once, since a video reuses its frame."""
        with ThreadPoolExecutor(THREADS) as pool:
            started = [
                pool.submit(self._shrink, image) if isinstance(image, str | PathLike) else self._shrink(image)
                for image in images
            ]
            return [each.result() if isinstance(each, Future) else each for each in started]

    def _shrink(self, image: Source) -> _Shrunk | UserError:
        try:
            size, read = open_image(image)
            return _Shrunk(size, read(tuple(self.resize(np.array(size)).tolist())))
        except UserError as error:
            return UserError(*error.args)  # afresh, since its traceback would keep the half-decoded image alive

    def _detect(self, images: list[_Shrunk]) -> Iterator[Found]:
        batches = Batches(_unlabelled(images, self.classes), self.resize, min(self.batch_size, len(images)))
        validator = Validator(batches, self.test_config, self.precision, bfloat16_on_cpu=self.bfloat16_on_cpu)
        table, _ = validator.run(self.model, batches.in_order())
        found = detections_of(table)
        corners = np.hstack([found.boxes[:, :2], found.boxes[:, :2] + found.boxes[:, 2:]])
        for image in range(len(images)):
            own = found.images == image
            labels = found.labels[own]
            yield Found(corners[own], found.scores[own], labels, [self.classes[label] for label in labels])


def load(checkpoint: str | Path, device: str = "auto", allow: Sequence[str] = (), **test: Any) -> TrainedDetector:
    """
    Args:
        checkpoint: a run folder (its last checkpoint) or a file.
        allow: modules outside Anchorlab that it may build its parts from.
        test: `score_floor`, `nms_iou`, `max_detections`, `candidates` or `batch_size`, in place of the run's.
    """
    stored = Checkpoint.load(checkpoint)
    given = {key: value for key, value in test.items() if value is not None}
    limit = stored.max_detections
    batch_size, own = read_test_settings(stored.config["test"], limit)  # first, since crowds scale the run's candidates
    batch_size, test_config = read_test_settings(asdict(own) | {"batch_size": batch_size} | given, limit)
    model = stored.detector(allow).to(pick_device(device)).eval()
    recipe = Recipe.from_stored(stored.config["recipe"])
    return TrainedDetector(
        model,
        stored.classes,
        recipe.resize,
        test_config,
        batch_size,
        recipe.precision,
        recipe.bfloat16_on_cpu,
        stored.threshold,
    )


def _unlabelled(images: list[_Shrunk], classes: list[str]) -> Dataset:
    nothing = np.zeros(0)
    return Dataset(
        classes=tuple(classes),
        category_ids=tuple(classes),
        image_ids=np.arange(len(images)),
        sizes=np.array([each.size for each in images]),
        starts=np.zeros(len(images) + 1, np.int64),
        boxes=nothing.reshape(0, 4),
        areas=nothing,
        labels=nothing.astype(np.int64),
        ignore=nothing.astype(bool),
        crowd=nothing.astype(bool),
        read_image=lambda index, _: images[index].image,
    )
