"""Weighted sums of a table's rows: the bilinear sampling of RoIAlign and of deformable convolution."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

# `embedding_bag`'s CUDA backward numbers its threads and its gradient's elements with 32-bit integers, and reads out of
# bounds once they overflow. It may start a thread for each channel of each tap, in whole warps, and a tenth more.
WARP = 32
MAX_THREADS = 2**31 * 7 // 8


def weighted_gather(table: Tensor, index: Tensor, weights: Tensor, projection: Tensor | None = None) -> Tensor:
    """Sum the rows of `table` [rows, C] at `index` [N, K, taps] times `weights` [N, K, taps], giving [N, K * C].

    With a `projection` [K * C, outputs], the result is multiplied by it, a chunk of N at a time, which saves memory.
    """
    _, bags, taps = index.shape
    channels = table.shape[1]
    chunk_size = max(1, MAX_THREADS // (bags * taps * WARP * math.ceil(channels / WARP)))
    if torch.compiler.is_exporting() or len(index) <= chunk_size:  # an exported graph has no backward, and no fixed N
        sums = F.embedding_bag(index.flatten(0, 1), table, per_sample_weights=weights.flatten(0, 1), mode="sum")
        sums = sums.view(-1, bags * channels)
        return sums if projection is None else sums @ projection
    chunks = zip(index.split(chunk_size), weights.split(chunk_size), strict=True)
    return torch.cat([weighted_gather(table, *chunk, projection) for chunk in chunks])
