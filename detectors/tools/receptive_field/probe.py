"""The gradient of one cell of a detector with respect to the image, with GroupNorm's statistics frozen."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from detectors.model import Detector
from detectors.tools.assign.assignment import prior_grid


class Level(NamedTuple):
    """One feature map, on one branch of the neck."""

    name: str
    stride: int
    map: int  # among those that hold priors
    branch: int = 0


class Probe(nn.Module):
    """A detector as float images [1, 3, H, W] -> one map [1, C, h, w] for each of `levels`.

    Args:
        through_head: the maps are the class logits, summed over a cell's priors, and not the neck's outputs. For two
            stages they are the first stage's. YOLOv1 has no logits on the map's cells, so it stops at the neck.
    """

    def __init__(self, model: Detector, through_head: bool = True) -> None:
        super().__init__()
        self.model = model.eval().requires_grad_(False)
        self.grid = prior_grid(model.head)
        self.through_head = through_head and self.grid is not None
        self.used = self.grid.used if self.grid else [0]
        strides = [model.neck.maps[index].stride for index in self.used]
        branches = max(1, len(model.neck.test_ranges))
        self.levels = []
        for index, stride in enumerate(strides):
            name = f"P{stride.bit_length() - 1}"
            for branch in range(branches):
                label = f"{name} branch {branch + 1}" if branches > 1 else name
                self.levels.append(Level(label, stride, index, branch))

    def gives_classes(self, num_classes: int) -> bool:
        """Whether the maps' last channels are the logits of so many classes. An RPN has only one, "object"."""
        return self.through_head and self.model.head.first_stage.num_classes == num_classes

    def forward(self, images: Tensor) -> list[Tensor]:
        model = self.model
        features = model.neck((images - model.mean) / model.std, model.backbone)
        maps = [features[index] for index in self.used]
        if self.grid and self.through_head:
            counts = [x[0, 0].numel() * per_cell for x, per_cell in zip(maps, self.grid.per_cell, strict=True)]
            maps = [
                rows.unflatten(1, (*x.shape[2:], -1)).sum(3).permute(0, 3, 1, 2)
                for rows, x in zip(model.head.first_stage(features).logits.split(counts, dim=1), maps, strict=True)
            ]
        return [maps[level.map][level.branch, None] for level in self.levels]


class FrozenNormStatistics(TorchFunctionMode):
    """Within it GroupNorm gives the same values, but its mean and variance count as constants.

    Otherwise every pixel would reach every cell.
    """

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (_frozen_group_norm if func.__name__ == "group_norm" else func)(*args, **(kwargs or {}))


def _frozen_group_norm(
    x: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    groups = x.unflatten(1, (num_groups, -1))
    variance, mean = torch.var_mean(groups.detach(), list(range(2, groups.ndim)), correction=0, keepdim=True)
    y = ((groups - mean) * (variance + eps).rsqrt()).flatten(1, 2).movedim(1, -1)
    y = y if weight is None else y * weight
    return (y if bias is None else y + bias).movedim(-1, 1)


def input_gradient(channels: Tensor, image: Tensor) -> Tensor:
    """[H, W] the magnitude of the gradient of one cell's summed `channels` [C], over the colours of [1, 3, H, W]."""
    (gradient,) = torch.autograd.grad(channels.sum(), image, retain_graph=True)
    return gradient[0].abs().sum(0)
