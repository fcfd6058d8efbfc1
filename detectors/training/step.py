"""One training step: the same code on every device, eager or compiled, with no value read back to the host."""

from typing import Any

import torch
from torch import Tensor

from detectors.data.batch import Batch
from detectors.heads.base import Ratio
from detectors.model import Detector
from detectors.training.devices import autocast, pick_precision
from detectors.training.recipe import Recipe

RECOMPILE_LIMIT = 64  # three canvases times a few values of G pass PyTorch's default of 8


class Step:
    def __init__(self, model: Detector, recipe: Recipe, compiled: bool = False) -> None:
        self.model, self.clip = model, recipe.clip
        self.precision = pick_precision(recipe.precision, model.device)
        self.optimizer = recipe.optimizer_for(model)
        self.scaler = torch.GradScaler(model.device.type, enabled=self.precision == torch.float16)
        self.network: Any = model
        self.losses = model.head.losses
        if compiled:  # apart, so that a new G does not recompile the network
            torch._dynamo.config.recompile_limit = max(RECOMPILE_LIMIT, torch._dynamo.config.recompile_limit)
            self.network = torch.compile(model.forward, fullgraph=True, dynamic=False)
            self.losses = torch.compile(model.head.losses, fullgraph=True, dynamic=False)

    def __call__(self, batch: Batch, lr: float) -> dict[str, Tensor]:
        """Update the weights. Returns the values to log, still on the device."""
        values = self.backward(batch)
        if self.clip is not None:
            self.scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.clip, foreach=True)
        for group in self.optimizer.param_groups:
            group["lr"] = lr
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        return values

    def backward(self, batch: Batch) -> dict[str, Tensor]:
        self.model.train()
        with autocast(self.model.device, self.precision):
            values = quotients(self.losses(self.network(batch.images), batch))
        self.scaler.scale(values["loss/total"]).backward()
        return {name: value.detach() for name, value in values.items()}

    def state_dict(self) -> dict[str, Any]:
        return {"optimizer": self.optimizer.state_dict(), "scaler": self.scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:  # empty when it was saved on a device that needs no loss scaling
            self.scaler.load_state_dict(state["scaler"])


def quotients(terms: dict[str, Ratio]) -> dict[str, Tensor]:
    """Each term divided by its normaliser, which counts as 1 at least, and the losses' sum as `loss/total`."""
    values = {name: total / over.clamp(min=1) for name, (total, over) in terms.items()}
    return values | {"loss/total": torch.stack([v for name, v in values.items() if name.startswith("loss/")]).sum()}


def summed(batches: list[dict[str, Ratio]]) -> dict[str, Ratio]:
    """The terms that one batch of all these images would have."""
    table = torch.stack([x.detach().float() for terms in batches for ratio in terms.values() for x in ratio])
    return {name: Ratio(*row) for name, row in zip(batches[0], table.view(len(batches), -1, 2).sum(0), strict=True)}
