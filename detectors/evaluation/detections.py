"""What a detector found in one split. D is the number of detections."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from detectors.errors import UserError

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Detections:
    """Scored boxes, on the images and with the classes of one Dataset."""

    images: NDArray[np.int64]  # [D] index into the Dataset
    boxes: NDArray[np.float64]  # [D, 4] x, y, width, height in the original image's pixels
    scores: NDArray[np.floating]  # [D]
    labels: NDArray[np.int64]  # [D] index into the Dataset's classes

    def __post_init__(self) -> None:
        # pycocotools counts a NaN box as a true positive, so a diverged model would score AP 1.
        broken = np.flatnonzero(~(np.isfinite(self.boxes).all(axis=1) & np.isfinite(self.scores)))
        if len(broken):
            first = broken[0]
            raise UserError(
                f"Detection {first} has the box {self.boxes[first].tolist()} and the score {self.scores[first]}.\n"
                "Only finite numbers can be scored; check whether the model diverged."
            )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: NDArray) -> "Detections":
        """Those that an array of indices or a mask picks."""
        return Detections(self.images[rows], self.boxes[rows], self.scores[rows], self.labels[rows])
