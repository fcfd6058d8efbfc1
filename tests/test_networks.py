"""Backbone and neck."""

from collections import OrderedDict

import pytest
import torch
import torchvision
from helpers import HEADS, make_batch, make_model
from safetensors.torch import save_file
from torch.testing import assert_close
from torchvision.models.feature_extraction import create_feature_extractor
from torchvision.ops.feature_pyramid_network import FeaturePyramidNetwork, LastLevelP6P7

from detectors.backbones import ResNet, TimmModel
from detectors.backbones.base import IMAGENET_MEAN, IMAGENET_STD
from detectors.errors import UserError
from detectors.heads.postprocess import TestConfig
from detectors.necks import FPN, ImagePyramid, Passthrough, Trident
from detectors.ops.boxes import area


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


def test_an_unfused_level_sees_no_coarser_map():
    for top_down in (True, False):
        backbone = ResNet(10, width=8)
        FPN(backbone.channels, [3, 4, 5], 8, top_down)(torch.randn(1, 3, 64, 64), backbone)[0].sum().backward()
        assert (backbone.stages[2][0].convs[0].conv.weight.grad is not None) == top_down


def test_passthrough_keeps_each_fine_cell_of_a_coarse_one():
    neck, fine = Passthrough({16: 1, 32: 1}, [5], channels=4, narrow=1), torch.tensor([[[[1.0, 2], [3, 4]]]])
    neck.narrow.weight.data.fill_(1)
    neck.output = torch.nn.Identity()
    assert neck(None, lambda _: {16: fine, 32: torch.full((1, 1, 1, 1), 5.0)})[0].flatten().tolist() == [1, 2, 3, 4, 5]
    assert [Passthrough({16: 4, 32: 4}, levels).maps[0].stride for levels in ([5], [3, 4, 5])] == [32, 16]


def test_an_image_pyramid_is_one_detector_on_rescaled_images():
    backbone, images = ResNet(10, width=8), torch.randn(1, 3, 64, 96)
    neck = ImagePyramid(backbone.channels, [2, 3, 4, 7], 8)
    maps = neck(images, backbone)
    assert [x.shape[2:] for x in maps] == [(16, 24), (8, 12), (4, 6), (1, 1)]
    assert_close(maps[2], neck(torch.nn.functional.avg_pool2d(images, 2), backbone)[1])


def test_trident_branches_share_weights_and_differ_in_reach():
    neck = Trident({16: 8}, [4], channels=8, blocks=1, fast=True)
    neck.norms[0], neck.output = torch.nn.Identity(), torch.nn.Identity()
    impulse = torch.zeros(1, 8, 1, 9)
    impulse[..., 4] = 1
    (branches,) = neck(None, lambda _: {16: impulse})
    assert [x.abs().sum((0, 1)).nonzero().flatten().tolist() for x in branches] == [[3, 4, 5], [2, 4, 6], [1, 4, 7]]
    assert_close(branches[0, :, :, 3], branches[2, :, :, 1])
    assert_close(neck.eval()(None, lambda _: {16: impulse})[0], branches[1:2])


def test_trident_branches_learn_and_detect_only_their_sizes():
    model = make_model("head=retinanet", "neck=trident", "recipe.image_size=640")
    batch = make_batch([[[0, 0, side, side] for side in (20, 50, 100, 200)]], canvas=(224, 224))
    assert model.head.repeated(batch).targets.is_object[:, :4].int().tolist() == [
        [1, 1, 0, 0],
        [0, 1, 1, 0],
        [0, 0, 1, 1],
    ]
    outputs = model.eval()(batch.images)
    outputs.logits.data[1:] = -99  # only the first branch speaks
    found = model.head.detect(outputs, batch, TestConfig())
    assert 0 < area(found.boxes).max() <= 90**2


@pytest.mark.parametrize("name", ["mobilenetv3_small_050", "convnext_atto"])
def test_a_timm_backbone_trains_and_treats_each_image_alone(name):
    pytest.importorskip("timm")
    model, batch = make_model("backbone=timm", f"backbone.name={name}", "backbone.weights=null"), make_batch([[], []])
    outputs = model.train()(batch.images)
    assert_close(model(batch.images[:1]).logits, outputs.logits[:1], atol=1e-4, rtol=0)
    model.head.losses(outputs, batch)["loss/class"].sum.backward()
    assert next(model.backbone.parameters()).grad.abs().sum() > 0


def test_a_timm_backbone_with_weights_equals_timms_own(tmp_path):
    timm = pytest.importorskip("timm")
    whole, pixels = timm.create_model("tf_efficientnet_lite0"), torch.rand(2, 3, 64, 96)  # normalises by 0.5 and 0.5
    for _ in range(30):
        whole(pixels * 2 - 1)  # settles the running statistics
    save_file(whole.state_dict(), tmp_path / "w.safetensors")
    ours = TimmModel("tf_efficientnet_lite0", "frozen_batch", str(tmp_path / "w.safetensors")).train()
    normalised = torchvision.transforms.functional.normalize(pixels, IMAGENET_MEAN, IMAGENET_STD)
    expected = whole.eval().forward_intermediates(pixels * 2 - 1, intermediates_only=True)
    assert_close(list(ours(normalised).values()), expected, atol=1e-3, rtol=1e-3)
    with pytest.raises(UserError, match="not among"):
        TimmModel("resnet1")
