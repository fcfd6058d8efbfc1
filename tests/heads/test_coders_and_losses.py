import math

import pytest
import torch
import torch.nn.functional as F
from helpers import boxes_on
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torchvision import ops
from torchvision.models.detection._utils import BoxCoder, BoxLinearCoder

from detectors.heads import (
    CellCoder,
    DarknetLoss,
    DeltaCoder,
    DistanceCoder,
    FocalLoss,
    HardNegatives,
    IoULoss,
    Objectness,
    RandomSampler,
    SigmoidLoss,
    SmoothL1Loss,
    SoftmaxLoss,
)
from detectors.heads.assigners.base import Assignment, Predictions
from detectors.heads.guided import bounded_iou_loss
from detectors.heads.losses.localization import centerness
from detectors.heads.priors import Priors
from detectors.ops import boxes as geometry

pairs = st.lists(st.tuples(boxes_on(), boxes_on()), min_size=1, max_size=8).map(
    lambda rows: torch.tensor(rows).float().unbind(1)
)


def labelled(labels):
    return Assignment(labels, labels, None)


def as_priors(boxes):
    return Priors.of_boxes(boxes[None], torch.ones(1, len(boxes), dtype=torch.bool))


@given(pairs)
def test_overlaps_equal_torchvisions(pair):
    a, b = pair
    assert_close(geometry.iou(a[:, None], b), ops.box_iou(a, b))
    assert_close(geometry.generalized_iou(a[:, None], b), ops.generalized_box_iou(a, b))


def test_centerness_by_hand():
    points = torch.tensor([[20.0, 10], [10, 10], [10, 4], [0, 10], [50, 30]])
    values = centerness(points, torch.tensor([0.0, 0, 40, 20]))
    assert values.tolist() == pytest.approx([1, math.sqrt(1 / 3), math.sqrt(1 / 3 * 1 / 4), 0, 0])


@given(pairs)
def test_deltas_equal_torchvisions(pair):
    (boxes, anchors), ours, theirs = pair, DeltaCoder((10, 5)), BoxCoder((10, 10, 5, 5))
    codes = ours.encode(boxes, anchors, None)
    assert_close(codes, theirs.encode_single(boxes, anchors))
    assert_close(ours.decode(codes, anchors, None), boxes, atol=1e-3, rtol=0)
    assert_close(ours.decode(codes * 9, anchors, None), theirs.decode_single(codes * 9, anchors), atol=1e-2, rtol=1e-4)


@pytest.mark.parametrize("exponential", [False, True])
@given(box=boxes_on(), share=st.floats(0.1, 0.9))
def test_distances_equal_torchvisions_and_decode_back(exponential, box, share):
    box, stride, coder = torch.tensor(box).float(), torch.tensor(8.0), DistanceCoder(4, exponential, pixel_scale=0.5)
    cell = geometry.from_centers(box[:2] + share * geometry.sizes(box), torch.tensor([8.0, 8]))
    codes, in_strides = coder.encode(box, cell, stride), BoxLinearCoder().encode(cell, box)
    assert_close(2 * codes.exp() if exponential else 2 + codes, in_strides)
    assert_close(coder.decode(codes, cell, stride), box, atol=1e-3, rtol=0)
    assert coder.decode(codes + 1e4, cell, stride).isfinite().all()


@given(pairs)
def test_box_losses_equal_torchvisions(pair):
    (predicted, wanted), coder = pair, DeltaCoder()
    priors = as_priors(wanted + torch.tensor([-3, -1, 2, 5]))
    codes = coder.encode(predicted, priors.boxes, None)
    giou = ops.generalized_box_iou_loss(predicted, wanted)
    assert_close(IoULoss("giou", weight=2)(codes, wanted, priors, coder)[0], 2 * giou, atol=1e-4, rtol=0)
    overlap = ops.box_iou(predicted, wanted).diag()
    union = (ops.box_area(predicted) + ops.box_area(wanted)) / (1 + overlap)
    overlap = (overlap * union + 1) / (union + 1)  # FCOS adds a pixel to both
    assert_close((-IoULoss("iou")(codes, wanted, priors, coder)[0]).exp(), overlap, atol=1e-4, rtol=0)
    error = (codes[0] - BoxCoder((1, 1, 1, 1)).encode_single(wanted, priors.boxes[0])).abs()
    assert_close(SmoothL1Loss()(codes, wanted[None], priors, coder)[0], error.sum(1))
    smooth = torch.where(error < 1, error**2 / 2, error - 0.5)
    assert_close(SmoothL1Loss(beta=1)(codes, wanted[None], priors, coder)[0], smooth.sum(1))


@pytest.mark.parametrize("spread", [1, 100])
def test_class_losses_and_their_gradients_equal_the_libraries(spread):
    random = torch.Generator().manual_seed(0)
    logits = (spread * torch.randn(2, 50, 4, generator=random)).requires_grad_()
    labels = torch.randint(-1, 3, (2, 50), generator=random)
    one_hot = F.one_hot(labels + 1, 5)[..., 1:].float()
    for ours, theirs in [
        (FocalLoss(), ops.sigmoid_focal_loss(logits, one_hot).sum(-1)),
        (SigmoidLoss(), F.binary_cross_entropy_with_logits(logits, one_hot, reduction="none").sum(-1)),
        (SoftmaxLoss(), F.cross_entropy(logits.transpose(1, 2), labels + 1, reduction="none")),
    ]:
        assert_close(ours(logits, labelled(labels)), theirs)
        assert_close(*(torch.autograd.grad(loss.sum(), logits) for loss in (ours(logits, labelled(labels)), theirs)))


@pytest.mark.parametrize("gamma", [0, 0.5, 3])
def test_the_focal_loss_at_other_settings(gamma):
    random = torch.Generator().manual_seed(0)
    logits = (3 * torch.randn(2, 50, 3, generator=random, dtype=torch.float64)).requires_grad_()
    labels, weights = torch.randint(-1, 3, (2, 50), generator=random), torch.rand(2, 50, generator=random).double()
    theirs = ops.sigmoid_focal_loss(logits, F.one_hot(labels + 1, 4)[..., 1:].double(), 0.4, gamma).sum(-1)
    ours = FocalLoss(0.4, gamma)(logits, labelled(labels))
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(loss, logits, weights) for loss in (ours, theirs)))
    sure = torch.tensor([[[-200.0, 200], [200, -200]]], requires_grad=True)
    assert (
        torch.autograd.grad(FocalLoss(0.4, gamma)(sure, labelled(torch.tensor([[1, 1]]))).sum(), sure)[0]
        .isfinite()
        .all()
    )


@pytest.mark.parametrize(
    ("loss", "share", "each"), [(FocalLoss(), 0.01, 0.01), (SigmoidLoss(), 0.25, 0.05), (SoftmaxLoss(), 0.25, 0.05)]
)
def test_scores_start_at_the_objects_share(loss, share, each):
    assert loss.probabilities(torch.tensor(loss.bias_init(5, share))).tolist() == pytest.approx([each] * 5)


def test_hard_negatives_by_hand():
    losses = torch.tensor([[9.0, 1, 5, 8, 2, 7, 3]]).repeat(3, 1)
    positive = torch.tensor([[1, 0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 0], [1, 1, 1, 0, 0, 0, 0]]).bool()
    negative = ~positive
    negative[0, 3] = False  # ignored, however hard
    chosen = HardNegatives(3)(positive, negative, losses, None)
    assert chosen.int().tolist() == [[1, 0, 1, 0, 0, 1, 1], [1, 0, 0, 1, 0, 1, 0], [1] * 7]


@given(st.integers(0, 60), st.integers(0, 40), st.integers(0, 2**31))
def test_random_samples_fill_their_quotas_and_depend_on_the_key_alone(positives, negatives, key):
    index, sampler = torch.arange(100).expand(2, -1), RandomSampler(32, 0.25)
    positive, negative = index < positives, index >= 100 - negatives
    chosen = sampler.draw(positive, negative, torch.tensor([5, key]))
    taken = min(positives, 8)
    assert (chosen & positive).sum(1).tolist() == [taken] * 2
    assert (
        (chosen & ~positive).sum(1).tolist() == (chosen & negative).sum(1).tolist() == [min(negatives, 32 - taken)] * 2
    )
    assert torch.equal(sampler.draw(positive[:1], negative[:1], torch.tensor([key]))[0], chosen[1])


def test_random_samples_are_uniform():
    negative = torch.ones(4000, 50, dtype=torch.bool)
    chosen = RandomSampler(10).draw(~negative, negative, torch.arange(4000)).float()
    assert (chosen.mean(0) - 0.2).abs().max() < 0.025  # four standard errors
    assert (chosen[:, 1:] * chosen[:, :-1]).mean().item() == pytest.approx(10 / 50 * 9 / 49, abs=0.002)


@pytest.mark.parametrize(
    ("coder", "stride", "centre", "growth"),
    [  # for cell 2 and a code whose sigmoid is 0.75, by each paper's formula
        (CellCoder(), 8, (0.75 + 2) * 8, 3),
        (CellCoder(margin=1.6), 8, (1.2 * 0.75 - 0.1 + 2) * 8, 3),
        (CellCoder(margin=1.6), 32, (1.05 * 0.75 - 0.025 + 2) * 32, 3),
        (CellCoder(span=2, bounded=True), 8, (2 * 0.75 - 0.5 + 2) * 8, 1.5**2),
    ],
)
def test_yolo_decoding_by_hand(coder, stride, centre, growth):
    anchor = geometry.from_centers(torch.full((2,), 2.5 * stride), torch.tensor([10.0, 20]))
    box = coder.decode(torch.full((4,), math.log(3)), anchor, torch.tensor(float(stride)))
    assert geometry.centers(box).tolist() == pytest.approx([centre] * 2)
    assert geometry.sizes(box).tolist() == pytest.approx([10 * growth, 20 * growth])


@pytest.mark.parametrize("coder", [CellCoder(), CellCoder(margin=1.6), CellCoder(span=2, bounded=True)])
@given(box=boxes_on(), shift=st.floats(-0.5, 0.5), ratio=st.floats(0.3, 3))
def test_yolo_decoding_undoes_encoding(coder, box, shift, ratio):
    box, stride = torch.tensor(box).float(), torch.tensor(16.0)
    anchor = geometry.from_centers(geometry.centers(box) + shift * coder.span * stride, geometry.sizes(box) * ratio)
    assert_close(coder.decode(coder.encode(box, anchor, stride), anchor, stride), box, atol=1e-3, rtol=0)


@given(pairs)
def test_ciou_and_its_gradient_equal_torchvisions(pair):
    predicted, wanted = (pair[0] + 0.3).requires_grad_(), pair[1]
    ours, theirs = 1 - geometry.complete_iou(predicted, wanted), ops.complete_box_iou_loss(predicted, wanted)
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(loss.sum(), predicted) for loss in (ours, theirs)))


def test_the_darknet_loss_has_darknets_gradient():
    """(2 - share) times output less target, for the sigmoids of the centre and the logs of the size."""
    priors = as_priors(torch.tensor([[0.0, 0, 10, 10]]))._replace(
        strides=torch.tensor([10.0]), image_areas=torch.tensor([[800.0]])
    )
    codes = torch.zeros(1, 1, 4, requires_grad=True)
    DarknetLoss()(codes, torch.tensor([[[-3.0, -1, 17, 9]]]), priors, CellCoder()).sum().backward()
    assert codes.grad.flatten().tolist() == pytest.approx([1.75 * x for x in (0.5 - 0.7, 0.5 - 0.4, -math.log(2), 0)])


def test_objectness_by_hand():
    predicted = Predictions(lambda: torch.tensor([[[0.0, 0, 10, 5]] * 3]), None)  # an IoU of 1/2 with the object
    match = Assignment(torch.tensor([[0, -1, -2]]), torch.tensor([[0, -1, -1]]), torch.tensor([[[0.0, 0, 10, 10]] * 3]))
    logits = torch.full((1, 3), math.log(3))
    hit, miss = -math.log(0.75), -math.log(0.25)
    assert Objectness()(logits, match, None, predicted)[0].tolist() == pytest.approx([hit, miss, 0])
    assert Objectness("iou", 5)(logits, match, None, predicted)[0].tolist() == pytest.approx(
        [2.5 * (hit + miss), miss, 0]
    )
    squared = Objectness("iou", 5, squared=True)(logits, match, None, predicted)
    assert squared[0].tolist() == pytest.approx([5 * 0.25**2 / 2, 0.75**2 / 2, 0])


def test_bounded_iou_loss_by_hand():
    loss = bounded_iou_loss(torch.tensor([10.0, 20]), torch.tensor([20.0, 18]))  # off by 0.5 and by 0.1
    assert loss.item() == pytest.approx((0.5 - 0.1) + 0.1**2 / 0.4)
