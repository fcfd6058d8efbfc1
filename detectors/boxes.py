"""Box geometry. A box is (x1, y1, x2, y2) in float32 pixels on the last axis; the other axes broadcast.

Coordinates are taken apart before they meet, so that comparing [B, G, 1, 4] with [B, 1, N, 4] never builds
anything larger than [B, G, N].
"""

import math

import torch
from torch import Tensor

EPSILON = 1e-7


def centres(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sizes(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def from_centres(centre: Tensor, size: Tensor) -> Tensor:
    return torch.cat([centre - size / 2, centre + size / 2], dim=-1)


def coordinates(boxes: Tensor) -> tuple[Tensor, ...]:
    """The last axis as separate contiguous tensors, which a CPU broadcasts several times faster than strided ones."""
    return boxes.movedim(-1, 0).contiguous().unbind()


def intersection(a: Tensor, b: Tensor) -> Tensor:
    ax1, ay1, ax2, ay2 = coordinates(a)
    bx1, by1, bx2, by2 = coordinates(b)
    width = torch.minimum(ax2, bx2) - torch.maximum(ax1, bx1)
    height = torch.minimum(ay2, by2) - torch.maximum(ay1, by1)
    return width.relu() * height.relu()


def iou(a: Tensor, b: Tensor) -> Tensor:
    shared = intersection(a, b)
    return shared / (area(a) + area(b) - shared).clamp(min=EPSILON)


def hull(a: Tensor, b: Tensor) -> Tensor:
    """The smallest box that holds both."""
    return torch.cat([torch.minimum(a[..., :2], b[..., :2]), torch.maximum(a[..., 2:], b[..., 2:])], dim=-1)


def generalized_iou(a: Tensor, b: Tensor) -> Tensor:
    shared = intersection(a, b)
    union = (area(a) + area(b) - shared).clamp(min=EPSILON)
    return shared / union - 1 + union / area(hull(a, b)).clamp(min=EPSILON)


def complete_iou(a: Tensor, b: Tensor) -> Tensor:
    """IoU, less penalties for the distance between the centres and for unlike aspect ratios (Zheng et al., 2020)."""
    overlap = iou(a, b)
    apart = ((centres(a) - centres(b)) ** 2).sum(-1) / (sizes(hull(a, b)) ** 2).sum(-1).clamp(min=EPSILON)
    angle_a, angle_b = (torch.atan2(*coordinates(sizes(boxes).clamp(min=EPSILON))) for boxes in (a, b))
    unlike = 4 / math.pi**2 * (angle_a - angle_b) ** 2
    return overlap - apart - (unlike / (1 - overlap + unlike + EPSILON)).detach() * unlike


def side_distances(points: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """From each point [..., 2] to its box's left, top, right and bottom; all four are positive inside the box."""
    x, y = coordinates(points)
    x1, y1, x2, y2 = coordinates(boxes)
    return x - x1, y - y1, x2 - x, y2 - y


def depth_inside(points: Tensor, boxes: Tensor) -> Tensor:
    """The distance from each point to its box's nearest side: positive inside, negative outside."""
    left, top, right, bottom = side_distances(points, boxes)
    return torch.minimum(torch.minimum(left, right), torch.minimum(top, bottom))


def centerness(points: Tensor, boxes: Tensor) -> Tensor:
    """FCOS's measure: 1 at the box's centre, falling to 0 at its sides and beyond."""
    left, top, right, bottom = side_distances(points, boxes)
    across = torch.minimum(left, right).relu() / torch.maximum(left, right).clamp(min=EPSILON)
    down = torch.minimum(top, bottom).relu() / torch.maximum(top, bottom).clamp(min=EPSILON)
    return (across * down).sqrt()


def clip(boxes: Tensor, image_sizes: Tensor) -> Tensor:
    """Cut boxes [B, N, 4] to their images' widths and heights [B, 2]."""
    return torch.minimum(boxes.clamp(min=0), image_sizes.repeat(1, 2)[:, None])


def take(values: Tensor, index: Tensor) -> Tensor:
    """Pick rows for each image: values [B or 1, N, ...] and index [B, K] give [B, K, ...]."""
    images = torch.arange(len(index), device=index.device)[:, None]
    return values.expand(len(index), *values.shape[1:])[images, index]
