"""Aligned RoIAlign over a whole pyramid, as one weighted gather from one table of cells.

Each region reads its own level, yet no shape depends on how many regions a level gets.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from detectors.ops.weighted_gather import weighted_gather

SAMPLES = 2  # bilinear samples along each side of a bin


def cell_table(features: Sequence[Tensor]) -> Tensor:
    """Maps [B, channels, h, w] -> [B, cells of all maps, channels]."""
    return torch.cat([x.permute(0, 2, 3, 1).flatten(1, 2) for x in features], dim=1)


def roi_align(
    table: Tensor, canvas: Sequence[int], strides: Sequence[int], boxes: Tensor, map_index: Tensor, bins: int
) -> Tensor:
    """Pool boxes [B, R, 4], each from its map [B, R] of the `cell_table`, to float32 [B, R, bins, bins, channels]."""
    images, cells, channels = table.shape
    stride, height, width, first_cell = (torch.zeros_like(map_index) for _ in range(4))
    offset = 0
    for index, step in enumerate(strides):
        rows, cols = (-(-side // step) for side in canvas)
        here = map_index == index
        stride, height, width = stride + here * step, height + here * rows, width + here * cols
        first_cell, offset = first_cell + here * offset, offset + rows * cols
    first_cell = first_cell + torch.arange(images, device=boxes.device)[:, None] * cells

    x1, y1, x2, y2 = (boxes / stride[..., None] - 0.5).unbind(-1)  # cell i is centred on (i + 1/2) strides
    row, row_weight = _taps(y1, y2, height, bins)
    col, col_weight = _taps(x1, x2, width, bins)
    row_start = first_cell[..., None, None] + row * width[..., None, None]
    cell = row_start[:, :, :, None, :, None] + col[:, :, None, :, None, :]  # [B, R, bins, bins, taps, taps]
    weight = row_weight[:, :, :, None, :, None] * col_weight[:, :, None, :, None, :]
    shape = (-1, bins * bins, (2 * SAMPLES) ** 2)
    pooled = weighted_gather(table.flatten(0, 1).float(), cell.reshape(shape), weight.reshape(shape))
    return pooled.view(*boxes.shape[:2], bins, bins, channels)


def _taps(start: Tensor, end: Tensor, length: Tensor, bins: int) -> tuple[Tensor, Tensor]:
    """Along one axis, the cells that each bin reads and their weights: [B, R, bins, 2 * SAMPLES] each."""
    steps = (torch.arange(bins * SAMPLES, device=start.device) + 0.5) / (bins * SAMPLES)
    position, last = start[..., None] + steps * (end - start)[..., None], length[..., None] - 1
    on_map = (position >= -1) & (position <= last + 1)
    position = torch.minimum(position.clamp(min=0), last)
    before = position.long()
    share = position - before
    cells = torch.stack([before, torch.minimum(before + 1, last)], dim=-1)
    weights = torch.stack([1 - share, share], dim=-1) * on_map[..., None] / SAMPLES
    return cells.view(*start.shape, bins, -1), weights.view(*start.shape, bins, -1)
