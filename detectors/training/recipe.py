"""The recipe: how every head of an experiment is trained."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from detectors.building import bind
from detectors.data.augment import Augment
from detectors.data.canvas import Resize
from detectors.data.dataset import Dataset
from detectors.data.loader import Batches
from detectors.errors import choose
from detectors.model import Detector
from detectors.ranges import check_range, require_sensible, stored_settings
from detectors.training.devices import PRECISIONS, pick_precision
from detectors.training.muon import Muon

RANGES = {
    "epochs": (1, 100_000),
    "max_steps": (1, 10**9),
    "batch_size": (1, 4096),
    "accumulate": (1, 4096),
    "image_size": (32, 8192),
    "short_side": (32, 8192),
    "lr": (1e-8, 10),
    "momentum": (0, 0.9999),
    "weight_decay": (0, 10),
    "warmup_steps": (0, 10**9),
    "warmup_share": (0, 1),
    "backbone_lr_factor": (0, 10),
    "views": (1, 1000),
    "channel_dropout": (0, 0.9),
    "clip": (1e-3, 1e9),
    "checkpoint_every": (1, 10**9),
    "validate_every": (1, 10**9),
}
HEAD_RANGES = {"least_pixel_scale": (0, 1), "normed_tower_std": (1e-5, 1)}  # the heads check the others themselves


@dataclass(frozen=True)
class Recipe:
    """How a detector is trained; docs/recipes.md describes each setting."""

    epochs: int
    batch_size: int
    lr: float
    image_size: int
    short_side: int
    max_steps: int | None = None
    optimizer: str = "adamw"
    momentum: float = 0.9
    weight_decay: float = 0.05
    warmup_steps: int = 100
    schedule: str = "cosine"
    drops: Sequence[float] = (8 / 12, 11 / 12)
    clip: float | None = None
    accumulate: int = 1
    precision: str = "auto"
    augment: Augment = field(default_factory=Augment)
    checkpoint_every: int = 1000
    validate_every: int = 1
    warmup_share: float = 1 / 3
    backbone_lr_factor: float = 1
    views: int | None = None
    channel_dropout: float = 0
    bfloat16_on_cpu: bool = False

    def __post_init__(self) -> None:
        for name, (least, most) in RANGES.items():
            check_range(f"recipe.{name}", getattr(self, name), least, most)
        require_sensible(
            all(0 < share < 1 for share in self.drops) and list(self.drops) == sorted(self.drops),
            f"recipe.drops={list(self.drops)} must be rising shares of the run, between 0 and 1. "
            "For drops after 8 and 11 of 12 epochs, write [0.667,0.917].",
        )
        require_sensible(
            self.accumulate <= self.batch_size,
            f"recipe.accumulate={self.accumulate} must not exceed recipe.batch_size={self.batch_size}.",
        )
        require_sensible(self.lr * self.weight_decay < 1, "recipe.lr times recipe.weight_decay must be below 1.")
        choose("recipe.precision", self.precision, PRECISIONS)
        choose("recipe.optimizer", self.optimizer, dict.fromkeys(["adamw", "muon", "sgd"]))
        choose("recipe.schedule", self.schedule, dict.fromkeys(["cosine", "steps"]))

    @staticmethod
    def from_config(settings: Mapping[str, Any]) -> "Recipe":
        """Leaves out what reaches the heads' and the backbone's own configs by interpolation."""
        for name, (least, most) in HEAD_RANGES.items():
            check_range(f"recipe.for_heads.{name}", settings["for_heads"][name], least, most)
        own = {
            name: value for name, value in settings.items() if name not in ("augment", "for_heads", "resnet50_weights")
        }
        return bind(Recipe, own, "recipe")(augment=bind(Augment, settings["augment"], "recipe.augment")())

    @staticmethod
    def from_stored(settings: Mapping[str, Any]) -> "Recipe":
        with stored_settings():
            return Recipe.from_config(settings)

    @property
    def resize(self) -> Resize:
        return Resize(self.image_size, self.short_side)

    def batches(self, dataset: Dataset, seed: int) -> Batches:
        return Batches(dataset, self.resize, self.batch_size, self.augment, seed, self.views)

    def dtype_on(self, device: torch.device) -> torch.dtype:
        return pick_precision(self.precision, device, self.bfloat16_on_cpu)

    def total_steps(self, steps_per_epoch: int) -> int:
        steps = self.epochs * steps_per_epoch
        return min(steps, self.max_steps or steps)

    def validates_after(self, step: int, steps_per_epoch: int) -> bool:
        return step == self.total_steps(steps_per_epoch) or (
            step > 0 and step % (steps_per_epoch * self.validate_every) == 0
        )

    def learning_rate(self, step: int, total_steps: int) -> float:
        """For the step that follows `step` finished ones. Warm-up is linear."""
        warmup_steps = min(self.warmup_steps, math.floor(self.warmup_share * total_steps + 1e-6))
        warmup = min(1, (step + 1) / max(1, warmup_steps))
        if self.schedule == "cosine":
            return self.lr * warmup * (1 + math.cos(math.pi * step / total_steps)) / 2
        return self.lr * warmup * 0.1 ** sum(step >= round(share * total_steps) for share in self.drops)

    def optimizer_for(self, model: Detector) -> torch.optim.Optimizer:
        """Biases, norms and scalars are not decayed. Muon takes the neck's and the head's matrices, and leaves a
        backbone to AdamW. Each group's rate is the schedule's times its `lr_factor`."""
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        apart = self.backbone_lr_factor != 1 or self.optimizer == "muon"
        backbone = set(model.backbone.parameters()) if apart else set()
        rest = [p for p in trained if p not in backbone]
        groups: list[dict[str, Any]] = [
            {"params": [p for p in rest if p.ndim > 1], "weight_decay": self.weight_decay, "muon": True},
            {"params": [p for p in rest if p.ndim <= 1], "weight_decay": 0.0},
        ]
        if tuned := [p for p in trained if p in backbone]:
            rate = {"lr_factor": self.backbone_lr_factor}
            groups.append({"params": [p for p in tuned if p.ndim > 1], "weight_decay": self.weight_decay, **rate})
            groups.append({"params": [p for p in tuned if p.ndim <= 1], "weight_decay": 0.0, **rate})
        if self.optimizer == "muon":
            in_bfloat16 = self.dtype_on(model.device) == torch.bfloat16
            return Muon(groups, self.lr, self.momentum, torch.bfloat16 if in_bfloat16 else torch.float32)
        if self.optimizer == "sgd":
            sgd = torch.optim.SGD(groups, self.lr, self.momentum, fused=True)
            # Fused SGD would leave these uninitialised if loss scaling skipped the first step.
            sgd.state.update({p: {"momentum_buffer": torch.zeros_like(p)} for p in trained if self.momentum})
            return sgd
        return torch.optim.AdamW(groups, self.lr, betas=(self.momentum, 0.999), fused=True)
