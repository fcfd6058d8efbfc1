import math

import numpy as np
import pytest
import torch
from helpers import make_model, make_priors
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList

from detectors.data.clustering import fit_anchors
from detectors.errors import UserError
from detectors.heads import ListedAnchors, Points, ScaleRatioAnchors, SSDAnchors
from detectors.heads.priors import densified
from detectors.ops.boxes import sizes


def test_points_have_exact_strides_on_cocos_canvas():
    priors = make_priors(Points(), levels=[3, 4, 5, 6, 7], canvas=(800, 1344))
    assert priors.counts == (100 * 168, 50 * 84, 25 * 42, 13 * 21, 7 * 11)
    assert priors.centers[0, [0, 1, 168, -1]].tolist() == [[4, 4], [12, 4], [4, 12], [1344, 832]]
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


def test_a_first_scale_gives_ssd300s_scales_for_coco():
    cells = SSDAnchors(0.15, 0.87, first_scale=0.07).shapes(range(6))
    assert [cell[0].width for cell in cells] == pytest.approx([0.07, 0.15, 0.33, 0.51, 0.69, 0.87])
    assert cells[-1][-1].width == pytest.approx(math.sqrt(0.87 * 1.05))


@pytest.mark.parametrize(
    ("overrides", "per_cell", "sides"),
    [
        (["head=faster_rcnn_single", "recipe.image_size=1000"], (9,), [128, 256, 512]),
        (
            ["head=faster_rcnn_single", "recipe.image_size=1000", "head/prior=rpn_single_coco"],
            (12,),
            [64, 128, 256, 512],
        ),
        (["head=faster_rcnn", "recipe.image_size=1333"], (3,) * 5, [32, 64, 128, 256, 512]),
        (["head=retinanet", "recipe.image_size=1333", "head.levels=[3]"], (9,), [32, 40, 51]),
        (["head=atss", "recipe.image_size=320", "neck=single"], (5,), [32, 64, 128, 256, 512]),
    ],
)
def test_presets_have_their_papers_anchors(overrides, per_cell, sides):
    head = make_model(*overrides).head
    grid = getattr(head, "rpn", head).grid
    assert grid.per_cell == per_cell
    assert grid.first_cells[2:4].prod(0).sqrt().round().unique().tolist() == sides


def test_listed_anchors_are_dealt_out_by_area():
    cells = ListedAnchors([[100, 90], [10, 10], [40, 80], [30, 10]], pixel_scale=0.5).shapes([3, 4])
    assert [[shape[:2] for shape in cell] for cell in cells] == [[(5, 5), (15, 5)], [(20, 40), (50, 45)]]


def test_densifying_gives_faceboxes_21_anchors_about_the_centre():
    (cell,) = densified(ScaleRatioAnchors(1, scales=(1, 2, 4), ratios=(1,)).shapes([5]), [4, 2])
    assert [sum(shape.width == side for shape in cell) for side in (32, 64, 128)] == [16, 4, 1]
    assert sorted({shape.x for shape in cell if shape.width == 32}) == [1 / 8, 3 / 8, 5 / 8, 7 / 8]
    assert make_model("head=retinanet", "head.densify=[3]").head.grid.per_cell == (3 * 9 + 6, 9, 9, 9, 9)


def test_kmeans_finds_planted_shapes_whatever_their_scale():
    random, planted = np.random.default_rng(0), np.array([(4, 4), (8, 4), (100, 300), (300, 300)])
    shapes = planted.repeat(200, axis=0) * random.lognormal(0, 0.05, (800, 2))  # Euclid would merge the small two
    assert fit_anchors(shapes, 4) == pytest.approx(planted, rel=0.02)
    assert np.array_equal(fit_anchors(shapes, 7, seed=1), fit_anchors(shapes, 7, seed=1))
    with pytest.raises(UserError, match="4 distinct"):
        fit_anchors(planted.astype(float), 5)


def test_fitted_anchors_go_to_the_level_of_their_size_and_may_skip_one():
    model = make_model("head=retinanet", "head/prior=kmeans", "head.prior.sizes=[[5,5],[20,22],[70,90]]")
    assert ([m.stride for m in model.head.grid.maps], model.head.grid.per_cell) == ([8, 32], (2, 1))
    assert model(torch.zeros(1, 3, 64, 64, dtype=torch.uint8)).logits.shape == (1, 2 * 64 + 4, 3)
