"""`anchorlab anchors`: the fit, and whether its advice does what it says."""

import json
import shlex

import numpy as np
import pytest
import yaml
from helpers import TINY

from detectors.cli.config import compose
from detectors.data import generate_shapes, read_coco
from detectors.data.canvas import Resize
from detectors.data.clustering import object_shapes
from detectors.errors import UserError
from detectors.evaluation import Detections
from detectors.tools.anchors.advice import Advisor
from detectors.tools.anchors.anchor_fit import anchor_fit
from detectors.tools.anchors.changes import Change
from detectors.tools.anchors.error_analysis import analyse_errors
from detectors.tools.assign.assignment import build_head
from detectors.tools.assign.assignment_stats import count_forced_and_unforced
from detectors.tools.assign.resized_labels import ResizedLabels

TINY_OBJECTS, LONG_OBJECTS = {"size": (0.06, 0.2), "max_aspect": 1.5}, {"size": (0.15, 0.3), "max_aspect": 10}
FITTED = compose(["head/prior=kmeans"])["head"]["prior"] | {"k": 2, "sizes": [[10.0, 10.0], [20.0, 20.0]]}


def scenes_of(images=40, **controls):
    return ResizedLabels.of(generate_shapes("train", limit=images, **controls), Resize(128, 128))


def test_the_fit_and_mean_iou_match_a_case_worked_by_hand():
    shapes = np.array([[10.0, 10], [10, 10], [10, 40], [10, 40]])
    result = anchor_fit(shapes, 2, 0, {"mine": np.array([[10.0, 10], [20, 40]])})
    assert (result["anchors"], result["mean_iou"]) == ([[10, 10], [10, 40]], 1)
    assert result["by_k"] == [{"k": 1, "mean_iou": pytest.approx(0.5)}, {"k": 2, "mean_iou": 1}]  # one is 10x20
    assert result["hand_set"]["mine"]["mean_iou"] == (1 + 0.5) / 2
    with pytest.raises(UserError, match="k=0 must be"):
        anchor_fit(shapes, 0, 0, {})


def test_nine_fitted_anchors_beat_the_nine_of_faster_rcnn_on_voc(real_data):
    shapes = object_shapes(read_coco("train", real_data / "voc2007-small", limit=300), Resize(1000, 600))
    nine = np.array([[side / ratio**0.5, side * ratio**0.5] for side in (128, 256, 512) for ratio in (0.5, 1, 2)])
    result = anchor_fit(shapes, 9, 0, {"paper": nine})
    assert result["mean_iou"] > result["hand_set"]["paper"]["mean_iou"] + 0.02


@pytest.mark.parametrize(
    ("head", "controls", "kind", "evidence"),
    [
        ("retinanet", TINY_OBJECTS, "scale", "objects under 16 px"),
        ("retinanet", LONG_OBJECTS, "ratio", "objects longer than"),
        ("ssd head/prior=ssd", TINY_OBJECTS, "scale", "objects under"),
    ],
)
def test_following_the_advice_changes_recall_by_what_it_said(head, controls, kind, evidence):
    scenes, overrides = scenes_of(**controls), f"head={head} head.assigner.force=none".split()
    advice = Advisor(compose(overrides), scenes).advice(FITTED)
    main = next(entry for entry in advice if entry["kind"] == kind)
    assert evidence in main["text"] and main["recall"]["after"] > main["recall"]["before"] + 0.1
    for entry in (entry for entry in advice if "overrides" in entry):
        stats, _ = count_forced_and_unforced(build_head(compose([*overrides, *entry["overrides"]]), 4), scenes)
        assert stats.has_positive[scenes.objects].mean() == entry["recall"]["after"]


def test_anchors_that_fit_get_no_advice_but_to_leave_out_the_idle():
    advice = Advisor(compose(["head=retinanet"]), scenes_of(size=(0.2, 0.25), max_aspect=1.5)).advice(FITTED)
    (idle,) = (entry for entry in advice if entry["worthwhile"])
    assert idle["overrides"] == ["head.levels=[3,4]"] and idle["recall"] == {"before": 1, "after": 1}


def test_yolos_rule_is_advised_by_how_well_its_anchors_fit():
    config = compose(["head=yolov3", "head.prior.sizes=[[300,20],[400,20],[500,20]]"])
    first = Advisor(config, scenes_of(**TINY_OBJECTS)).advice(FITTED)[0]
    assert (first["kind"], first["worthwhile"]) == ("fitted", True) and "mean IoU is 0.0" in first["text"]


def findings(scenes, found, extra_boxes=(), head="retinanet", changes=()):
    """Of a run that finds the objects in `found` exactly, and scores `extra_boxes` (one an object) as highly."""
    dataset = scenes.dataset
    rows = np.concatenate([np.flatnonzero(found), np.arange(len(extra_boxes))])
    boxes = np.vstack([dataset.boxes[found], np.reshape(extra_boxes, (-1, 4))])
    detections = Detections(dataset.image_of_objects()[rows], boxes, np.ones(len(rows)), dataset.labels[rows])
    return analyse_errors(compose([f"head={head}"]), scenes, detections, 100, changes)


def test_a_missed_size_is_blamed_on_anchors_only_if_it_lacks_them():
    scenes = scenes_of(size=(0.05, 0.45), max_aspect=1.2)
    sides, finer = np.sqrt(scenes.shapes.prod(1)), Change("scale", "adding P2", {"levels": [2, 3, 4, 5]})
    small = findings(scenes, sides >= 8, changes=[finer])[0]
    assert (small["slice"], small["missed"], small["worthwhile"]) == ("under 8", 1, True)
    assert "adding P2 brings theirs to" in small["text"]
    large = findings(scenes, sides < 32)[0]
    assert (large["slice"], large["worthwhile"]) == ("32 to 64", False)


def test_a_run_that_finds_next_to_nothing_is_not_read():
    scenes = scenes_of()
    (only,) = findings(scenes, np.arange(len(scenes.boxes)) < 3, scenes.dataset.boxes[:3])
    assert "Train it longer" in only["text"]


def test_false_positives_point_to_the_anchors_or_to_the_negatives():
    scenes = scenes_of()
    every, boxes = np.ones(len(scenes.boxes), bool), scenes.dataset.boxes
    assert [each["worthwhile"] for each in findings(scenes, every)] == [False, False]
    assert findings(scenes, every, boxes)[1]["kind"] == "too_many_anchors"
    on_background = findings(scenes, every, boxes * [1, 1, 0, 0] + [0, 0, 1, 1], "faster_rcnn")[1]
    assert on_background["kind"] == "negatives" and "drawn at random" in on_background["text"]


def test_the_config_file_trains_as_it_is_and_the_run_is_read(call, tmp_path):
    arguments = ["neck=unfused", "head.assigner.positive=0.6", *(each for each in TINY if each != "device=cpu")]
    result = json.loads(call("anchors", "k=3", *arguments, f"output_dir={tmp_path}/a=b c", "--json").out)
    _, command, *rest = shlex.split(result["command"])
    call(command, *rest, f"output_dir={tmp_path}/run")
    assert yaml.safe_load((tmp_path / "run/config.yaml").read_text())["head"]["prior"]["sizes"] == result["anchors"]
    again = json.loads(call("anchors", "k=3", f"checkpoint={tmp_path}/run", f"--config-dir={tmp_path}", "--json").out)
    assert again["hand_set"]["retinanet, all levels"]["mean_iou"] == result["mean_iou"]
    assert again["from_the_run"][0]["kind"] == "misses"
    assert set(arguments) <= set(shlex.split(again["command"]))
    _, command, *rest = shlex.split(again["command"])
    assert str(result["anchors"][0][0]) in call(command, *rest, "--cfg", "job").out
