"""RoIAlign, the level formula and NMS."""

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torchvision import ops
from torchvision.ops.poolers import LevelMapper

from detectors.heads import RoIStage
from detectors.heads.postprocess import Selection, select
from detectors.heads.roi_align import cell_table, roi_align
from detectors.necks.base import pyramid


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
    found = select(scores, lambda prior, label: boxes[prior], torch.tensor([[50.0, 50]]), Selection(max_detections=5))
    # The second box is suppressed in one class only, the third clipped, the fourth off the image, the last too faint.
    assert found.labels.tolist() == [[0, 1, 0, -1, -1]]
    assert found.boxes[0, :3].tolist() == [[0, 0, 10, 10], [0, 1, 10, 11], [40, 40, 50, 50]]
    assert_close(found.scores[0], torch.tensor([0.9, 0.7, 0.6, 0, 0]))
