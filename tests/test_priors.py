import math

import pytest
import torch
from helpers import make_priors
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList

from detectors.boxes import sizes
from detectors.heads import Points, ScaleRatioAnchors, SSDAnchors


def test_points_have_exact_strides_on_cocos_canvas():
    priors = make_priors(Points(), levels=[3, 4, 5, 6, 7], canvas=(800, 1344))
    assert priors.counts == (100 * 168, 50 * 84, 25 * 42, 13 * 21, 7 * 11)
    assert priors.centres[0, [0, 1, 168, -1]].tolist() == [[4, 4], [12, 4], [4, 12], [1344, 832]]
    assert not priors.valid[0, -1]


def test_anchors_equal_torchvisions_but_for_its_origin_and_rounding():
    priors = make_priors(ScaleRatioAnchors(size=8), levels=[2, 3], canvas=(128, 256))
    maps = [torch.zeros(1, 1, 128 // stride, 256 // stride) for stride in (4, 8)]
    theirs = AnchorGenerator(((32,), (64,)), ((0.5, 1, 2),) * 2)(
        ImageList(torch.zeros(1, 3, 128, 256), [(128, 256)]), maps
    )
    assert (priors.boxes[0] - priors.strides[:, None] / 2 - theirs[0]).abs().max() <= 0.5


def test_ssd_scales_follow_the_formula():
    cells = SSDAnchors().shapes(range(6))
    assert [len(cell) for cell in cells] == [4, 6, 6, 6, 4, 4]
    assert [cell[0].width for cell in cells] == pytest.approx([0.2, 0.34, 0.48, 0.62, 0.76, 0.9])
    assert cells[0][1][:2] == pytest.approx((0.2 / math.sqrt(2), 0.2 * math.sqrt(2)))
    assert cells[-1][-1].width == pytest.approx(math.sqrt(0.9 * 1.04))


def test_ssd_scales_refer_to_the_image_and_not_the_canvas():
    priors = make_priors(SSDAnchors(), canvas=(128, 128), sizes=[(100, 100), (100, 25)])
    assert sizes(priors.boxes[:, 0]).flatten().tolist() == pytest.approx([20, 20, 10, 10])
