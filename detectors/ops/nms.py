"""Non-maximum suppression for a whole batch, which stops once each image has enough boxes."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import nms

from detectors.data.batch import PADDING
from detectors.ops.boxes import take

# A call compares every pair of its boxes. On a CPU that is the cost; on a GPU, it is the wait for each call's answer.
BOXES_PER_CALL = {"cpu": 128, "cuda": 8192}
OVERSHOOT = 1.3  # times as many boxes are tried as should be needed, at the share that has been kept so far


@torch.library.custom_op("anchorlab::batched_nms", mutates_args=())
def batched_nms(boxes: Tensor, scores: Tensor, groups: Tensor, iou: float, keep: int) -> Tensor:
    """NMS among boxes [B, K, 4] of one group, such as a class. Gives the best kept boxes' indices [B, keep], padded.

    This is the one place where a GPU's host waits for it; being an operator with a static output shape, it does not
    break a compiled graph.
    """
    order = scores.masked_fill(groups == PADDING, -torch.inf).argsort(dim=1, descending=True, stable=True)
    boxes = take(boxes, order)
    groups = take(groups, order)
    # Only a better box can suppress a box, so NMS runs on the best `depth` boxes, and on more if too few are kept.
    depth = math.ceil(OVERSHOOT * keep)
    while True:
        groups[:, :depth].masked_fill_(~_greedy(boxes[:, :depth], groups[:, :depth], iou), PADDING)
        alive = groups != PADDING
        fewest = int(torch.where(alive[:, depth:].any(1), alive[:, :depth].sum(1), keep).min())  # among the unfinished
        if fewest >= keep:
            break
        depth = math.ceil(OVERSHOOT * depth * keep / max(fewest, 1))
    first = alive[:, :depth].byte().argsort(dim=1, descending=True, stable=True)[:, :keep]
    index = torch.where(alive.gather(1, first), order.gather(1, first), PADDING)
    return F.pad(index, (0, keep - index.shape[1]), value=PADDING)


@batched_nms.register_fake
def _(boxes: Tensor, scores: Tensor, groups: Tensor, iou: float, keep: int) -> Tensor:
    return groups.new_empty((boxes.shape[0], keep))


def _greedy(boxes: Tensor, groups: Tensor, iou: float) -> Tensor:
    """Boxes [B, K, 4], best first -> whether each is kept [B, K]. No group spans two images."""
    kept = torch.zeros_like(groups, dtype=torch.bool)
    row, column = (groups != PADDING).nonzero().unbind(1)
    group, order = (groups[row, column] * len(groups) + row).sort(stable=True)
    row = row[order]
    column = column[order]
    # Groups are moved apart, so that several can share a call. In float32 that would round their coordinates.
    shifted = boxes[row, column].double() + (group * (2 * boxes.nan_to_num().abs().max().double() + 1))[:, None]
    start = 0
    for end in _cuts(group, BOXES_PER_CALL.get(boxes.device.type, BOXES_PER_CALL["cuda"])):
        index = start + nms(shifted[start:end], -column[start:end].double(), iou)
        kept[row[index], column[index]] = kept.new_ones(())
        start = end
    return kept


def _cuts(group: Tensor, size: int) -> list[int]:
    """Where sorted group numbers can be cut into runs of whole groups, each of `size` at most unless it is one."""
    cuts: list[int] = []
    start = 0
    last = 0
    for end in group.unique_consecutive(return_counts=True)[1].cumsum(0).tolist():
        if end - start > size and last > start:
            cuts.append(last)
            start = last
        last = end
    return [*cuts, last] if last else []
