"""Whole heads: their losses by hand, and awkward input."""

import math

import pytest
import torch
from helpers import HEADS, NECKS, make_batch, make_model
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from detectors.errors import UserError
from detectors.heads.guided import Adaption
from detectors.heads.postprocess import TestConfig
from detectors.heads.predictors import DenseOutputs, Output
from detectors.heads.priors import Priors
from detectors.tools.bench.timing import random_batch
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
        alone = batch._replace(images=batch.images[row], sizes=batch.sizes[row], targets=targets)
        parts.append(model.head.losses(model(alone.images), alone))
    for name, (total, normalizer) in whole.items():
        assert_close(total, parts[0][name].sum + parts[1][name].sum, rtol=1e-3, atol=1e-4)
        assert_close(normalizer, parts[0][name].normalizer + parts[1][name].normalizer)


@pytest.mark.parametrize("head", HEADS)
def test_detections_are_sorted_and_stay_on_their_image(head):
    model, batch = make_model(f"head={head}").eval(), make_batch([[], []], sizes=[(70, 50), (0, 0)])
    with torch.no_grad():
        found = model.head.detect(model(batch.images), batch, TestConfig(score_floor=0, max_detections=5))
    assert (found.labels[0] >= 0).all() and (found.labels[1] == -1).all()
    assert (found.scores[0].diff() <= 0).all()
    assert (found.boxes[0] >= 0).all() and (found.boxes[0] <= torch.tensor([70, 50, 70, 50])).all()


def test_output_rows_run_by_row_then_column_then_prior():
    layer = Output(1, per_cell=2, bias_init=[0.0], kernel=1)
    layer.weight.data.fill_(1)
    layer.bias.data = torch.tensor([0, 0.5])
    assert layer.rows(torch.tensor([[[[1.0, 2], [3, 4]]]]), 2).flatten().tolist() == [1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5]


def test_fcos_loss_by_hand():
    """Of 4 points, (16, 16) is in the box, with centerness 1/2. Outputs are 0, so its box is 128 px square."""
    head = make_model("head=fcos", "head.levels=[5]", classes=1).head
    outputs = DenseOutputs(torch.zeros(1, 4, 1), torch.zeros(1, 4, 4), torch.zeros(1, 4, 1))
    terms = head.losses(outputs, make_batch([[[8, 8, 32, 32]]], canvas=(64, 64)))
    assert [x.item() for x in terms["loss/class"]] == pytest.approx([(0.25 + 3 * 0.75) / 4 * math.log(2), 1])
    assert [x.item() for x in terms["loss/box"]] == pytest.approx([(1 - 24**2 / 128**2) / 2, 1 / 2])
    assert [x.item() for x in terms["loss/quality"]] == pytest.approx([math.log(2), 1])


def test_ssd_loss_by_hand():
    """Each of 4 cells has one 16 px square, and one of 28 px. The box is the first square, 2 px to the right."""
    prior = ["head.prior.min_scale=0.25", "head.prior.max_scale=0.75", "head.prior.ratios=[1]"]
    head = make_model("head=ssd", "head/prior=ssd", "head.levels=[5]", *prior, classes=2).head
    outputs = DenseOutputs(torch.zeros(1, 8, 3), torch.zeros(1, 8, 4), torch.zeros(1, 8, 0))
    values = quotients(head.losses(outputs, make_batch([[[10, 8, 26, 24]]], canvas=(64, 64))))
    assert values["loss/class"].item() == pytest.approx((1 + 3) * math.log(3))
    assert values["loss/box"].item() == pytest.approx(10 * 2 / 16 - 0.5)


def test_roi_loss_by_hand():
    """The regions are the object itself, a proposal 4 px to its left, and a miss. The fourth slot is unused."""
    stage = make_model("head=faster_rcnn", classes=3).head.roi
    for parameter in stage.parameters():
        parameter.data.zero_()
    boxes = torch.tensor([[[6.0, 10, 46, 50], [60, 0, 90, 30], [10, 10, 50, 50]]])
    proposals = Priors.of_boxes(boxes, torch.tensor([[True, True, False]]))
    values = quotients(stage.losses(torch.zeros(1, 510, 32), proposals, make_batch([[[10, 10, 50, 50]]])))
    assert values["loss/class"].item() == pytest.approx(3 * math.log(4) / 2)
    assert values["loss/box"].item() == pytest.approx(10 * 4 / 40 / 2)


@pytest.mark.parametrize("part", ["head/assigner=iou_ssd", "head/coder=deltas"])
def test_parts_that_need_anchors_refuse_points(part):
    with pytest.raises(UserError, match="needs anchors, but the priors are points"):
        make_model("head=fcos", part)


def test_yolov1_loss_by_hand():
    """A 2 x 2 grid over an 80 x 40 image. Each cell's two boxes are the cell, and a quarter-size one at its centre."""
    head = make_model("head=yolov1", "head.grid=2", classes=2).head
    head.output.weight.data.zero_()
    head.output.bias.data = torch.tensor([0.5, 0.5, *[0.5, 0.5, 0.5**0.5, 0.5**0.5, 0.2], *[0.5] * 4, 0.4])
    batch = make_batch([[[45, 5, 65, 15]]], sizes=[(80, 40)])  # the small box of cell (1, 0), moved 5 px: IoU 0.6
    values = quotients(head.losses(torch.zeros(1, 24, 32), batch))
    assert values["loss/class"].item() == pytest.approx(0.5)
    assert values["loss/box"].item() == pytest.approx(5 * (5 / 40) ** 2)
    assert values["loss/quality"].item() == pytest.approx((0.4 - 0.6) ** 2 + 0.5 * (4 * 0.2**2 + 3 * 0.4**2))
    cells, box = head.priors(None, batch).boxes[:, 1], batch.targets.boxes[:, 0]
    assert_close(head.decode(head.encode(box, cells), cells), box)


def test_guided_anchors_follow_the_shape_branch_and_are_sparse_at_test_time():
    model, batch = make_model("head=guided_retinanet"), make_batch(SCENE[:1])
    outputs = model(batch.images)
    guides = torch.full_like(outputs.guides, -9.0)
    guides[0, 5] = torch.tensor([0, math.log(2), 0])  # the cell at (44, 4), whose base square is 16 px
    outputs = outputs._replace(guides=guides, codes=torch.zeros_like(outputs.codes))
    found = model.eval().head.detect(outputs, batch, TestConfig())
    assert_close(found.boxes[found.labels >= 0], torch.tensor([[28.0, 0, 60, 12]] * 3))


def test_adaption_with_no_offsets_is_a_convolution_and_sends_the_shape_no_gradient():
    adaption, x, shape = Adaption(8), torch.randn(2, 8, 5, 6), torch.zeros(2, 2, 5, 6, requires_grad=True)
    assert_close(adaption(x, shape), torch.conv2d(x, adaption.weight, padding=1).relu())
    assert not torch.allclose(adaption(x, shape + 1), adaption(x, shape))
    adaption(x, shape).sum().backward()
    assert shape.grad is None


def test_the_atss_ladder_and_table_are_one_override_a_step():
    ladder = ["head.predictor.group_norm=true", "head/box_loss=giou", "head.assigner.centre_in_box=true"]
    ladder += ["head/quality=centerness", "head.predictor.level_scale=true"]
    variants = [ladder[:rung] for rung in range(6)]
    by_position = [*ladder[:2], *ladder[3:], "head/assigner=in_box"]
    variants += [[*ladder, "head/coder=distances"], by_position, [*by_position, "head/coder=distances"]]
    batch, totals = make_batch([[*SCENE[0], [21, 41, 27, 43]]]), []
    for variant in variants:
        model = make_model("head=retinanet", "head/prior=square", *variant)
        totals.append((losses(model, batch)["loss/total"].item(), len(list(model.parameters()))))
    assert len(set(totals)) == len(variants) and all(math.isfinite(total) for total, _ in totals)


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ("head=fcos head.densify=[2]", "priors are points"),
        ("head=retinanet head/coder=cell", "can reach"),
        ("head=yolov5 head/coder=cell", "can reach"),
        ("head=retinanet head/box_loss=darknet", "sigmoid codes"),
        ("head=yolov3 head/quality=none", "Nothing would learn the background"),
        ("head=ssd head/class_loss=object_softmax", "Nothing would learn the background"),
        ("head=guided_retinanet head/prior=retinanet", "one base square"),
        ("head=yolov1 neck=fpn head.levels=[3,4]", "reads one map"),
    ],
)
def test_senseless_combinations_are_refused_with_the_reason(overrides, reason):
    with pytest.raises(UserError, match=reason):
        make_model(*overrides.split())


@pytest.mark.parametrize("head", HEADS)
def test_every_neck_works_or_is_refused(head):
    batch = make_batch(SCENE, sizes=[(96, 64), (70, 50)])
    for neck in NECKS:
        if head.startswith("guided") and neck in ("single", "passthrough", "trident"):
            with pytest.raises(UserError, match="one map for each"):
                make_model(f"head={head}", f"neck={neck}")
            continue
        model = make_model(f"head={head}", f"neck={neck}")
        values = losses(model, batch)
        values["loss/total"].backward()
        assert values["assignment/positives_per_object"] > 0.5, neck
        assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters()), neck
        with torch.no_grad():
            found = model.eval().head.detect(model(batch.images), batch, TestConfig(score_floor=0))
        assert found.boxes.shape == (2, 100, 4) and (found.labels[:, 0] >= 0).all(), neck


@pytest.mark.slow
@pytest.mark.parametrize("head", HEADS)
def test_an_image_with_5000_boxes_trains_in_bounded_memory(head):
    class LargestTensor(TorchDispatchMode):
        largest = 0

        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            result = operator(*args, **(kwargs or {}))
            self.largest = max(self.largest, result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    model, sizes = make_model(f"head={head}"), []
    for objects in (32, 5000):
        with LargestTensor() as watch:
            total = losses(model, random_batch(1, 256, 256, objects, classes=3))["loss/total"]
            total.backward()
        assert total.isfinite()
        sizes.append(watch.largest)
    # A RoI stage also matches the objects themselves: one chunk against 8,192 slots and the demo's 50 proposals.
    assert sizes[1] == max(sizes[0], 32 * (8192 + 50) * hasattr(model.head, "roi"))
