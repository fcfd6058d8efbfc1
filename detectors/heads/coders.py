"""Box coders: a coder turns a box into the numbers that the network regresses from a prior, and back."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from detectors.heads.checks import MAX_STRIDES, MAX_WEIGHT, check_pixel_scale, check_positive
from detectors.ops.boxes import cat_coordinates, centers, from_centers, from_distances, side_distances, sizes
from detectors.ranges import check_range

MAX_LOG_SIZE = math.log(1000 / 16)  # keeps exp() finite however wild the prediction
MIN_SIZE = 1e-3  # keeps log() finite


class Coder:
    """A box coder. Boxes and priors are [..., 4], codes [..., code_size] and strides [...]; all broadcast."""

    needs_anchors: ClassVar[bool] = False  # whether it reads the priors' widths and heights

    @property
    def code_size(self) -> int:
        """How many box outputs a prior has. Their bias starts at zero."""
        return 4

    @property
    def max_offset(self) -> float:
        """How many strides from its prior's center a box's center can be put, in x or in y."""
        return math.inf

    def encode(self, boxes: Tensor, priors: Tensor, strides: Tensor) -> Tensor:
        """Needed only by losses that compare codes, such as smooth L1."""
        raise NotImplementedError

    def decode(self, codes: Tensor, priors: Tensor, strides: Tensor) -> Tensor:
        raise NotImplementedError


@dataclass(frozen=True)
class DeltaCoder(Coder):
    """R-CNN's deltas: the center's shift in anchor sizes and the log of the size ratio, times `weights`."""

    weights: tuple[float, float] = (1, 1)  # of the center and of the size; SSD's variances 0.1 and 0.2 are 10 and 5
    needs_anchors = True

    def __post_init__(self) -> None:
        check_positive("head.coder.weights", self.weights, MAX_WEIGHT)

    def encode(self, boxes: Tensor, priors: Tensor, strides: Tensor) -> Tensor:
        anchor = sizes(priors).clamp(min=MIN_SIZE)
        shift = (centers(boxes) - centers(priors)) / anchor
        scale = (sizes(boxes).clamp(min=MIN_SIZE) / anchor).log()
        return cat_coordinates(shift * self.weights[0], scale * self.weights[1])

    def decode(self, codes: Tensor, priors: Tensor, strides: Tensor) -> Tensor:
        shift = codes[..., :2] / self.weights[0]
        scale = (codes[..., 2:] / self.weights[1]).clamp(max=MAX_LOG_SIZE)
        return from_centers(centers(priors) + shift * sizes(priors), sizes(priors) * scale.exp())


@dataclass(frozen=True)
class DistanceCoder(Coder):
    """FCOS's distances from the prior's center to the box's left, top, right and bottom, in strides.

    A code of zero stands for `start` strides each way, so that the first boxes are not empty. A distance is
    relu(start + code), or start * exp(code) if `exponential`.
    """

    start: float = 4
    exponential: bool = False
    pixel_scale: float = 1

    def __post_init__(self) -> None:
        check_positive("head.coder.start", self.start, MAX_STRIDES)
        check_pixel_scale("head.coder", self.pixel_scale)

    def encode(self, boxes: Tensor, priors: Tensor, strides: Tensor) -> Tensor:
        start = self.start * self.pixel_scale
        distances = torch.stack(side_distances(centers(priors), boxes), dim=-1) / strides[..., None]
        return (distances.clamp(min=MIN_SIZE) / start).log() if self.exponential else distances - start

    def decode(self, codes: Tensor, priors: Tensor, strides: Tensor) -> Tensor:
        start = self.start * self.pixel_scale
        distances = start * codes.clamp(max=MAX_LOG_SIZE).exp() if self.exponential else (start + codes).relu()
        return from_distances(centers(priors), distances * strides[..., None])


@dataclass(frozen=True)
class CellCoder(Coder):
    """YOLO's sigmoid forms. The center is the prior's, moved by (sigmoid(code) - 1/2)(`span` strides + `margin`).

    Args:
        span: 1 keeps the center in its cell; v5's 2 lets neighboring cells reach it.
        margin: v4's 1.6 px, which is its 1.2, 1.1 and 1.05 strides at strides 8, 16 and 32.
        bounded: v5's size, anchor * (2 sigmoid(code))**2, in place of anchor * exp(code).
    """

    span: float = 1
    margin: float = 0
    bounded: bool = False
    needs_anchors = True

    def __post_init__(self) -> None:
        check_range("head.coder.span", self.span, 1, 100)
        check_range("head.coder.margin", self.margin, 0, 100)

    @property
    def max_offset(self) -> float:
        return self.span / 2

    def encode(self, boxes: Tensor, priors: Tensor, strides: Tensor) -> Tensor:
        shift = (centers(boxes) - centers(priors)) / (self.span * strides[..., None] + self.margin)
        ratio = sizes(boxes).clamp(min=MIN_SIZE) / sizes(priors)
        scale = (ratio.sqrt() / 2).logit(eps=1e-6) if self.bounded else ratio.log()
        return cat_coordinates((shift + 0.5).logit(eps=1e-6), scale)

    def decode(self, codes: Tensor, priors: Tensor, strides: Tensor) -> Tensor:
        shift = (codes[..., :2].sigmoid() - 0.5) * (self.span * strides[..., None] + self.margin)
        scale = codes[..., 2:]
        ratio = (2 * scale.sigmoid()) ** 2 if self.bounded else scale.clamp(max=MAX_LOG_SIZE).exp()
        return from_centers(centers(priors) + shift, sizes(priors) * ratio)
