"""One training step: the same code on every device, eager or compiled, with no value read back to the host."""

import math
from typing import Any

import torch
from torch import Tensor

from detectors.data.batch import Batch
from detectors.heads.base import LossTerm
from detectors.model import Detector
from detectors.training import processes
from detectors.training.devices import autocast
from detectors.training.dropout import ChannelDropout
from detectors.training.recipe import Recipe

RECOMPILE_LIMIT = 64  # three canvases times a few values of G pass PyTorch's default of 8
POSITIVES = "assignment/positives_per_object"

Terms = dict[str, LossTerm]


class Step:
    """One update of a model's weights."""

    def __init__(self, model: Detector, recipe: Recipe, compiled: bool = False) -> None:
        self.model = model
        self.compiled = compiled
        self.clip = recipe.clip
        self.parts = recipe.accumulate
        self.precision = recipe.dtype_on(model.device)
        self.frozen = recipe.backbone_lr_factor == 0
        if self.frozen:
            model.backbone.requires_grad_(False)
        self.dropout = None
        if recipe.channel_dropout:
            self.dropout = ChannelDropout(recipe.channel_dropout, max(model.backbone.channels.values()), model.device)
        self.optimizer = recipe.optimizer_for(model)
        self.scaler = torch.GradScaler(model.device.type, enabled=self.precision == torch.float16)
        self.assigned = torch.zeros(2, device=model.device)  # positives and objects, over the whole run
        self.network: Any = model
        self.losses = model.head.losses
        if compiled:  # apart, so that a new G does not recompile the network
            torch._dynamo.config.recompile_limit = max(RECOMPILE_LIMIT, torch._dynamo.config.recompile_limit)
            self.network = torch.compile(model.forward, fullgraph=True, dynamic=False)
            self.losses = torch.compile(model.head.losses, fullgraph=True, dynamic=False)

    def __call__(self, batch: Batch, lr: float) -> dict[str, Tensor]:
        """Update the weights. Returns the values to log, still on the device."""
        values = self.backward(batch)
        if self.scaler.is_enabled():  # it halves at each step that overflows and is skipped
            values["schedule/loss_scale"] = self.scaler.scale(torch.ones_like(values["loss/total"]))
        if self.clip is not None:
            self.scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.clip, foreach=True)
        for group in self.optimizer.param_groups:
            group["lr"] = lr * group.get("lr_factor", 1)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        return values

    def backward(self, batch: Batch) -> dict[str, Tensor]:
        """The gradient of the whole batch, however it is spread over processes and accumulated parts: each part's
        sums are divided by the whole batch's normalisers. As those may depend on predictions, accumulating costs one
        more forward pass to learn them."""
        self.model.train()
        if self.frozen:
            self.model.backbone.eval()
        parts = batch.chunks(self.parts)
        accumulating = self.parts > 1
        with torch.set_grad_enabled(not accumulating):
            first_pass = [self.terms(part) for part in parts]
        whole = summed(first_pass, over_processes=True)
        for part, terms in zip(parts, first_pass, strict=True):
            terms = self.terms(part) if accumulating else terms
            share = quotients({name: LossTerm(terms[name].sum, whole[name].normalizer) for name in terms})
            self.scaler.scale(share["loss/total"]).backward()
        if POSITIVES in whole:
            self.assigned += torch.stack(whole[POSITIVES])
        processes.all_reduce_gradients(self.model.parameters())
        return quotients(whole)

    def terms(self, batch: Batch) -> Terms:
        dropout = self.dropout(batch.targets.keys) if self.dropout else None
        with autocast(self.model.device, self.precision):
            return self.losses(self.network(batch.images, batch.features, dropout), batch)

    def state_dict(self) -> dict[str, Any]:
        return {"optimizer": self.optimizer.state_dict(), "scaler": self.scaler.state_dict(), "assigned": self.assigned}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state["optimizer"])
        if "assigned" in state:
            self.assigned.copy_(state["assigned"])
        else:  # format 1 kept no count
            self.assigned[0] = math.inf
        if state["scaler"]:  # empty when it was saved on a device that needs no loss scaling
            self.scaler.load_state_dict(state["scaler"])


def quotients(terms: Terms) -> dict[str, Tensor]:
    """Each term divided by its normaliser, which counts as 1 at least, and the losses' sum as `loss/total`."""
    values = {name: total / normalizer.clamp(min=1) for name, (total, normalizer) in terms.items()}
    return values | {"loss/total": torch.stack([v for name, v in values.items() if name.startswith("loss/")]).sum()}


def summed(batches: list[Terms], over_processes: bool = False) -> Terms:
    """The terms that one batch of all these images would have, detached."""
    table = torch.stack([x.detach().float() for terms in batches for ratio in terms.values() for x in ratio])
    table = table.view(len(batches), -1, 2).sum(0)
    rows = processes.all_reduce(table) if over_processes else table
    return {name: LossTerm(*row) for name, row in zip(batches[0], rows, strict=True)}
