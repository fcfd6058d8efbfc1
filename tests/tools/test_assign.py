"""`anchorlab assign`: its counts against cases worked by hand, against training, and against the papers."""

import json

import numpy as np
import pytest
import torch
from helpers import HEADS, TINY, boxes_on, make_batch, make_model, run
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from detectors.cli.config import compose
from detectors.data import generate_shapes, read_coco_labels
from detectors.data.canvas import Resize
from detectors.data.loader import Batches
from detectors.heads import MaxIoUAssigner
from detectors.tools.assign import assignment_stats
from detectors.tools.assign.assignment import build_head
from detectors.tools.assign.assignment_stats import count_assignments, count_forced_and_unforced
from detectors.tools.assign.coverage import coverage
from detectors.tools.assign.resized_labels import ResizedLabels
from detectors.tools.assign.shortlist import Shortlist, subset
from detectors.tools.assign.snapshot import snapshot


def label_file(folder, images, size=(64, 64)):
    """`images` holds each one's (class, x1, y1, x2, y2); class 0 is a crowd."""
    rows = [(number, *row) for number, rows in enumerate(images, 1) for row in rows]
    content = {
        "images": [
            {"id": n + 1, "file_name": f"{n}, (é).jpg", "width": size[0], "height": size[1]} for n in range(len(images))
        ],
        "categories": [{"id": 1, "name": "cat $x_1$"}, {"id": 2, "name": "[b]dog"}],
        "annotations": [
            {"image_id": n, "category_id": k or 1, "bbox": [x1, y1, x2 - x1, y2 - y1], "iscrowd": int(not k)}
            for n, k, x1, y1, x2, y2 in rows
        ],
    }
    (path := folder / "my labels, (1).json").write_text(json.dumps(content))
    return path


# On P4 a 64 px image has points at 8, 24, 40 and 56. The first box holds 9. It loses one to a smaller box of another
# class, and two to one of its own, whose twin comes second and gets none. The fifth box lies between the points.
BY_HAND = [
    [(1, 0, 0, 48, 48), (2, 36, 36, 44, 44), (1, 4, 4, 28, 12), (1, 4, 4, 28, 12), (2, 10, 50, 20, 60)],
    [(0, 0, 0, 32, 16)],
    [],
]
ONE_LEVEL = ["head=fcos_2019", "head.levels=[4]", "recipe=quick", "recipe.image_size=64"]


def test_counts_match_a_case_worked_by_hand(tmp_path):
    scenes = ResizedLabels.of(read_coco_labels(label_file(tmp_path, BY_HAND)), Resize(64, 64))
    head = build_head(compose(ONE_LEVEL), 2)
    result = coverage(head, scenes, *count_forced_and_unforced(head, scenes, ambiguity=True))
    expected = {"objects": 5, "recall": 3 / 5, "lost_in_contests": 1 / 5, "positives_per_object": 9 / 5}
    expected |= {"ambiguous": 3 / 9, "ambiguous_other_class": 1 / 9, "priors_per_image": 16}
    expected |= {"negatives_per_positive": (48 - 9 - 2) / 9, "ignored_per_positive": 2 / 9}
    assert {key: result[key] for key in expected} == pytest.approx(expected)
    assert {name: each["recall"] for name, each in result["by_class"].items()} == {"cat $x_1$": 2 / 3, "[b]dog": 1 / 2}
    assert {name: each["objects"] for name, each in result["by_size"].items()} == {"8 to 16": 4, "32 to 64": 1}
    assert result["by_aspect_ratio"]["3:2 to 3:1"]["recall"] == 1 / 2

    shot = snapshot(head, scenes, 0, has_anchors=False)
    assert shot.unassigned.tolist() == [False, False, False, True, True]
    assert (shot.levels[0].ambiguous[:, :2] + 8).tolist() == [[8, 8], [24, 8], [40, 40]]
    assert shot.centerness[160, 160] == pytest.approx(1, abs=0.07)  # the middle of the smaller box, at 4 cells a pixel


@pytest.mark.parametrize("choice", [*(f"head={head}" for head in HEADS), "neck=trident"])
def test_a_trained_models_positives_are_those_of_its_loss(choice):
    model, dataset, resize = make_model(choice, classes=4), generate_shapes("val", limit=3), Resize(96, 96)
    batches = Batches(dataset, resize, 3)
    batch = batches.batch(batches.in_order()[0])
    with torch.no_grad():
        logged = model.head.losses(model(batch.images), batch)["assignment/positives_per_object"]
    assert count_assignments(model, ResizedLabels.of(dataset, resize))[0].positives.sum() == logged.sum > 0
    if "guided" not in choice:
        assert (
            count_assignments(build_head(compose([choice]), 4), ResizedLabels.of(dataset, resize))[0].positives.sum()
            == logged.sum
        )


SHORTLISTED = [("head=retinanet",), ("head=ssd", "head.densify=[3,2]"), ("head=faster_rcnn",)]
SHORTLISTED_HEADS = [build_head(compose(overrides), 3) for overrides in SHORTLISTED]


@given(st.lists(boxes_on(70, 50), min_size=1, max_size=4), st.sampled_from(SHORTLISTED_HEADS), st.booleans())
def test_every_anchor_off_the_shortlist_is_background(boxes, head, crowd):
    batch = make_batch([boxes], sizes=[(70, 50)], ignore=[[0] * crowd], slots=len(boxes))
    priors = head.priors(None, batch)
    listed = Shortlist(priors)(batch.targets, head.first_stage.assigner.background_iou)
    whole = head.assign(None, batch)
    assert set((priors.valid & ~whole.negative)[0].nonzero()[:, 0].tolist()) <= set(listed.tolist())
    assert torch.equal(head.assign(None, batch, subset(priors, listed)).objects, whole.objects[:, listed])


@pytest.mark.parametrize("neck", ["fpn", "trident"])
def test_shortlists_and_grouping_change_no_count(real_data, monkeypatch, neck):
    dataset = read_coco_labels(real_data / "coco-sample/annotations/instances_val2017.json")
    scenes, head = (
        ResizedLabels.of(dataset, Resize(256, 160)),
        build_head(compose(["head=retinanet", f"neck={neck}"]), len(dataset.classes)),
    )
    assert dataset.crowd.any()
    counts = []
    for least in (0, 10**9):
        monkeypatch.setattr(assignment_stats, "SHORTLIST_FROM", least)
        monkeypatch.setattr(assignment_stats, "PAIRS_AT_ONCE", 2**21)
        counts.append([vars(each) for each in count_forced_and_unforced(head, scenes, ambiguity=True)])
    np.testing.assert_equal(*counts)


def test_crowded_images_are_sampled_by_their_boxes(call):
    arguments = "data.limit=20", "data.objects=[2,2]", "data.size=[0.1,0.1]", "auto_limits.boxes=10", "--json"
    done = call("assign", *arguments)
    assert json.loads(done.out)["objects"] == 10 and "5 of 20 images; images=null counts all" in done.err


def test_a_users_own_assigner_is_counted_as_it_trains():
    class Same(MaxIoUAssigner):
        pass

    class Never(MaxIoUAssigner):
        def __call__(self, *inputs):
            match = super().__call__(*inputs)
            return match._replace(objects=match.objects.clamp(max=-1))

    scenes = ResizedLabels.of(generate_shapes("val", limit=8, size=(0.04, 0.3)), Resize(128, 128))
    head, has_positive = build_head(compose(["head=retinanet"]), 4), []
    for head.assigner in (MaxIoUAssigner(), Same(), Never()):
        has_positive.append([int(stats.has_positive.sum()) for stats in count_forced_and_unforced(head, scenes)])
    assert has_positive[0][0] > has_positive[0][1] > 0 and has_positive[1:] == [has_positive[0], [0, 0]]


def test_the_command_puts_heads_side_by_side_from_labels_alone(call, tmp_path):
    arguments = f"annotations={label_file(tmp_path, BY_HAND)}", "head=fcos_2019,retinanet,yolov1", "image=0, (é).jpg"
    result = json.loads(call("assign", *arguments, *ONE_LEVEL[1:], "--json").out)
    assert [each["head"] for each in result["heads"]] == ["fcos_2019", "retinanet", "yolov1"]
    assert (result["recall"], result["ambiguous"]) == (3 / 5, 1 / 3)
    assert [each["priors_per_image"] for each in result["heads"]] == [16, 144, 49]
    pictures = sorted(tmp_path.glob("runs/assign/*/*.png"))
    assert [path.name for path in pictures] == ["coverage.png", "fcos_2019-1.png", "retinanet-1.png", "yolov1-1.png"]
    assert all(np.asarray(Image.open(path)).std() > 0 for path in pictures)


def test_a_checkpoint_brings_its_model_and_data(call, tmp_path):
    call("train", "head=guided_retinanet", *TINY, f"output_dir={tmp_path}/run")
    done = call("assign", f"checkpoint={tmp_path}/run", "data.limit=3", f"output_dir={tmp_path}/out")
    assert "guided_retinanet: 3 images" in done.err and "64/64 px" in done.err and "Note" not in done.err
    assert "best possible recall" in done.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["head=fcos,sdd"], "head=sdd is unknown"),
        (["checkpoint=x", "head=ssd"], "head is fixed by the checkpoint"),
        (["annotations=a.json", "data.limit=3"], "data.limit does not apply to annotations"),
        (["data.limit=2", "image=cat.jpg"], "image=cat.jpg is not in this split"),
        (["data.objects=[0,0]", "data.limit=2"], "have no object"),
        (["head=[fcos,ssd]"], "head=fcos,ssd"),
        (["annotations=a.json", "split=val"], "split does not apply"),
    ],
)
def test_mistakes_are_named(call, arguments, message):
    with pytest.raises(SystemExit, match=message):
        call("assign", *arguments)


def coco_figures(real_data, tmp_path, *overrides):
    labels = real_data / "labels-only/coco_val2017_boxes.json"
    return json.loads(run("assign", f"annotations={labels}", "recipe=1x", *overrides, "--json", cwd=tmp_path).stdout)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("levels", "published", "within"), [("[4]", (95.55, 23.16, 17.84), 2), ("[3,4,5,6,7]", (99.0, 7.4, 3.8), 0.3)]
)
def test_fcos_on_coco_is_as_in_its_paper(real_data, tmp_path, levels, published, within):
    """The pyramid's figures are an independent count on this very file; the paper's are 98.40, 7.14 and 3.75."""
    result = coco_figures(real_data, tmp_path, "head=fcos_2019", f"head.levels={levels}")
    ours = [100 * result[key] for key in ("recall", "ambiguous", "ambiguous_other_class")]
    assert ours == pytest.approx(published, abs=within)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "published"), [("force=none", 86.82), ("force_above=0.4", 90.92), ("force=all", 99.23)]
)
def test_retinanets_recall_on_coco_is_as_in_the_fcos_paper(real_data, tmp_path, rule, published):
    result = coco_figures(real_data, tmp_path, "head=retinanet", f"head.assigner.{rule}")
    assert 100 * result["recall"] == pytest.approx(published, abs=2.5)
