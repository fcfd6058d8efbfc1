import math

import plain
import pytest
import torch
from helpers import boxes_on, make_priors, make_targets
from hypothesis import given
from hypothesis import strategies as st
from torchvision.models.detection._utils import Matcher
from torchvision.ops import box_iou

from detectors.heads import (
    ATSSAssigner,
    BestAnchorAssigner,
    CenterBoxAssigner,
    MaxIoUAssigner,
    Points,
    Predictions,
    RatioAssigner,
    ScaleRatioAnchors,
)
from detectors.heads.assigners.base import BACKGROUND, CHUNK, IGNORED
from detectors.heads.assigners.guided import LocationAssigner, ShapeAssigner
from detectors.heads.assigners.yolo import CellAssigner
from detectors.heads.priors import Priors

ANCHORS = ScaleRatioAnchors(size=2, scales=(1, 2), ratios=(0.25, 1, 4))  # whole sides, so that floats are exact
SQUARES = ScaleRatioAnchors(size=2, ratios=(1,))
scenes = st.lists(st.lists(st.tuples(boxes_on(), st.sampled_from([0, 0, 0, 1])), max_size=7), min_size=2, max_size=2)


def assign(assigner, priors, targets):
    return assigner(priors, targets, Predictions.of_priors(priors))


def agrees_with(loop, assigner, prior, scene):
    """On two images, the second of which leaves padding on its canvas."""
    priors = make_priors(prior, sizes=[(96, 64), (70, 45)])
    ignore = [[slot for slot, (_, flag) in enumerate(image) if flag] for image in scene]
    match = assign(assigner, priors, make_targets([[box for box, _ in image] for image in scene], ignore))
    for row, image in enumerate(scene):
        each = plain.priors_of(priors, row)
        choices = loop(each, {slot: box for slot, (box, flag) in enumerate(image) if not flag})
        assert match.objects[row].tolist() == plain.finish(choices, each, [box for box, flag in image if flag])


def positives(match, priors):
    """{(x, y, stride): slot} in the first image."""
    slots = match.objects[0].tolist()
    return {(p.x, p.y, p.stride): slot for p, slot in zip(plain.priors_of(priors), slots, strict=True) if slot >= 0}


@pytest.mark.parametrize("radius", [1.5, 0.5, None])
@given(scene=scenes)
def test_center_box_equals_a_plain_loop(radius, scene):
    ranges = {8: (0, 24), 16: (24, math.inf)}
    assigner = CenterBoxAssigner(radius, level_range=6, pixel_scale=0.5)
    agrees_with(lambda *given: plain.center_box(*given, radius or math.inf, ranges), assigner, Points(), scene)


@pytest.mark.parametrize("rule", [(0.7, 0.3, "all"), (0.5, 0.5, "one"), (0.5, 0.25, "none")])
@given(scene=scenes)
def test_max_iou_equals_a_plain_loop(rule, scene):
    agrees_with(lambda *given: plain.max_iou(*given, *rule), MaxIoUAssigner(*rule), ANCHORS, scene)


def test_center_box_by_hand():
    priors = make_priors(Points(), levels=[3])
    # The large box's centre is (48, 32), so x = 36 and y = 20 lie exactly 1.5 strides off and are left out.
    match = assign(CenterBoxAssigner(), priors, make_targets([[[8, 0, 88, 64], [48, 32, 58, 42]]]))
    assert positives(match, priors) == {(44, 28, 8): 0, (52, 28, 8): 0, (44, 36, 8): 0, (52, 36, 8): 1}
    assert match.labels[match.positive].tolist() == [0, 0, 0, 1]
    assert match.boxes[match.positive][-1].tolist() == [48, 32, 58, 42]


def test_level_ranges_are_the_papers_and_include_both_ends():
    priors = make_priors(Points(), levels=[3, 4, 5, 6, 7], canvas=(256, 256))
    assert [CenterBoxAssigner().limit(level) for level in range(2, 8)] == [32, 64, 128, 256, 512, 1024]
    assert [CenterBoxAssigner(regress_ranges=[50, 70]).limit(level) for level in range(2, 6)] == [25, 50, 70, 140]
    for point, stride in ((68, 8), (72, 16)):  # each exactly 64 from every side
        match = assign(CenterBoxAssigner(), priors, make_targets([[[point - 64] * 2 + [point + 64] * 2]]))
        assert (point, point, stride) in positives(match, priors)


def test_max_iou_by_hand():
    anchors = [[0, 0, 10, 10], [0, 0, 10, 20], [0, 0, 10, 25], [0, 0, 10, 50], [50, 50, 90, 90], [200, 0, 210, 10]]
    priors = Priors.of_boxes(torch.tensor([anchors]).float(), torch.ones(1, 6, dtype=torch.bool))
    # IoUs with the first box are 1, 0.5, 0.4 and 0.2. The second has only a poor anchor, and the third has none.
    targets = make_targets([[[0, 0, 10, 10], [50, 50, 60, 60], [300, 300, 310, 310]]])
    assert assign(MaxIoUAssigner(0.5, 0.4), priors, targets).objects.tolist() == [[0, 0, IGNORED, -1, 1, -1]]
    assert assign(MaxIoUAssigner(0.5, 0.4, force_above=0.1), priors, targets).objects[0, 4] == BACKGROUND
    # The second anchor's centre lies on the box's edge, not inside it.
    assert assign(MaxIoUAssigner(0.5, 0.4, centre_in_box=True), priors, targets).objects[0, :2].tolist() == [0, IGNORED]


@given(st.lists(boxes_on(), min_size=1, max_size=6))
def test_thresholds_equal_torchvisions_matcher(boxes):
    priors, targets = make_priors(ANCHORS), make_targets([boxes])
    theirs = Matcher(0.5, 0.3)(box_iou(torch.tensor(boxes).float(), priors.boxes[0]))
    assert torch.equal(assign(MaxIoUAssigner(0.5, 0.3, force="none"), priors, targets).objects[0], theirs)


def test_objects_in_later_chunks_compete_with_earlier_ones():
    random = torch.Generator().manual_seed(0)
    corners = torch.randint(0, 40, (2, 3 * CHUNK + 5, 2), generator=random)
    boxes = torch.cat([corners, corners + torch.randint(4, 24, corners.shape, generator=random)], dim=2).tolist()
    scene = [[(box, slot % 40 == 39) for slot, box in enumerate(image)] for image in boxes]
    agrees_with(lambda *given: plain.max_iou(*given, 0.5, 0.4, "all"), MaxIoUAssigner(0.5, 0.4), ANCHORS, scene)


@pytest.mark.parametrize(("prior", "per_level"), [(SQUARES, 9), (ANCHORS, 54)])
@given(scene=scenes)
def test_atss_equals_a_plain_loop(prior, per_level, scene):
    agrees_with(lambda *given: plain.atss(*given, per_level), ATSSAssigner(), prior, scene)


def test_atss_takes_all_of_a_level_smaller_than_its_top_k():
    agrees_with(lambda *given: plain.atss(*given, 30), ATSSAssigner(30), SQUARES, [[([12, 12, 40, 36], 0)]] * 2)


def test_atss_by_hand():
    # The 3 nearest 16 px anchors have IoUs 1, 1/3 and 1/3; no 32 px one has over 1/4. Only 1 beats mean + deviation.
    priors = make_priors(SQUARES)
    match = assign(ATSSAssigner(top_k=3), priors, make_targets([[[12, 12, 28, 28]]]))
    assert positives(match, priors) == {(20, 20, 8): 0}
    assert match.negative.sum() == sum(priors.counts) - 1


@pytest.mark.parametrize("also_above", [None, 0.213])
@given(scene=scenes)
def test_best_anchor_equals_a_plain_loop(also_above, scene):
    assigner = BestAnchorAssigner(also_above, ignore_above=0.5)
    agrees_with(lambda *given: plain.best_anchor(*given, also_above or 1, 0.5), assigner, ANCHORS, scene)


def test_best_anchor_by_hand():
    # A 28 px square centred on (40, 30) has shape-only IoUs of 0.33 and 0.77 with the anchors of 16 and 32 px.
    priors, targets = make_priors(SQUARES), make_targets([[[26, 16, 54, 44]]])
    predicted = priors.boxes.clone()
    predicted[0, 0] = torch.tensor([26, 16, 54, 42])
    match = BestAnchorAssigner()(priors, targets, Predictions(lambda: predicted, None))
    assert positives(match, priors) == {(40, 24, 16): 0}
    assert (match.objects[0] == IGNORED).nonzero().tolist() == [[0]]
    assert positives(assign(BestAnchorAssigner(0.213), priors, targets), priors) == {(44, 28, 8): 0, (40, 24, 16): 0}


@given(scenes)
def test_ratio_equals_a_plain_loop(scene):
    agrees_with(plain.ratio, RatioAssigner(), ANCHORS, scene)


def test_ratio_by_hand():
    # 8 x 10, centred on (18, 23): in the left and lower parts of its cell, and exactly 4 times off the 32 px anchor.
    priors = make_priors(SQUARES)
    match = assign(RatioAssigner(), priors, make_targets([[[14, 18, 22, 28]]]))
    assert positives(match, priors) == {(20, 20, 8): 0, (12, 20, 8): 0, (20, 28, 8): 0}


@given(scenes)
def test_cells_equal_a_plain_loop(scene):
    agrees_with(plain.first_in_cell, CellAssigner(), Points(), scene)


def test_a_cell_keeps_its_first_object():
    priors = make_priors(Points(), levels=[5])
    match = assign(CellAssigner(), priors, make_targets([[[0, 0, 60, 60], [10, 10, 20, 20], [22, 0, 42, 20]]]))
    assert positives(match, priors) == {(16, 16, 32): 0, (48, 16, 32): 2}


@given(scenes)
def test_guided_locations_equal_a_plain_loop(scene):
    agrees_with(plain.guided_location, LocationAssigner(center_ratio=0.25), SQUARES, scene)


def test_guided_locations_by_hand():
    # A 20 px square belongs to P3. Its central 0.2 spans 18 to 22, and its central half 15 to 25.
    priors = make_priors(SQUARES, levels=[3, 4, 5])
    match = assign(LocationAssigner(), priors, make_targets([[[10, 10, 30, 30]]]))
    assert positives(match, priors) == {(20, 20, 8): 0}
    assert [int(level.sum()) for level in (match.objects[0] == IGNORED).split(priors.counts)] == [8, 4, 0]


@given(boxes_on())
def test_guided_shapes_use_the_best_of_nine_trial_anchors(box):
    priors = make_priors(SQUARES)
    ours = ShapeAssigner().iou(torch.tensor(box).float().view(1, 1, 1, 4), priors)
    assert ours.flatten().tolist() == pytest.approx(
        [plain.best_trial_iou(box, p.box) for p in plain.priors_of(priors)], abs=1e-5
    )


def test_guided_shapes_by_hand():
    # The box is the 1:2 trial anchor of the cell at (20, 20), whose base square alone would have an IoU of 0.55.
    priors, half = make_priors(SQUARES, levels=[3]), 8 / math.sqrt(2)
    targets = make_targets([[[20 - half, 20 - 2 * half, 20 + half, 20 + 2 * half]]])
    assert positives(assign(ShapeAssigner(0.99, 0.99, force="none"), priors, targets), priors) == {(20, 20, 8): 0}
