import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_files import annotation, coco_labels, write_json
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from benchmarks.scoring import plausible_detections
from detectors.data import read_coco_labels
from detectors.errors import UserError
from detectors.evaluation import Detections, read_results, score, write_results

KEYS = ["AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl"]
LEFT, RIGHT = (0, 0, 50, 50), (100, 0, 50, 50)


@pytest.fixture(params=["ultrafast", "pycocotools"])
def scored(request, tmp_path):
    """Scores labels and results, given as the content of their files, with each evaluator."""

    def run(labels, results, **settings):
        dataset = read_coco_labels(write_json(tmp_path / "labels.json", labels))
        detections = read_results(write_json(tmp_path / "results.json", results), dataset)
        return score(dataset, detections, evaluator=request.param, **settings)

    return run


def found(annotations):
    return [{**each, "score": 0.5} for each in annotations]


def assert_equal_to_pycocotools(labels_file, results_file):
    truth = COCO(str(labels_file))
    reference = COCOeval(truth, truth.loadRes(str(results_file)), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    expected = {key: None if value == -1 else value for key, value in zip(KEYS, reference.stats, strict=True)}
    dataset = read_coco_labels(labels_file)
    for evaluator in ("ultrafast", "pycocotools"):
        figures = score(dataset, read_results(results_file, dataset), evaluator=evaluator)
        assert figures == pytest.approx(expected, abs=1e-9)


def test_equals_pycocotools_on_the_coco_api_example(real_data):
    folder = real_data / "labels-only"
    assert_equal_to_pycocotools(
        folder / "instances_val2014_100.json", folder / "instances_val2014_fakebbox100_results.json"
    )


@given(seed=st.integers(0, 2**32), image_ids=st.lists(st.integers(0, 200), min_size=1, max_size=4, unique=True))
def test_equals_pycocotools_with_crowds_ties_and_unsorted_ids(tmp_path_factory, seed, image_ids):
    random = np.random.default_rng(seed)
    annotations, results = [], []
    for number in range(1, random.integers(2, 40)):
        box = np.concatenate([random.integers(0, 60, 2), random.choice([16, 32, 40, 96, 120], 2)])
        place = {"image_id": int(random.choice(image_ids)), "category_id": int(random.choice([0, 7]))}
        area = float(box[2] * box[3] * random.choice([0.6, 1]))
        annotations.append(annotation(box.tolist(), id=number, area=area, iscrowd=int(random.random() < 0.2), **place))
        for _ in range(random.integers(not results, 5)):
            near = box + random.integers(-8, 9, 4) * random.choice([0, 0.5, 1])
            results.append(annotation(near.tolist(), score=random.choice([0.2, 0.5, 0.9]), **place))
    labels = {"info": {}, **coco_labels(annotations, image_ids, ((7, "cat"), (0, "dog"), (3, "unused")))}
    folder = tmp_path_factory.mktemp("case")
    assert_equal_to_pycocotools(write_json(folder / "labels.json", labels), write_json(folder / "found.json", results))


def test_equals_pycocotools_on_more_images_and_classes_than_are_matched_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr("detectors.evaluation.coco_backend._PAIRS_AT_ONCE", 5000)
    random, images = np.random.default_rng(0), range(12)
    annotations = [
        annotation(random.uniform(10, 130, 4).tolist(), image, int(label), ignore=int(random.random() < 0.1))
        for image in images
        for label in random.choice([1, 2], 3 * image, p=[0.95, 0.05])
    ]
    labels = coco_labels(annotations, images, ((1, "cat"), (2, "dog")))
    dataset = read_coco_labels(write_json(tmp_path / "labels.json", labels))
    detections = plausible_detections(dataset, per_image=150)
    for limit in (7, 100, 120):
        expected = score(dataset, detections, limit, "pycocotools")
        assert score(dataset, detections, limit) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("ids", [(0, 1), (1, 1), ("a", "b"), (None, None)])
def test_annotation_ids_do_not_matter(scored, ids):
    annotations = [annotation(LEFT, id=ids[0]), annotation(RIGHT, id=ids[1])]
    figures = scored(coco_labels(annotations), found(annotations))
    assert (figures["AP"], figures["APm"], figures["AR1"]) == pytest.approx((1, 1, 0.5))
    assert (figures["APs"], figures["APl"]) == (None, None)


@pytest.mark.parametrize("flag", ["ignore", "difficult", "iscrowd"])
def test_an_ignored_object_is_neither_missed_nor_a_false_alarm(scored, flag):
    labels = coco_labels([annotation(LEFT), annotation(RIGHT, **{flag: 1})])
    hit = annotation(LEFT, score=0.5)
    assert scored(labels, [hit])["AP"] == pytest.approx(1)
    assert scored(labels, [hit, annotation(RIGHT, score=0.9)])["AP"] == pytest.approx(1)


@pytest.mark.parametrize(("flag", "expected"), [("iscrowd", 1), ("ignore", 0.5)])
def test_only_a_crowd_excuses_a_small_box_inside_it(scored, flag, expected):
    labels = coco_labels([annotation(LEFT), annotation(RIGHT, **{flag: 1})])
    results = [annotation(LEFT, score=0.5), annotation((110, 10, 10, 10), score=0.9)]
    assert scored(labels, results)["AP"] == pytest.approx(expected)


def test_a_box_with_a_negative_side_is_a_false_alarm(scored):
    results = [annotation(LEFT, score=0.5), annotation((110, 10, -10, 10), score=0.9)]
    assert scored(coco_labels([annotation(LEFT)]), results)["AP"] == pytest.approx(0.5)


def test_no_box_is_too_large_to_count(scored):
    vast = annotation((0, 0, 1e6, 1e6), score=0.9)
    assert scored(coco_labels([annotation()]), [vast, *found([annotation()])])["AP"] == pytest.approx(0.5)
    assert scored(coco_labels([annotation(area=1e11)]), [])["APl"] == 0


def test_an_empty_object_is_found_by_its_own_box_only(scored):
    annotations = [annotation(LEFT), annotation((504, 337, 0, 0))]
    assert scored(coco_labels(annotations), found(annotations))["AP"] == pytest.approx(1)
    assert scored(coco_labels(annotations), found([annotation(LEFT), annotation((504, 337, 1, 1))]))["AR100"] == 0.5


def test_no_detections_score_zero_and_print_nothing(scored, capfd):
    figures = scored(coco_labels([annotation(LEFT)]), [])
    assert figures == dict(zip(KEYS, [0, 0, 0, None, 0, None, 0, 0, 0, None, 0, None], strict=True))
    assert capfd.readouterr().out == ""


def test_no_objects_leave_every_figure_undefined(scored):
    assert scored(coco_labels([]), found([annotation()])) == dict.fromkeys(KEYS)
    assert scored(coco_labels([], categories=()), []) == dict.fromkeys(KEYS)


@pytest.mark.parametrize(("limit", "recall", "ap"), [(300, 1, 1), (100, 0.8, 81 / 101), (4, 0.032, 4 / 101)])
def test_max_detections_moves_ap_but_not_ar100(scored, limit, recall, ap):
    annotations = [annotation((20 * index, 0, 10, 10)) for index in range(125)]
    figures = scored(coco_labels(annotations), found(annotations), max_detections=limit)
    assert (figures["AP"], figures["ARs"]) == pytest.approx((ap, recall))
    assert (figures["AR1"], figures["AR10"], figures["AR100"]) == pytest.approx((0.008, 0.08, 0.8))


@pytest.mark.parametrize(
    ("result", "named"),
    [
        (annotation((float("nan"),) * 4, score=1), "NaN"),
        (annotation(score=float("inf")), "Infinity"),
        (annotation(score="nan"), "score nan"),
        (annotation(image_id="zebra", score=1), "image_id zebra"),
        (annotation(category_id=0, score=1), "category_id 0"),
        (annotation(), "field `score`"),
    ],
)
def test_bad_results_are_refused_by_file_and_value(scored, result, named):
    with pytest.raises(UserError, match=rf"results\.json.*{named}"):
        scored(coco_labels([annotation()]), [result])


@pytest.mark.parametrize("image_ids", [("b", "007"), (2**70, 0), ("b", 3)])
def test_written_results_carry_the_user_s_ids_and_score_the_same(tmp_path, image_ids):
    labels = coco_labels([annotation(LEFT, each, "c") for each in image_ids], image_ids, (("c", "cat"),))
    dataset = read_coco_labels(write_json(tmp_path / "labels.json", labels)).with_classes(["fox", "cat"])
    # Rounding would lift the second box to IoU 0.5, and tie its score with the first's.
    boxes = np.array([LEFT, (0, 0, 50, 25 - 1e-9), LEFT])
    scores = np.array([0.5, 0.5000001, 0.9], np.float32)
    detections = Detections(np.array([0, 1, 1]), boxes, scores, np.array([1, 1, 0]))
    write_results(tmp_path / "results.json", detections, dataset)
    written = json.loads((tmp_path / "results.json").read_text())
    assert [(each["image_id"], each["category_id"]) for each in written] == [(each, "c") for each in image_ids]
    figures = score(dataset, read_results(tmp_path / "results.json", dataset))
    assert figures == score(dataset, detections)
    assert figures["AP50"] == pytest.approx(0.5 * 51 / 101)


def test_wrong_settings_are_refused(tmp_path):
    dataset = read_coco_labels(write_json(tmp_path / "labels.json", coco_labels([annotation()])))
    detections = read_results(write_json(tmp_path / "results.json", []), dataset)
    with pytest.raises(UserError, match=r"evaluator=fast.*ultrafast, pycocotools"):
        score(dataset, detections, evaluator="fast")
    with pytest.raises(UserError, match="max_detections is 0"):
        score(dataset, detections, max_detections=0)


def test_reading_and_scoring_import_nothing_slow():
    code = "import sys, detectors.cli.inspect, detectors.cli.eval; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "pycocotools"} & set(modules)
