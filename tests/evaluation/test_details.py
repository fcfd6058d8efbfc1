"""The figures beyond COCO's twelve, against pycocotools, plain loops and hand-worked scenes."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_files import annotation, coco_labels, write_json
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from detectors.data import read_coco_labels
from detectors.evaluation import Matching, details, detection_limit, read_results, score
from detectors.evaluation.coco_backend import evaluate
from detectors.evaluation.neighbours import UNMATCHED, nearest_objects
from detectors.reports.details import compared_detail_tables, detail_tables

PETS = ((1, "cat"), (2, "dog"))


def found_objects(dataset, found, limit):
    """A matching's objects and counted, put back from COCO's order into that of `found`."""
    matching = Matching.of(dataset, found, limit)
    place = np.argsort(np.lexsort((dataset.image_ids[found.images], -found.scores, found.labels)))
    return matching.objects[:, place], matching.counted[:, place]


def read(folder, annotations, results, image_ids=(1,), categories=PETS):
    dataset = read_coco_labels(write_json(folder / "labels.json", coco_labels(annotations, image_ids, categories)))
    return dataset, read_results(write_json(folder / "results.json", results), dataset)


def random_scene(seed, flag):
    random = np.random.default_rng(seed)
    annotations = []
    results = []
    for _ in range(random.integers(1, 30)):
        box = np.concatenate([random.uniform(0, 20, 2), random.uniform(20, 50, 2)])
        place = {"image_id": int(random.choice([9, 2])), "category_id": int(random.choice([1, 2]))}
        annotations.append(annotation(box.tolist(), **place, **{flag: int(random.random() < 0.2)}))
        for _ in range(random.integers(4)):
            near = box + random.uniform(-6, 6, 4)
            results.append(annotation(near.tolist(), score=random.choice([0.2, 0.5, 0.9]), **place))
    return annotations, results


@given(seed=st.integers(0, 2**32), limit=st.sampled_from([3, 100]), flag=st.sampled_from(["iscrowd", "ignore"]))
def test_figures_by_class_equal_pycocotools(tmp_path_factory, seed, limit, flag):
    dataset, detections = read(tmp_path_factory.mktemp("case"), *random_scene(seed, flag), image_ids=(9, 2))
    by_class = details(dataset, detections, limit)["by_class"]
    precision, recall = evaluate(dataset, detections, [limit], "pycocotools")
    for label, name in enumerate(dataset.classes):
        own = precision[:, :, label, 0, 0]
        expected = [own.mean(), own[0].mean(), recall[:, label, 0, 0].mean()]
        assert [by_class.get(name, {}).get(key, -1) for key in ("AP", "AP50", "AR")] == pytest.approx(expected)


def plain_iou(a, b):
    width, height = (max(0, min(a[i] + a[i + 2], b[i] + b[i + 2]) - max(a[i], b[i])) for i in (0, 1))
    return width * height / (a[2] * a[3] + b[2] * b[3] - width * height)


@given(seed=st.integers(0, 2**32), limit=st.sampled_from([3, 100]))
def test_each_detection_finds_the_object_that_pycocotools_gives_it(tmp_path_factory, seed, limit):
    folder = tmp_path_factory.mktemp("case")
    (annotations, results) = random_scene(seed, "iscrowd")
    annotations.sort(key=lambda each: -each["image_id"])  # the order that the Dataset holds them in
    annotations = [each | {"id": number, "area": 1} for number, each in enumerate(annotations, start=1)]
    results.append(annotations[0] | {"bbox": [22, 22, 3, 3], "score": 1})  # far from any object, but maybe in a crowd
    objects, counted = found_objects(*read(folder, annotations, results, image_ids=(9, 2)), limit)

    truth = COCO(str(folder / "labels.json"))
    truth.dataset["info"] = {}
    reference = COCOeval(truth, truth.loadRes(str(folder / "results.json")), "bbox")
    reference.params.maxDets = [limit]
    reference.params.areaRng = [[0, 1e10]]
    reference.evaluate()
    expected_objects = np.full(objects.shape, UNMATCHED)
    expected_counted = np.zeros(objects.shape, bool)
    for group in filter(None, reference.evalImgs):
        columns = np.array(group["dtIds"], int) - 1
        expected_objects[:, columns] = group["dtMatches"] - 1
        expected_counted[:, columns] = group["dtIgnore"] == 0
    assert (objects.tolist(), counted.tolist()) == (expected_objects.tolist(), expected_counted.tolist())


@pytest.mark.parametrize("same_class", [False, True])
def test_nearest_objects_equal_a_plain_loop_on_bare_and_crowded_images(tmp_path, same_class):
    random = np.random.default_rng(0)
    counts = [3, 0, 400, 3, 1, 400]
    annotations = [
        annotation(random.integers(1, 30, 4).tolist(), image, int(random.integers(1, 3)), ignore=int(place % 7 == 1))
        for image, count in enumerate(counts)
        for place in range(count)
    ]
    dataset, _ = read(tmp_path, annotations, [], image_ids=range(len(counts)))
    images = random.integers(len(counts), size=900)
    labels = random.integers(2, size=900)
    boxes = random.integers(1, 30, (900, 4)).astype(float)
    nearest = nearest_objects(dataset, ~dataset.ignore, images, boxes, labels if same_class else None)
    for image, label, box, chosen, iou in zip(images, labels, boxes.tolist(), *nearest, strict=True):
        ious = {UNMATCHED: 0} | {
            index: plain_iou(box, each["bbox"])
            for index, each in enumerate(annotations)
            if each["image_id"] == image and not each["ignore"] and (each["category_id"] == label + 1 or not same_class)
        }
        assert (chosen, iou) == max(ious.items(), key=lambda pair: pair[1])


def plain_voc(annotations, results):
    """One class's AP over all points and over 11."""
    total = sum(not each["difficult"] for each in annotations)
    taken = set()
    tried = 0
    points = []
    for result in sorted(results, key=lambda each: (-each["score"], each["image_id"])):
        ious = [plain_iou(result["bbox"], a["bbox"]) * (a["image_id"] == result["image_id"]) for a in annotations]
        best = int(np.argmax(ious))
        if ious[best] >= 0.5 and annotations[best]["difficult"]:
            continue
        tried += 1
        taken |= {best} if ious[best] >= 0.5 else set()
        points.append((len(taken) / total, len(taken) / tried))
    return [
        np.mean([max([precision for recall, precision in points if recall >= level], default=0) for level in levels])
        for levels in (np.arange(1, total + 1) / total, np.linspace(0, 1, 11))
    ]


@given(seed=st.integers(0, 2**32))
def test_voc_ap_equals_a_plain_loop(tmp_path_factory, seed):
    annotations, results = random_scene(seed, "difficult")
    annotations += [annotation(image_id=2, category_id=each, difficult=0) for each in (1, 2)]
    voc = details(*read(tmp_path_factory.mktemp("case"), annotations, results, image_ids=(9, 2)), 100)["voc"]
    of_class = [[[e for e in rows if e["category_id"] == each] for rows in (annotations, results)] for each in (1, 2)]
    assert list(voc.values()) == pytest.approx(np.mean([plain_voc(*rows) for rows in of_class], axis=0).tolist())


def test_matches_keep_the_detections_order_and_skip_ignored_and_surplus_ones(tmp_path):
    annotations = [annotation((0, 0, 10, 10)), annotation((50, 0, 10, 10), ignore=1)]
    boxes = {0.1: (0, 0, 10, 10), 0.7: (0, 0, 10, 7.2), 0.9: (50, 0, 10, 10), 0.8: (90, 0, 5, 5)}
    results = [annotation(box, score=score) for score, box in boxes.items()]
    objects, counted = found_objects(*read(tmp_path, annotations, results), 3)
    assert objects.tolist() == [[UNMATCHED, 0, 1, UNMATCHED]] * 5 + [[UNMATCHED, UNMATCHED, 1, UNMATCHED]] * 5
    assert counted.tolist() == [[False, True, False, True]] * 10


def slice_figures(slices):
    return [(each["objects"], each["AP"], each["AR"]) for each in slices.values()]


def test_a_false_positive_costs_only_the_slice_of_its_own_shape(tmp_path):
    pole = (0, 0, 10, 40)
    square = (100, 0, 30, 20)
    plank = (200, 0, 30, 10)
    results = [annotation((300, 0, 20, 20), score=0.9), annotation(pole, score=0.5), annotation(square, score=0.5)]
    found = details(*read(tmp_path, [annotation(box) for box in (pole, square, plank)], results), 100)
    none = (0, None, None)
    assert slice_figures(found["by_aspect_ratio"]) == [(1, 1, 1), none, (1, 0.5, 1), (1, 0, 0), none]


def test_overlap_counts_neighbours_of_any_class_but_no_ignore_region(tmp_path):
    alone = (0, 0, 10, 10)
    left = (100, 0, 30, 10)
    right = (110, 0, 40, 10)  # the pair's IoU is 0.4
    annotations = [annotation(alone), annotation(alone, ignore=1), annotation(left), annotation(right, category_id=2)]
    results = [annotation(alone, score=0.5), annotation(left, score=0.5), annotation((100, 0, 5, 5), score=0.9)]
    none = (0, None, None)
    by_overlap = details(*read(tmp_path, annotations, results), 100)["by_overlap"]
    assert slice_figures(by_overlap) == [(1, 1, 1), none, (2, 0.25, 0.5), none]


@pytest.fixture
def every_error(tmp_path):
    """Five cats in a row: two are found, one is called a dog twice, one is boxed badly and one is overlooked."""
    cats = [(100 * place, 0, 20, 20) for place in range(5)]
    results = [
        annotation(cats[0], score=0.9),
        annotation(cats[0], score=0.6),
        annotation(cats[1], score=0.6),
        annotation(cats[2], score=0.6, category_id=2),
        annotation(cats[2], score=0.6, category_id=2),
        annotation((310, 0, 20, 20), score=0.6),
        annotation((900, 0, 20, 20), score=0.9),
        annotation((950, 0, 20, 20), score=0.1),
    ]
    return details(*read(tmp_path, [annotation(cat) for cat in cats], results), 100)


def test_errors_and_confusion_at_the_best_threshold(every_error):
    assert every_error["best_f1"] == pytest.approx({"threshold": 0.6, "precision": 2 / 7, "recall": 0.4, "F1": 1 / 3})
    assert every_error["errors"] == {"class": 2, "location": 1, "duplicate": 1, "background": 1, "missed": 3}
    assert detail_tables(every_error)[-1].rows == [
        ["cat", "2", "1", "2"],
        ["dog", "0", "0", "0"],
        ["(no object)", "3", "1", "0"],
    ]


def test_groups_are_compared_by_their_means(every_error, tmp_path):
    perfect = details(*read(tmp_path, [annotation()], [annotation(score=1)]), 100)
    tables = compared_detail_tables({"mixed": [every_error, perfect], "perfect": [perfect]})
    rows = {(table.title, row[0]): row[-2:] for table in tables for row in table.rows}
    assert rows["AR by class", "cat"] == ["0.700", "1.000"]
    assert rows["Errors at the best threshold and IoU 0.5", "missed"] == ["1.5", "0.0"]


@pytest.mark.parametrize(("objects", "results", "recall"), [(0, 0, None), (0, 1, None), (1, 0, 0)])
def test_nothing_to_find_or_nothing_found(tmp_path, objects, results, recall):
    found = details(*read(tmp_path, [annotation()] * objects, [annotation(score=1)] * results), 100)
    found = json.loads(json.dumps(found, allow_nan=False))
    assert (found["best_f1"]["recall"], found["voc"]["AP50"]) == (recall, recall)
    assert (found["errors"]["missed"], found["errors"]["background"]) == (objects, results)
    assert detail_tables(found) and compared_detail_tables({"one": [found]})


def test_many_classes_give_short_tables(tmp_path):
    annotations = [annotation((20 * each, 0, 10, 10), category_id=each) for each in range(150)]
    results = [each | {"category_id": each["category_id"] // 2 * 2, "score": 1} for each in annotations]
    found = details(*read(tmp_path, annotations, results, categories=[(n, f"c{n}") for n in range(150)]), 100)
    by_class, *_, confusions = detail_tables(found)
    assert (len(found["by_class"]), len(by_class.rows), len(confusions.rows)) == (150, 100, 10)
    assert confusions.rows[0] == ["c1", "c0", "1"]


@pytest.mark.parametrize(("objects", "limit"), [(100, 100), (101, 202), (250, 500), (600, 1200)])
def test_the_limit_rises_so_that_perfect_detections_score_one(tmp_path, objects, limit):
    annotations = [annotation((20 * index, 0, 10, 10)) for index in range(objects)]
    dataset, detections = read(tmp_path, annotations, [each | {"score": 1} for each in annotations])
    assert (detection_limit(dataset, None), detection_limit(dataset, 7)) == (limit, 7)
    figures = score(dataset, detections)
    assert (figures["AP"], figures["AR100"]) == pytest.approx((1, 100 / objects))
    assert details(dataset, detections, limit)["voc"]["AP50"] == 1


CAT = (0, 0, 20, 20)
OTHER_CAT = (100, 0, 20, 20)
HALF_RECALL = 51 / 101  # of COCO's 101 recall levels


@pytest.mark.parametrize(
    ("error", "boxes", "lost"),
    [  # after OTHER_CAT has been found, these come in order of score; `2` calls the box a dog
        ("classification", [(CAT, 2)], 1 - HALF_RECALL),
        ("localization", [((10, 0, 20, 20), 1), ((11, 0, 20, 20), 1)], 1 - HALF_RECALL),
        ("duplicate", [(OTHER_CAT, 1), (CAT, 1)], (1 - HALF_RECALL) / 3),
        ("background", [((300, 0, 20, 20), 1), (CAT, 1)], (1 - HALF_RECALL) / 3),
        ("both", [((210, 0, 20, 20), 1), (CAT, 1)], (1 - HALF_RECALL) / 3),
        ("missed", [], 1 - HALF_RECALL),
    ],
)
def test_tide_charges_each_error_to_its_own_type(tmp_path, error, boxes, lost):
    dog = (200, 0, 20, 20)
    annotations = [annotation(CAT), annotation(OTHER_CAT), annotation(dog, category_id=2)]
    ranked = [(dog, 2), (OTHER_CAT, 1), *boxes]
    results = [annotation(box, category_id=label, score=1 - place / 10) for place, (box, label) in enumerate(ranked)]
    found = details(*read(tmp_path, annotations, results), 100)["tide"]
    assert found == pytest.approx(dict.fromkeys(found, 0) | {error: lost / 2})  # the mean over cats and dogs
