"""A convolution's weight gradient as matrix products, for CPUs with AVX2.

There, with channels last, PyTorch's own takes two to four times as long as the forward pass, for the same arithmetic,
and is half of a training step. The forward pass and the input's gradient stay PyTorch's.
"""

import math
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

TILE = 4  # the side of the tiles that the output's gradient is cut into
WINDOW = TILE + 2  # and of the input that a 3x3 kernel reads for a tile


class ProductGradient(torch.autograd.Function):
    """`conv2d` with a square kernel of odd side, padded by half of it."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride = stride
        return F.conv2d(x, weight, bias, stride, weight.shape[2] // 2)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor | None, None]:
        (x, weight), (wants_x, _, wants_bias, _) = ctx.saved_tensors, ctx.needs_input_grad
        (channels, _, kernel), stride = weight.shape[1:], ctx.stride
        geometry = [stride] * 2, [kernel // 2] * 2, [1, 1], False, [0, 0], 1
        of_x, _, _ = torch.ops.aten.convolution_backward(gradient, x, weight, None, *geometry, [wants_x, False, False])
        x, gradient = x.permute(0, 2, 3, 1), gradient.permute(0, 2, 3, 1)
        # Winograd's last transform costs the same however few the tiles.
        if (kernel, stride) == (3, 1) and math.prod(x.shape[:3]) > 2 * max(256, channels):
            of_weight = by_winograd(x, gradient)
        else:
            of_weight = by_patches(x, gradient, kernel, stride)
        of_weight = of_weight.reshape(-1, kernel, kernel, channels).permute(0, 3, 1, 2)
        return of_x, of_weight, gradient.sum((0, 1, 2)) if wants_bias else None, None


def by_patches(x: Tensor, gradient: Tensor, kernel: int, stride: int) -> Tensor:
    """The input [B, H, W, inputs] and the output's gradient [B, h, w, outputs] -> [outputs, kernel**2 * inputs]."""
    padded = F.pad(x, (0, 0, *[kernel // 2] * 4)) if kernel > 1 else x
    return gradient.flatten(0, 2).T @ _windows(padded, kernel, stride).flatten(1)


def by_winograd(x: Tensor, gradient: Tensor) -> Tensor:
    """For a 3x3 kernel at stride 1 -> [outputs, 9, inputs], with 36 products a tile in place of 144.

    This is F(3x3, 4x4) of Lavin and Gray (2016): both maps' tiles are transformed, multiplied place by place, summed
    over the tiles and transformed back.
    """
    of_input, of_gradient, to_kernel = _transforms()
    down, across = (-side % TILE for side in x.shape[1:3])
    windows = _windows(F.pad(x, (0, 0, 1, 1 + across, 1, 1 + down)), WINDOW, TILE)
    windows = _transformed(of_input, windows)
    tiles = _transformed(of_gradient, _windows(F.pad(gradient, (0, 0, 0, across, 0, down)), TILE, TILE))
    products = tiles.permute(1, 2, 0) @ windows.transpose(0, 1)  # [36, outputs, inputs]
    return _transformed(to_kernel, products.transpose(0, 1))


def _windows(x: Tensor, side: int, stride: int) -> Tensor:
    """[B, H, W, channels] -> [windows, side**2, channels]"""
    return x.unfold(1, side, stride).unfold(2, side, stride).permute(0, 1, 2, 4, 5, 3).reshape(-1, side**2, x.shape[3])


def _transformed(matrix: Tensor, x: Tensor) -> Tensor:
    """[m, n] and [count, n, channels] -> [count, m, channels]"""
    return torch.bmm(matrix.to(x.dtype).expand(len(x), -1, -1), x)


@cache
def _transforms() -> tuple[Tensor, Tensor, Tensor]:
    """Of the input, of the gradient, and back to the kernel. Not made on import, since inverting starts threads."""
    return _evaluation(WINDOW).inverse().T, _evaluation(TILE), _evaluation(3).T


def _evaluation(terms: int) -> Tensor:
    """[36, terms**2] evaluates a polynomial in two variables at 6 x 6 points. Taking them as directions spread evenly
    over a half circle keeps the rounding error at a millionth."""
    angle, power = torch.arange(WINDOW, dtype=torch.float64)[:, None] * math.pi / WINDOW, torch.arange(terms)
    along_one_axis = angle.cos() ** (terms - 1 - power) * angle.sin() ** power
    return torch.kron(along_one_axis, along_one_axis)
