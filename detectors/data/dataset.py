"""One split of a data set, whatever format it came in. I is the number of images, M of objects."""

import hashlib
import json
import posixpath
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

UserId = int | str
ImageSource = Callable[[int, tuple[int, int]], Image]
"""(image index, (width, height)) -> that image, upright, in RGB, resized."""


class Origins(NamedTuple):
    """Where each object is written, for messages."""

    files: NDArray[np.str_]  # [I]
    places: NDArray[np.int64]  # [M] within the file
    template: str  # for a file and a place, such as "{}:{}"


@dataclass(frozen=True, eq=False)
class Dataset:
    """Annotations as read, in a few flat arrays that loader workers share without copying."""

    classes: tuple[str, ...]
    category_ids: tuple[UserId | None, ...]  # the user's id for each class; None where the files do not name it
    image_ids: NDArray  # [I] the user's ids
    sizes: NDArray[np.int64]  # [I, 2] width, height
    starts: NDArray[np.int64]  # [I + 1] image i owns the objects starts[i]:starts[i + 1]
    boxes: NDArray[np.float64]  # [M, 4] x, y, width, height in pixels, not clipped
    areas: NDArray[np.float64]  # [M] what decides small, medium or large
    labels: NDArray[np.int64]  # [M] index into classes
    ignore: NDArray[np.bool_]  # [M] crowd, `ignore` or `difficult`
    crowd: NDArray[np.bool_]  # [M] the ignore regions that match by overlap when scored
    read_image: ImageSource | None = None  # None for labels with no images
    problems: tuple[str, ...] = ()  # oddities that did not stop the reading, a sentence each
    file_names: NDArray[np.str_] | None = None  # [I] below the image folder; None for generated images
    held_out: bool = False  # a validation split carved from the training images
    image_folder: Path | None = None
    origins: Origins | None = None
    faults: tuple[str, ...] = ()  # what forbids training and scoring; only `inspect` sees a Dataset that has any

    def __len__(self) -> int:
        return len(self.sizes)

    def objects_of(self, image: int) -> slice:
        return slice(self.starts[image], self.starts[image + 1])

    def image_of_objects(self) -> NDArray[np.int64]:
        """[M] the index of the image that owns each object."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def clipped_corners(self, image: int | None = None) -> NDArray[np.float64]:
        """x1, y1, x2, y2 within the image, for one image's objects or for all."""
        boxes = self.boxes if image is None else self.boxes[self.objects_of(image)]
        limits = self.sizes[self.image_of_objects() if image is None else image]
        return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]).clip(0, np.tile(limits, 2))

    def image_paths(self) -> list[str]:
        """Empty for generated images."""
        if self.image_folder is None or self.file_names is None:
            return []
        folder = self.image_folder.as_posix()
        return [posixpath.join(folder, name) for name in self.file_names.tolist()]  # a name may be absolute

    def place_of(self, index: int) -> str:
        """Where an object is written, such as 'labels/a.txt:12'."""
        image = np.searchsorted(self.starts, index, side="right") - 1
        if self.origins is None:
            return f"image {self.image_ids[image]}"
        return self.origins.template.format(self.origins.files[image], self.origins.places[index])

    def noting(self, problems: Iterable[str] = (), faults: Iterable[str] = ()) -> Self:
        return replace(self, problems=(*self.problems, *problems), faults=(*self.faults, *faults))

    def subset(self, images: NDArray[np.int64]) -> Self:
        """The labels of these images, given in ascending order, with all the classes and no `read_image`."""
        kept = np.isin(self.image_of_objects(), images)
        origins = self.origins
        return replace(
            self,
            **{name: getattr(self, name)[kept] for name in ("boxes", "areas", "labels", "ignore", "crowd")},
            image_ids=self.image_ids[images],
            sizes=self.sizes[images],
            starts=np.concatenate([[0], np.diff(self.starts)[images].cumsum()]),
            file_names=None if self.file_names is None else self.file_names[images],
            origins=origins and origins._replace(files=origins.files[images], places=origins.places[kept]),
            read_image=None,
        )

    def with_classes(self, names: Sequence[str]) -> Self:
        """Relabel by name: `names` come first, then this set's other classes, so that no object is lost."""
        classes = tuple(dict.fromkeys((*names, *self.classes)))
        label_of = {name: label for label, name in enumerate(classes)}
        id_of = dict(zip(self.classes, self.category_ids, strict=True))
        new_labels = np.array([label_of[name] for name in self.classes], dtype=np.int64)
        return replace(
            self, classes=classes, category_ids=tuple(map(id_of.get, classes)), labels=new_labels[self.labels]
        )

    def fingerprint(self) -> str:
        """A hash of the classes, the labels and the images' names and sizes. Pixels and the root are left out."""
        file_names = None if self.file_names is None else self.file_names.tolist()
        names = [self.classes, self.category_ids, self.image_ids.tolist(), file_names]
        digest = hashlib.sha256(json.dumps(names).encode())
        for array in (self.sizes, self.starts, self.boxes, self.areas, self.labels, self.ignore, self.crowd):
            digest.update(array.astype("<f8").tobytes())
        return digest.hexdigest()[:16]


def box_array(boxes: Iterable[tuple[float, float, float, float]]) -> NDArray[np.float64]:
    """[N, 4], in half the time that `np.array` takes over a list of tuples."""
    return np.fromiter(chain.from_iterable(boxes), np.float64).reshape(-1, 4)


def box_areas(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    """[N, 4] x, y, width, height -> [N]; a box with a negative side has no area."""
    return boxes[:, 2:].clip(min=0).prod(axis=1)
