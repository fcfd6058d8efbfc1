"""Muon (Jordan et al., 2024): momentum, with each weight matrix's update made orthogonal.

PyTorch's own takes no convolutions, and leaves the other parameters to a second optimiser.
"""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
ITERATIONS = 5
ADAMW_RMS = 0.2  # updates are scaled to AdamW's usual size, so that one rate serves both (Liu et al., 2025)


class Muon(torch.optim.AdamW):
    """Muon for the groups that have `muon=True`, and AdamW for the rest.

    Args:
        dtype: in which updates are orthogonalised.
    """

    def __init__(self, groups: list[dict[str, Any]], lr: float, momentum: float, dtype: torch.dtype) -> None:
        super().__init__(groups, lr, betas=(momentum, 0.999), fused=True)
        self.dtype = dtype
        self._step_supports_amp_scaling = False  # so that a GradScaler unscales, and skips a step that overflowed

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if group.get("muon"):
                self._step_group(group)
        super().step()

    def _step_group(self, group: dict[str, Any]) -> None:
        """Takes the gradients away, so that AdamW passes over these weights."""
        momentum = group["betas"][0]
        by_shape = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                by_shape[weight.shape].append(weight)
        for weights in by_shape.values():
            gradients = [weight.grad for weight in weights]
            averages = [self._average(weight) for weight in weights]
            torch._foreach_lerp_(averages, gradients, 1 - momentum)
            torch._foreach_lerp_(gradients, averages, momentum)  # Nesterov's
            matrices = torch.stack([gradient.flatten(1) for gradient in gradients])  # [count, outputs, inputs]
            updates = orthogonalize(matrices, self.dtype)
            step_size = group["lr"] * ADAMW_RMS * math.sqrt(max(matrices.shape[1:]))
            for weight, update in zip(weights, updates, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.reshape(weight.shape), alpha=step_size)
                weight.grad = None

    def _average(self, weight: Tensor) -> Tensor:
        if not self.state[weight]:
            self.state[weight] = {"step": torch.zeros(()), "exp_avg": torch.zeros_like(weight)}  # as AdamW stores it
        return self.state[weight]["exp_avg"]


def orthogonalize(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """[count, m, n] -> the same singular vectors, with singular values near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT, dtype).mT
    a, b, c = NEWTON_SCHULZ
    x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)).to(dtype)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
