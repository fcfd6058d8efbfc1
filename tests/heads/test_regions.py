"""RoIAlign, deformable convolution, the level formula, top-k and NMS."""

from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torchvision import ops
from torchvision.ops.poolers import LevelMapper

from detectors.heads import RoIStage
from detectors.heads.postprocess import NMS, TestConfig, topk
from detectors.necks.base import pyramid
from detectors.ops import nms
from detectors.ops.deformable import deformable_3x3
from detectors.ops.roi_align import cell_table, roi_align


def random_boxes(random, shape, reach, side):
    corner = (torch.rand(*shape, 2, generator=random) * 1.2 - 0.2) * reach
    return torch.cat([corner, corner + side * torch.rand(*shape, 2, generator=random) ** 2], dim=-1)


@given(st.integers(0, 1000))
def test_roi_align_and_its_gradient_equal_torchvisions(seed):
    random, strides, canvas = torch.Generator().manual_seed(seed), [4, 8, 64], (64, 96)
    maps = [torch.randn(2, 3, -(-64 // s), -(-96 // s), generator=random).requires_grad_() for s in strides]
    boxes, level = random_boxes(random, (2, 6), 90, 80), torch.randint(3, (2, 6), generator=random)  # some overhang
    ours = roi_align(cell_table(maps), canvas, strides, boxes, level, bins=7).flatten(0, 1).permute(0, 3, 1, 2)
    every = [ops.roi_align(x, list(boxes), 7, 1 / s, 2, aligned=True) for x, s in zip(maps, strides, strict=True)]
    theirs = torch.stack(every)[level.flatten(), torch.arange(12)]
    assert_close(ours, theirs, atol=1e-4, rtol=0)
    weights = torch.randn(ours.shape, generator=random)
    assert_close(*(torch.autograd.grad((x * weights).sum(), maps) for x in (ours, theirs)), atol=1e-4, rtol=0)


def test_level_formula():
    stage = RoIStage(1, 8, pyramid([2, 3, 4, 5, 6]))
    squares = torch.tensor([[0.0, 0, side, side] for side in (1, 111, 112, 223, 224, 448, 2000)])
    assert (stage.map_index(squares) + 2).tolist() == [2, 2, 3, 3, 4, 5, 5]
    boxes = random_boxes(torch.Generator().manual_seed(0), (500,), 100, 900)
    assert torch.equal(stage.map_index(boxes), LevelMapper(2, 5)([boxes]))


def test_selection_by_hand():
    boxes = torch.tensor([[0.0, 0, 10, 10], [0, 1, 10, 11], [40, 40, 70, 70], [60, 0, 70, 10], [20, 20, 30, 30]])
    scores = torch.tensor([[[0.9, 0], [0.8, 0.7], [0.6, 0], [0.95, 0], [0.0005, 0]]])
    found = NMS()(
        scores, lambda prior, label: boxes[prior], None, torch.tensor([[50.0, 50]]), TestConfig(max_detections=5)
    )
    # The second box is suppressed in one class only, the third clipped, the fourth off the image, the last too faint.
    assert found.labels.tolist() == [[0, 1, 0, -1, -1]]
    assert found.boxes[0, :3].tolist() == [[0, 0, 10, 10], [0, 1, 10, 11], [40, 40, 50, 50]]
    assert_close(found.scores[0], torch.tensor([0.9, 0.7, 0.6, 0, 0]))


@pytest.mark.parametrize(("total", "count"), [(5, 9), (60, 50), (7919, 10), (1200, 10), (4096, 1)])
def test_topk_equals_a_sort(total, count):
    scores = torch.rand(3, total, generator=torch.Generator().manual_seed(0))
    scores[1] = scores[1].sort().values  # the best lie side by side,
    scores[2] = (scores[2] * 20).round()  # or tie
    top, index = topk(scores, count)
    assert torch.equal(top, scores.sort(descending=True).values[:, :count])
    assert torch.equal(scores.gather(1, index), top) and all(len(row.unique()) == len(row) for row in index)


def greedy_nms(boxes, scores, labels, iou, keep):
    overlap, labels, kept = ops.box_iou(boxes.double(), boxes.double()).tolist(), labels.tolist(), []
    for i in sorted(range(len(labels)), key=scores.neg().tolist().__getitem__):
        if labels[i] >= 0 and not any(labels[j] == labels[i] and overlap[i][j] > iou for j in kept):
            kept.append(i)
    return (kept + [-1] * keep)[:keep]


@given(st.integers(0, 1000), st.sampled_from([1, 8, 30, 200]), st.sampled_from([1, 3, 40]), st.sampled_from([16, 8192]))
def test_batched_nms_equal_a_plain_loop(seed, keep, classes, boxes_a_call):
    random = torch.Generator().manual_seed(seed)
    boxes = random_boxes(random, (4, 120), 30, 20) + torch.tensor([0, 0, 10, 10])
    boxes[1] = boxes[1, torch.arange(120) // 15] + boxes[0] / 50  # eight clusters, of which few boxes survive
    scores = torch.randint(50, (4, 120), generator=random) / 50  # with ties
    labels = torch.randint(-1, classes, (4, 120), generator=random)
    labels[2, 5:], labels[3], boxes[3] = -1, -1, torch.nan
    with patch.dict(nms.BOXES_PER_CALL, cpu=boxes_a_call):
        found = nms.batched_nms(boxes, scores, labels, 0.3, keep)
    assert found.tolist() == [greedy_nms(*image, 0.3, keep) for image in zip(boxes, scores, labels, strict=True)]


def test_a_gpus_batch_takes_one_call_of_nms_that_sees_few_of_its_candidates():
    random = torch.Generator().manual_seed(0)
    boxes, labels = random_boxes(random, (16, 3000), 1000, 100), torch.randint(80, (16, 3000), generator=random)
    with patch.dict(nms.BOXES_PER_CALL, cpu=nms.BOXES_PER_CALL["cuda"]), patch.object(nms, "nms", wraps=ops.nms) as spy:
        found = nms.batched_nms(boxes, torch.rand(16, 3000, generator=random), labels, 0.6, 100)
    assert (found >= 0).all() and spy.call_count == 1 and len(spy.call_args.args[0]) <= 16 * 200


@pytest.mark.parametrize("spread", [0.3, 5])
def test_deformable_convolution_and_its_gradients_equal_torchvisions(spread):
    torch.manual_seed(0)
    inputs = torch.randn(2, 8, 5, 7), spread * torch.randn(2, 4 * 18, 5, 7), torch.randn(6, 8, 3, 3) / 8
    inputs, weights = [x.requires_grad_() for x in inputs], torch.randn(2, 6, 5, 7)
    ours, theirs = deformable_3x3(*inputs), ops.deform_conv2d(*inputs, padding=1)
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(x, inputs, weights) for x in (ours, theirs)))
