"""Box geometry. A box is (x1, y1, x2, y2) in float32 pixels on the last axis; the other axes broadcast.

Coordinates are taken apart before they meet, so that comparing [B, G, 1, 4] with [B, 1, N, 4] never builds
anything larger than [B, G, N]. In memory, boxes made here lie one coordinate after another: a CPU is several times
faster along N numbers than along N runs of two or four.
"""

import math

import torch
from torch import Tensor

EPSILON = 1e-7


def cat_coordinates(*parts: Tensor) -> Tensor:
    """`cat` along the last axis, laid out one coordinate after another."""
    return torch.cat([part.movedim(-1, 0) for part in parts]).movedim(0, -1)


def centers(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sizes(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def area(boxes: Tensor) -> Tensor:
    x1, y1, x2, y2 = boxes.unbind(-1)
    return (x2 - x1) * (y2 - y1)


def from_centers(center: Tensor, size: Tensor) -> Tensor:
    return cat_coordinates(center - size / 2, center + size / 2)


def from_distances(points: Tensor, distances: Tensor) -> Tensor:
    """Points [..., 2] and their distances to the left, top, right and bottom [..., 4] -> boxes."""
    return cat_coordinates(points - distances[..., :2], points + distances[..., 2:])


def coordinates(boxes: Tensor) -> tuple[Tensor, ...]:
    """The last axis as separate contiguous tensors."""
    return boxes.movedim(-1, 0).contiguous().unbind()


def intersection(a: Tensor, b: Tensor) -> Tensor:
    ax1, ay1, ax2, ay2 = coordinates(a)
    bx1, by1, bx2, by2 = coordinates(b)
    width = torch.minimum(ax2, bx2).sub_(torch.maximum(ax1, bx1))
    height = torch.minimum(ay2, by2).sub_(torch.maximum(ay1, by1))
    return width.relu_() * height.relu_()


def iou(a: Tensor, b: Tensor) -> Tensor:
    overlap = intersection(a, b)
    return overlap / (area(a) + area(b) - overlap).clamp(min=EPSILON)


def enclosing_box(a: Tensor, b: Tensor) -> Tensor:
    """The smallest box that holds both."""
    return cat_coordinates(torch.minimum(a[..., :2], b[..., :2]), torch.maximum(a[..., 2:], b[..., 2:]))


def generalized_iou(a: Tensor, b: Tensor) -> Tensor:
    overlap = intersection(a, b)
    union = (area(a) + area(b) - overlap).clamp(min=EPSILON)
    return overlap / union - 1 + union / area(enclosing_box(a, b)).clamp(min=EPSILON)


def complete_iou(a: Tensor, b: Tensor) -> Tensor:
    """IoU, less penalties for the distance between the centers and for different aspect ratios (Zheng et al., 2020)."""
    ious = iou(a, b)
    distance = ((centers(a) - centers(b)) ** 2).sum(-1) / (sizes(enclosing_box(a, b)) ** 2).sum(-1).clamp(min=EPSILON)
    angle_a, angle_b = (torch.atan2(*coordinates(sizes(boxes).clamp(min=EPSILON))) for boxes in (a, b))
    v = 4 / math.pi**2 * (angle_a - angle_b) ** 2
    alpha = (v / (1 - ious + v + EPSILON)).detach()
    return ious - distance - alpha * v


def side_distances(points: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """From each point [..., 2] to its box's left, top, right and bottom; all four are positive inside the box."""
    x, y = coordinates(points)
    x1, y1, x2, y2 = coordinates(boxes)
    return x - x1, y - y1, x2 - x, y2 - y


def depth_inside(points: Tensor, boxes: Tensor) -> Tensor:
    """The distance from each point to its box's nearest side: positive inside, negative outside."""
    left, top, right, bottom = side_distances(points, boxes)
    return torch.minimum(torch.minimum(left, right), torch.minimum(top, bottom))


def clip(boxes: Tensor, image_sizes: Tensor) -> Tensor:
    """Cut boxes [B, N, 4] to their images' widths and heights [B, 2]."""
    return torch.minimum(boxes.clamp(min=0), image_sizes.repeat(1, 2)[:, None])


def take(values: Tensor, index: Tensor) -> Tensor:
    """Pick rows for each image: values [B or 1, N, ...] and index [B, K] give [B, K, ...]."""
    images = torch.arange(len(index), device=index.device)[:, None]
    return values.expand(len(index), *values.shape[1:])[images, index]
