"""ONNX for the operators that PyTorch's exporter does not know, or translates badly."""

import math
import operator
from functools import reduce
from typing import Any

import numpy as np
import torch
from onnxscript import opset20

from detectors.data.batch import PADDING
from detectors.ops import nms  # noqa: F401  # registers anchorlab::batched_nms

OPSET = opset20.version
op: Any = opset20  # its annotations refuse the plain numbers and lists that it takes as constants
_LOWEST = float(np.finfo(np.float32).min)


def batched_nms(boxes: Any, scores: Any, labels: Any, iou: float, keep: int) -> Any:
    """ONNX's NMS takes a score for every class, and lists the kept boxes class by class, not best first."""
    neg_inf = op.Constant(value_float=-math.inf)
    lowest = op.Constant(value_float=_LOWEST)
    classes = op.Range(0, op.Add(op.Max(op.ReduceMax(labels, keepdims=0), 0), 1), 1)  # [C]
    own = op.Equal(op.Unsqueeze(labels, [1]), op.Unsqueeze(classes, [1]))  # [B, C, N], all false for PADDING
    by_class = op.Where(own, op.Unsqueeze(scores, [1]), neg_inf)
    picked = op.NonMaxSuppression(boxes, by_class, keep, iou, lowest)  # [S, 3] image, class, box
    places = op.Gather(picked, [0, 2], axis=1)
    blank = op.Expand(neg_inf, op.Add(op.Shape(scores), [0, keep]))  # [B, N + keep], since N may be less than `keep`
    top, index = op.TopK(op.ScatterND(blank, places, op.GatherND(scores, places)), [keep])
    return op.Where(op.Greater(top, lowest), index, PADDING)


def embedding_bag(
    weight: Any,
    indices: Any,
    offsets: Any,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Any = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> tuple[Any, ...]:
    """The weighted sums of RoIAlign and of deformable convolution. The exporter's own version loops over the bags."""
    if mode != 0 or per_sample_weights is None:
        raise NotImplementedError("embedding_bag is translated only as a weighted sum over bags of one size")
    taps = indices.shape[0] // offsets.shape[0]
    unused = [op.Identity(offsets) for _ in range(3)]  # only the gradient needs these
    if not isinstance(taps, int):  # the number of bags follows the canvas
        shape = op.Concat(op.Shape(offsets), op.Constant(value_ints=[-1]), axis=0)
        rows = op.Gather(weight, op.Reshape(indices, shape))
        shares = op.Reshape(per_sample_weights, shape)
        return op.Squeeze(op.MatMul(op.Unsqueeze(shares, [1]), rows), [1]), *unused
    # One tap at a time, since all 16 of RoIAlign's at once would take most of a gigabyte.
    cells = op.Reshape(indices, [-1, taps])
    shares = op.Reshape(per_sample_weights, [-1, taps, 1])
    terms = (
        op.Mul(op.Gather(weight, op.Gather(cells, tap, axis=1)), op.Gather(shares, tap, axis=1)) for tap in range(taps)
    )
    return reduce(op.Add, terms), *unused


def multiply(self: Any, other: Any) -> Any:
    """The exporter's own version fails on a number that follows from the canvas's size."""
    return op.Mul(self, op.CastLike(other, self))


def floor_divide(self: Any, other: Any) -> Any:
    """For sizes. The exporter's own version rounds towards zero, which turns the ceiling -(-a // b) into a floor."""
    return op.Div(op.Sub(self, op.Mod(self, other)), other)


TRANSLATIONS: dict[Any, Any] = {
    torch.ops.anchorlab.batched_nms.default: batched_nms,
    torch.ops.aten.embedding_bag.padding_idx: embedding_bag,
    torch.ops.aten.mul.Scalar: multiply,
    operator.floordiv: floor_divide,
}
