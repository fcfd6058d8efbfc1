"""Equal work for NMS. Untrained scores are arbitrary, so the peer's floor is set by counting what reaches NMS."""

from collections.abc import Callable
from functools import cache
from unittest.mock import patch

import torch
from torchvision.ops import boxes as box_ops

from detectors.data.batch import PADDING, Batch
from detectors.heads import postprocess
from detectors.heads.postprocess import TestConfig
from detectors.model import Detector
from detectors.tools.bench.peers import Peer
from detectors.tools.bench.replay import replay, without_layers

CLOSE_ENOUGH = 1.005
HALVINGS = 24  # float32's precision


@torch.no_grad()
def count_ours(model: Detector, batch: Batch, test_config: TestConfig) -> float:
    """How many candidates an image reach the last NMS."""
    with patch.object(postprocess, "batched_nms", wraps=postprocess.batched_nms) as nms:
        model.eval().head.detect(model(batch.images), batch, test_config)
    _, _, labels, *_ = nms.call_args.args
    return (labels != PADDING).sum().item() / len(labels)


@torch.no_grad()
def limit_peer(peer: Peer, batch: Batch, test_config: TestConfig, wanted: float) -> float:
    """Let about `wanted` candidates an image reach the peer's last NMS. Returns how many do."""
    twin = without_layers(peer, training=False)
    assert isinstance(twin, Peer)
    if twin.head.two_stage:
        replay(twin.head.model.rpn)  # so that its NMS is not counted
    twin.head.admit(1, 1)
    twin.head.detect(None, batch, test_config)

    @cache
    def count(floor: float, most: int) -> float:
        twin.head.admit(floor, most)
        with patch.object(box_ops, "batched_nms", return_value=batch.targets.labels.new_empty(0)) as nms:
            twin.head.detect(None, batch, test_config)
        return sum(len(call.args[0]) for call in nms.call_args_list) / len(batch.images)

    floor = _bisect(lambda floor: count(floor, test_config.candidates), wanted, too_few=1, enough=0)
    # In half precision many scores tie, and no floor parts them.
    most = int(_bisect(lambda most: count(floor, int(most)), wanted, too_few=0, enough=test_config.candidates))
    peer.head.admit(floor, most)
    return count(floor, most)


def _bisect(count: Callable[[float], float], wanted: float, too_few: float, enough: float) -> float:
    """The setting between the two at which `count` has just reached `wanted`."""
    for _ in range(HALVINGS):
        if count(enough) <= CLOSE_ENOUGH * wanted:
            break
        middle = (too_few + enough) / 2
        too_few, enough = (too_few, middle) if count(middle) >= wanted else (middle, enough)
    return enough
