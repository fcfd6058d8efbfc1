"""Backbone and neck."""

from collections import OrderedDict

import pytest
import torch
import torchvision
from helpers import HEADS, make_model
from safetensors.torch import save_file
from torch.testing import assert_close
from torchvision.models.feature_extraction import create_feature_extractor
from torchvision.ops.feature_pyramid_network import FeaturePyramidNetwork, LastLevelP6P7

from detectors.backbones import ResNet
from detectors.errors import UserError
from detectors.necks import FPN


@pytest.mark.parametrize(("depth", "name"), [(18, "weights.pth"), (50, "weights.safetensors")])
def test_resnet_with_folded_norms_equals_torchvisions(tmp_path, depth, name):
    torch.manual_seed(0)
    theirs, images = torchvision.models.get_model(f"resnet{depth}"), torch.randn(2, 3, 64, 96)
    for parameter in theirs.parameters():
        if parameter.ndim == 1:
            parameter.data.uniform_(0.2, 0.8)
    theirs(images)  # moves the running statistics
    (torch.save if name.endswith("pth") else save_file)(theirs.state_dict(), tmp_path / name)
    ours = ResNet(depth, norm="frozen_batch", frozen_stages=2, weights=str(tmp_path / name))
    expected = create_feature_extractor(theirs.eval(), {f"layer{k}": str(2 << k) for k in (1, 2, 3, 4)})(images)
    assert_close({str(stride): x for stride, x in ours.train()(images).items()}, expected, atol=1e-3, rtol=1e-4)
    frozen = {name.split(".convs")[0][:8] for name, p in ours.named_parameters() if not p.requires_grad}
    assert frozen == {"stem.wei", "stages.0"}


@pytest.mark.parametrize(("saved", "wanted", "message"), [(34, 18, "deeper than"), (18, 34, "layer1.2.conv1")])
def test_weights_of_another_resnet_are_refused(tmp_path, saved, wanted, message):
    torch.save(torchvision.models.get_model(f"resnet{saved}").state_dict(), tmp_path / "w.pth")
    with pytest.raises(UserError, match=message):
        ResNet(wanted, norm="frozen_batch", weights=str(tmp_path / "w.pth"))


def test_fpn_equals_torchvisions():
    backbone, images = ResNet(10, width=8), torch.randn(1, 3, 96, 160)
    ours = FPN(backbone.channels, [3, 4, 5, 6, 7], 24)
    theirs = FeaturePyramidNetwork([16, 32, 64], 24, LastLevelP6P7(24, 24))
    for index, name in enumerate(["p3", "p4", "p5"]):
        theirs.inner_blocks[index], theirs.layer_blocks[index] = ours.lateral[name], ours.output[name]
    theirs.extra_blocks.p6, theirs.extra_blocks.p7 = ours.extra.values()
    expected = theirs(OrderedDict((str(stride), x) for stride, x in backbone(images).items() if stride > 4))
    assert_close(ours(images, backbone), list(expected.values()))


@pytest.mark.parametrize("head", HEADS)
def test_the_seed_alone_fixes_the_shared_weights(head):
    first, same, other = (
        make_model(f"head={h}", "neck=fpn", seed=s).state_dict() for h, s in (("fcos", 3), (head, 3), (head, 4))
    )
    shared = [key for key in first if key in same and not key.startswith("head.")]
    assert any(key.startswith("neck.") for key in shared)
    assert all(torch.equal(first[key], same[key]) for key in shared)
    assert not any(torch.equal(first[key], other[key]) for key in shared if first[key].ndim == 4)
