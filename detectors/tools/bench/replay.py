"""A detector without its layers' cost: what is left is assignment, losses and post-processing."""

import copy
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from detectors.heads import Head, RoIStage
from detectors.model import Detector
from detectors.tools.bench.peers import Peer

LATE_LAYERS = RoIStage, nn.Sequential  # they run inside `losses` and `detect`; the second is YOLOv1's


def without_layers(model: Detector, training: bool) -> Detector:
    """A copy that shares the weights. Its layers, RoIAlign among them, run once and from then on repeat that answer."""
    twin = copy.deepcopy(model, {id(x): x for x in (*model.parameters(), *model.buffers())}).train(training)
    if isinstance(twin, Peer):
        layers = [twin.head.model.transform, *twin.head.networks]
        layers += [twin.head.model.roi_heads.box_roi_pool] if twin.head.two_stage else []
    else:
        heads = [module for module in twin.modules() if isinstance(module, Head)]
        layers = [twin, *(part for head in heads for part in head.children() if isinstance(part, LATE_LAYERS))]
    for layer in layers:
        replay(layer)
    return twin


def replay(layer: nn.Module) -> None:
    """Have it repeat its next outputs ever after, as leaves at which a backward pass ends."""
    forward: Callable[..., Any] = layer.forward
    recorded: list[Any] = []

    def repeat(*inputs: Any) -> Any:
        if not recorded:
            recorded.append(_leaves(forward(*inputs)))
        return _leaves(recorded[0])

    layer.forward = repeat


def _leaves(outputs: Any) -> Any:
    return tree_map_only(Tensor, lambda x: x.detach().requires_grad_(x.requires_grad), outputs)
