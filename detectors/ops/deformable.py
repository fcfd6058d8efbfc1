"""Deformable convolution (Dai et al., 2017), as one weighted gather and one matrix product.

On a CPU, torchvision's operator with its backward pass takes ten times as long as a plain convolution.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from detectors.ops.weighted_gather import weighted_gather


def deformable_3x3(x: Tensor, offsets: Tensor, weight: Tensor) -> Tensor:
    """A map [B, channels, h, w] and offsets [B, groups * 9 * 2, h, w], down before across -> [B, outputs, h, w]."""
    images, channels, height, width = x.shape
    down, across = offsets.float().unflatten(1, (-1, 9, 2)).permute(3, 0, 4, 5, 2, 1)  # [B, h, w, 9, groups] each
    groups, tap = down.shape[-1], torch.arange(9, device=x.device)[:, None]
    row, below = _neighbours(down, torch.arange(height, device=x.device)[:, None, None, None] + tap // 3 - 1, height)
    col, right = _neighbours(across, torch.arange(width, device=x.device)[:, None, None] + tap % 3 - 1, width)

    # A table with one line for each group of each cell, and a border of zeros for what falls off the map.
    bordered = F.pad(x.float().permute(0, 2, 3, 1), (0, 0, 1, 2, 1, 2))
    row = row + 1 + (height + 3) * torch.arange(images, device=x.device).view(-1, 1, 1, 1, 1)
    line = (row * (width + 3) + col + 1) * groups + torch.arange(groups, device=x.device)
    lines = torch.stack([line + cells * groups for cells in (0, 1, width + 3, width + 4)], dim=-1)
    shares = torch.stack([a * b for a in (1 - below, below) for b in (1 - right, right)], dim=-1)
    table = bordered.reshape(-1, channels // groups)
    kernel = weight.permute(0, 2, 3, 1).flatten(1).T  # [9 * channels, outputs]
    outputs = weighted_gather(table, lines.reshape(-1, 9 * groups, 4), shares.reshape(-1, 9 * groups, 4), kernel)
    return outputs.view(images, height, width, -1).permute(0, 3, 1, 2)


def _neighbours(offset: Tensor, start: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """Along one axis: the cell before each position, from -1 to `length`, and the share of the cell after."""
    position = (offset.contiguous() + start).clamp(-1, length)
    before = position.detach().nan_to_num().floor()  # a diverged run must reach its report, not a bad index
    return before.long(), position - before
