"""What a part from outside the package may rely on, and the range of every setting."""

import math
from dataclasses import replace
from functools import partial

import pytest
import torch
from helpers import HEADS, make_batch, make_model, make_priors
from torch.testing import assert_close

from detectors.cli.config import compose
from detectors.data import generate_shapes
from detectors.data.canvas import Resize
from detectors.errors import UserError
from detectors.heads import NMS, Assigner, Assignment, Head, Points, Priors, RoIStage, SigmoidLoss, TopK
from detectors.heads.postprocess import TestConfig
from detectors.heads.predictors import DenseOutputs
from detectors.necks.base import pyramid
from detectors.tools.assign.assignment import build_head, reliance_on_predictions
from detectors.tools.assign.assignment_stats import count_forced_and_unforced
from detectors.tools.assign.coverage import coverage
from detectors.tools.assign.report import assignment_tables
from detectors.tools.assign.resized_labels import ResizedLabels
from detectors.training.step import quotients

BATCH = make_batch([[[8, 8, 56, 24]]], canvas=(32, 96))


class FirstTwo(Assigner):
    """The first two priors learn the first object, softly."""

    def __call__(self, priors, targets, predictions):
        index = torch.arange(priors.valid.shape[1]).expand_as(priors.valid)
        assignment = Assignment.of(torch.where(index < 2, 0, -1), priors, targets)
        return assignment._replace(soft_targets=0.25 * (index + 1), weights=index + 2.0)


def test_soft_targets_and_weights_reach_the_losses():
    overrides = "head.levels=[5]", "head/class_loss=bce", "head/quality=none", "head/box_loss=l1"
    head = make_model("head=fcos", *overrides, "head.normalise_by=weights", classes=1).head
    head.assigner = FirstTwo()
    codes = head.coder.encode(BATCH.targets.boxes[:, :1], head.priors(None, BATCH).boxes, torch.tensor(32.0))
    codes[0, :, 0] += torch.tensor([1, 10, 100])
    terms = head.losses(DenseOutputs(torch.full((1, 3, 1), math.log(3)), codes, torch.zeros(1, 3, 0)), BATCH)
    bce = -(0.25 + 0.5) * math.log(0.75) - (0.75 + 0.5 + 1) * math.log(0.25)
    assert [x.item() for x in terms["loss/class"]] == pytest.approx([bce, 2 + 3])
    assert [x.item() for x in terms["loss/box"]] == pytest.approx([2 * 1 + 3 * 10, 2 + 3])


def test_soft_targets_may_cover_every_class():
    heatmap = torch.tensor([[[0.5, 0.25]]])
    background = torch.tensor([[-1]])
    loss = SigmoidLoss()(torch.full((1, 1, 2), math.log(3)), Assignment(background, background, None, heatmap))
    assert loss.item() == pytest.approx(-0.75 * math.log(0.75) - 1.25 * math.log(0.25))


@pytest.mark.parametrize("name", ["fcos", "ssd", "yolov2"])
def test_a_loss_on_hard_labels_refuses_soft_targets(name):
    model = make_model(f"head={name}")
    model.head.assigner = FirstTwo()
    with pytest.raises(UserError, match="soft targets"):
        model.head.losses(model(BATCH.images), BATCH)


def test_predictions_are_detached_and_computed_only_when_read():
    model = make_model("head=fcos")
    outputs = model(BATCH.images)
    priors = model.head.priors(outputs, BATCH)
    predictions = model.head.predictions(outputs, priors)
    model.head.assigner(priors, BATCH.targets, predictions)
    assert not predictions.computed
    assert not predictions.boxes.requires_grad and not predictions.scores.requires_grad
    assert_close(
        predictions.scores, (outputs.logits.sigmoid() * outputs.quality.sigmoid()).sqrt() * priors.valid[..., None]
    )
    assert torch.equal(predictions.scores_of(torch.tensor([[2, 0]]))[0], predictions.scores[0].T[[2, 0]])


@pytest.mark.parametrize(
    ("name", "note"), [("fcos", None), ("yolov3", "predicted boxes."), ("guided_retinanet", "base")]
)
def test_the_diagnostics_know_what_an_assigner_reads(name, note):
    found = reliance_on_predictions(build_head(compose([f"head={name}"]), 3), BATCH)
    assert found is None if note is None else note in found


def test_the_diagnostics_take_an_assigner_without_candidates_and_refuse_a_head_without_priors():
    scenes = ResizedLabels.of(generate_shapes("val", limit=3, objects=(1, 1)), Resize(64, 64))
    head = build_head(compose(["head=fcos"]), 4)
    head.assigner = FirstTwo()
    result = coverage(head, scenes, *count_forced_and_unforced(head, scenes, ambiguity=True))
    assert (result["positives_per_object"], result["ambiguous"]) == (2, None)
    assert ["ambiguous positives", "-"] in assignment_tables({"mine": result})[-1].rows
    with pytest.raises(UserError, match="has no priors"):
        count_forced_and_unforced(Head(), scenes)


def test_class_agnostic_nms_and_no_nms_by_hand():
    boxes = torch.tensor([[0.0, 0, 10, 10], [0, 1, 10, 11], [20, 20, 30, 30], [60, 0, 70, 10]])
    scores = torch.tensor([[[0.9, 0], [0.8, 0.7], [0, 0.6], [0.95, 0]]])  # the last box is off the image

    def detect(postprocess, **settings):
        found = postprocess(scores, lambda i, _: boxes[i], None, torch.tensor([[50.0, 50]]), TestConfig(**settings))
        return found.scores[found.labels >= 0].tolist()

    assert detect(NMS()) == pytest.approx([0.9, 0.7, 0.6])
    assert detect(NMS(), class_agnostic_nms=True) == pytest.approx([0.9, 0.6])
    assert detect(TopK()) == pytest.approx([0.9, 0.8, 0.7, 0.6])
    assert detect(TopK(), max_detections=2) == pytest.approx([0.9, 0.8])


@pytest.mark.parametrize("name", ["fcos", "faster_rcnn"])
@torch.no_grad()
def test_post_processing_is_a_part(name):
    counts = []
    for choice in ("nms", "top_k"):
        model = make_model(f"head={name}", f"+head/postprocess={choice}").eval()
        found = model.head.detect(
            model(BATCH.images), BATCH, TestConfig(score_floor=0, nms_iou=0.1, max_detections=500)
        )
        counts.append((found.labels >= 0).sum())
    assert counts[0] < counts[1]


def test_proposals_suppress_each_other_only_within_a_level():
    """P4 has 12 anchors, and P5 has 3. Every one of them predicts the same box."""
    head = make_model("head=faster_rcnn", "head.levels=[4,5]").head
    batch = make_batch([[]], canvas=(32, 32))
    priors = head.priors(None, batch)
    codes = head.rpn.coder.encode(torch.tensor([4.0, 4, 20, 28]), priors.boxes, priors.strides)
    proposals = head.propose(DenseOutputs(torch.zeros(1, 15, 1), codes, torch.zeros(1, 15, 0)), batch)
    assert_close(proposals.boxes[proposals.valid], torch.tensor([[4.0, 4, 20, 28]] * 2))


def test_priors_give_their_maps_shapes():
    priors = make_priors(Points(), levels=[3, 6], canvas=(64, 96))
    assert (priors.map_shapes, priors.levels) == (((8, 12, 1), (1, 2, 1)), (3, 6))


def test_a_cascade_by_hand():
    """Stage 1 moves every box 4 px right, and stage 2 doubles its height. The proposal is 4 px left of the object."""
    second = partial(RoIStage, iou=0.95, hidden=4, class_agnostic=True, weight=0.5)
    first = RoIStage(1, 8, pyramid([5]), hidden=4, next_stage=second).requires_grad_(False)
    for parameter in first.parameters():
        parameter.zero_()
    first.box_output.bias[0] = 10 * 4 / 40
    first.next_stage.box_output.bias[3] = 5 * math.log(2)
    first.next_stage.class_output.bias[1] = 2 * math.log(3)
    table = torch.zeros(1, 6, 8)
    batch = make_batch([[[10, 20, 50, 40]]])
    proposals = Priors.of_boxes(torch.tensor([[[6.0, 20, 46, 40]]]), torch.tensor([[True]]))

    terms = first.losses(table, proposals, batch)
    # Stage 2 has the refined proposal and the object, but not the object as stage 1 moved it.
    assert terms["loss/stage2_class"].normalizer == 2
    assert quotients(terms)["loss/stage2_class"].item() == pytest.approx(-0.5 * math.log(0.9))
    assert quotients(terms)["loss/stage2_box"].item() == pytest.approx(0.5 * 5 * math.log(2), rel=1e-5)
    found = first.detect(table, proposals, batch, NMS(), TestConfig(max_detections=1))
    assert_close(found.boxes, torch.tensor([[[10.0, 10, 50, 50]]]))
    assert found.scores.item() == pytest.approx(0.75)


def numeric_settings(config, key="head"):
    """Each number of a head's config, or list of them, as (dotted key, the dictionary that holds it, its name)."""
    for name, value in config.items():
        if isinstance(value, dict):
            yield from numeric_settings(value, f"{key}.{name}")
        elif name != "levels" and type(value) in (int, float, list, type(None)) and name != "quality":
            yield f"{key}.{name}", config, name


def filled(like, value):
    return [filled(x, value) for x in like or [1]] if isinstance(like, list) else value


@pytest.mark.parametrize("choice", [*(f"head={name}" for name in HEADS), "head=retinanet head/prior=kmeans"])
def test_every_number_of_a_head_has_a_range(choice):
    config = compose(choice.split())
    if "kmeans" in choice:
        config["head"]["prior"]["sizes"] = [[10, 20]]
    for key, holder, name in numeric_settings(config["head"]):
        usual = holder[name]
        for absurd in (-1, 10**20, math.nan):
            holder[name] = filled(usual, absurd)
            with pytest.raises(UserError, match=key.replace("head.rpn.", "head.")):
                build_head(config, 1)
        holder[name] = usual


@pytest.mark.parametrize("name", ["score_floor", "candidates", "nms_iou", "max_detections"])
@pytest.mark.parametrize("absurd", [-1, 10**20, math.nan])
def test_every_test_setting_has_a_range(name, absurd):
    with pytest.raises(UserError, match=f"test.{name}="):
        replace(TestConfig(), **{name: absurd})
