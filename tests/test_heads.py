"""Whole heads: their losses by hand, and awkward input."""

import math

import pytest
import torch
from helpers import HEADS, make_batch, make_model
from torch.testing import assert_close

from detectors.errors import UserError
from detectors.heads.postprocess import Detected, Selection
from detectors.heads.predictors import Output, Predictions
from detectors.training.step import quotients

SCENE = [[[10, 8, 50, 40], [60, 20, 90, 60]], [[4, 4, 30, 34]]]
AWKWARD = {
    "an empty image": make_batch([SCENE[0], []]),
    "an empty batch": make_batch([[], []]),
    "a one-pixel box": make_batch([[[30, 30, 31, 31]]]),
    "a 1:50 box": make_batch([[[2, 30, 92, 31.8]]]),
    "only an ignore region": make_batch([[[0, 0, 96, 64]]], ignore=[[0]]),
    "maps of one cell": make_batch([[[2, 2, 30, 30]]], canvas=(32, 32)),
    "only blanks": make_batch([[]], sizes=[(0, 0)]),
}


def losses(model, batch):
    return quotients(model.head.losses(model(batch.images), batch))


@pytest.mark.parametrize("head", HEADS)
def test_awkward_input_gives_finite_losses_and_gradients(head):
    model = make_model(f"head={head}")
    for case, batch in AWKWARD.items():
        model.zero_grad()
        total = losses(model, batch)["loss/total"]
        total.backward()
        assert total.isfinite(), case
        assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters()), case
        assert (total == 0) == (case == "only blanks") or case == "only an ignore region", case


@pytest.mark.parametrize("head", HEADS)
def test_a_batchs_sums_are_those_of_its_images_whatever_the_padding(head):
    model, batch = make_model(f"head={head}"), make_batch([*SCENE, []], sizes=[(96, 64), (70, 50), (0, 0)], slots=32)
    whole, parts = model.head.losses(model(batch.images), batch), []
    for row in (slice(0, 1), slice(1, 2)):
        targets = batch.targets._make(x[row, :8] if x.ndim > 1 else x[row] for x in batch.targets)
        alone = batch._make([batch.images[row], batch.sizes[row], targets])
        parts.append(model.head.losses(model(alone.images), alone))
    for name, (total, over) in whole.items():
        assert_close(total, parts[0][name].total + parts[1][name].total, rtol=1e-3, atol=1e-4)
        assert_close(over, parts[0][name].over + parts[1][name].over)


@pytest.mark.parametrize("head", HEADS)
def test_detections_are_sorted_and_stay_on_their_image(head):
    model, batch = make_model(f"head={head}").eval(), make_batch([[], []], sizes=[(70, 50), (0, 0)])
    with torch.no_grad():
        found = model.head.detect(model(batch.images), batch, Selection(score_floor=0, max_detections=5))
    assert (found.labels[0] >= 0).all() and (found.labels[1] == -1).all()
    assert (found.scores[0].diff() <= 0).all()
    assert (found.boxes[0] >= 0).all() and (found.boxes[0] <= torch.tensor([70, 50, 70, 50])).all()


def test_output_rows_run_by_row_then_column_then_prior():
    layer = Output(1, per_cell=2, starts=[0.0], kernel=1)
    layer.weight.data.fill_(1)
    layer.bias.data = torch.tensor([0, 0.5])
    assert layer.rows(torch.tensor([[[[1.0, 2], [3, 4]]]]), 2).flatten().tolist() == [1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5]


def test_fcos_loss_by_hand():
    """Of 4 points, (16, 16) is in the box, with centerness 1/2. Outputs are 0, so its box is 128 px square."""
    head = make_model("head=fcos", "head.levels=[5]", classes=1).head
    outputs = Predictions(torch.zeros(1, 4, 1), torch.zeros(1, 4, 4), torch.zeros(1, 4, 1))
    terms = head.losses(outputs, make_batch([[[8, 8, 32, 32]]], canvas=(64, 64)))
    assert [x.item() for x in terms["loss/class"]] == pytest.approx([(0.25 + 3 * 0.75) / 4 * math.log(2), 1])
    assert [x.item() for x in terms["loss/box"]] == pytest.approx([(1 - 24**2 / 128**2) / 2, 1 / 2])
    assert [x.item() for x in terms["loss/quality"]] == pytest.approx([math.log(2), 1])


def test_ssd_loss_by_hand():
    """Each of 4 cells has one 16 px square, and one of 28 px. The box is the first square, 2 px to the right."""
    prior = ["head.prior.min_scale=0.25", "head.prior.max_scale=0.75", "head.prior.ratios=[1]"]
    head = make_model("head=ssd", "head.levels=[5]", *prior, classes=2).head
    outputs = Predictions(torch.zeros(1, 8, 3), torch.zeros(1, 8, 4), torch.zeros(1, 8, 0))
    values = quotients(head.losses(outputs, make_batch([[[10, 8, 26, 24]]], canvas=(64, 64))))
    assert values["loss/class"].item() == pytest.approx((1 + 3) * math.log(3))
    assert values["loss/box"].item() == pytest.approx(10 * 2 / 16 - 0.5)


def test_roi_loss_by_hand():
    """The regions are the object itself, a proposal 4 px to its left, and a miss. The fourth slot is unused."""
    stage = make_model("head=faster_rcnn", classes=3).head.roi
    for parameter in stage.parameters():
        parameter.data.zero_()
    boxes = torch.tensor([[[6.0, 10, 46, 50], [60, 0, 90, 30], [10, 10, 50, 50]]])
    proposals = Detected(boxes, torch.ones(1, 3), torch.tensor([[0, 0, -1]]))
    values = quotients(stage.losses(torch.zeros(1, 510, 32), proposals, make_batch([[[10, 10, 50, 50]]])))
    assert values["loss/class"].item() == pytest.approx(3 * math.log(4) / 2)
    assert values["loss/box"].item() == pytest.approx(10 * 4 / 40 / 2)


@pytest.mark.parametrize("part", ["head/assigner=iou_ssd", "head/coder=deltas"])
def test_parts_that_need_anchors_refuse_points(part):
    with pytest.raises(UserError, match="needs anchors, but the priors are points"):
        make_model("head=fcos", part)
