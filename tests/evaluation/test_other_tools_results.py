"""Perfect detections, as other tools save them, score 1 or are refused with the setting that makes them."""

import json

import numpy as np
import pytest
from label_files import annotation, coco_labels, write_image, write_json, write_text

from detectors.data import read_coco_labels, read_yolo
from detectors.errors import UserError
from detectors.evaluation import Numbering, read_results, score

NAMES = ("cat", "dog", "eel")
IMAGES = range(9)
STEMS = (3, 1, 2, 9, 8, 7, 4, 5, 6)  # of the images with the ids 1 to 9


def box_on(image):
    return [2 + 25 * (image % 3), 2 + 19 * (image // 3), 20, 15]


def labels_with(class_ids=(1, 2, 3), parent=()):
    annotations = [annotation(box_on(image), image + 1, class_ids[image % 3]) for image in IMAGES]
    labels = coco_labels(annotations, range(1, 10), [*parent, *zip(class_ids, NAMES, strict=True)])
    for image, stem in zip(labels["images"], STEMS, strict=True):
        image["file_name"] = f"day/{stem:03}.jpg"
    return labels


def perfect(**fields):
    """Each field is a function of the image's position."""
    usual = {"image_id": lambda n: n + 1, "category_id": lambda n: n % 3 + 1, "bbox": box_on, "score": lambda n: 0.9}
    return [{name: of(image) for name, of in (usual | fields).items() if of} for image in IMAGES]


@pytest.fixture
def ap(tmp_path):
    def ap(results, labels=None, **settings):
        dataset = read_coco_labels(write_json(tmp_path / "labels.json", labels or labels_with()))
        path = results if isinstance(results, type(tmp_path)) else write_json(tmp_path / "results.json", results)
        return score(dataset, read_results(path, dataset, Numbering(**settings)))["AP"]

    return ap


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"image_id": lambda n: f"{STEMS[n]:03}"},
        {"image_id": lambda n: f"C:\\sets\\Day\\{STEMS[n]:03}.JPG"},
        {"image_id": lambda n: STEMS[n], "file_name": lambda n: f"{STEMS[n]:03}.jpg"},
        {"image_id": None, "file_name": lambda n: f"{STEMS[n]:03}.png"},
        {"category_id": lambda n: NAMES[n % 3]},
        {"category_id": lambda n: 3 - n % 3, "category_name": lambda n: NAMES[n % 3].title()},
    ],
)
def test_names_say_which_image_and_class_is_meant(ap, fields):
    assert ap(perfect(**fields)) == pytest.approx(1)


def test_a_whole_coco_object_is_matched_by_its_own_names(ap):
    whole = {
        "images": [{"id": 9 - n, "file_name": f"{STEMS[n]:03}.jpg"} for n in IMAGES],
        "categories": [{"id": 2 - n, "name": name} for n, name in enumerate(NAMES)] + [{"id": 7, "name": "fox"}],
        "annotations": perfect(image_id=lambda n: 9 - n, category_id=lambda n: 2 - n % 3),
    }
    whole["annotations"].append(whole["annotations"][0] | {"category_id": 7, "score": 1})
    assert ap(whole) == pytest.approx(1)
    whole["categories"][0]["name"] = "kitten"
    with pytest.raises(UserError, match=r"labels lack \(fox, kitten\), and lacks theirs \(cat\)"):
        ap(whole)
    assert ap(whole, match_classes="name") == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("fields", "labels", "settings"),
    [
        ({"image_id": lambda n: STEMS[n]}, {}, {"match_images": "name"}),
        ({"image_id": lambda n: n}, {}, {"image_offset": 1}),
        ({"category_id": lambda n: n % 3}, {}, {"class_offset": 1}),
        ({"category_id": lambda n: n % 3}, {"parent": [(0, "pets")]}, {"class_offset": 1}),
        ({}, {"class_ids": (0, 1, 2)}, {"class_offset": -1}),
        ({"category_id": lambda n: n % 3}, {"class_ids": (1, 5, 9)}, {"match_classes": "index"}),
        ({}, {"class_ids": (1, 5, 9)}, {"match_classes": "index", "class_offset": -1}),
    ],
)
def test_another_numbering_is_refused_with_the_settings_that_read_it(ap, fields, labels, settings):
    with pytest.raises(UserError, match=" ".join(f"{key}={value}" for key, value in settings.items())) as refusal:
        ap(perfect(**fields), labels_with(**labels))
    assert len(str(refusal.value).splitlines()) == 2
    assert ap(perfect(**fields), labels_with(**labels), **settings) == pytest.approx(1)


def test_classes_in_another_order_are_refused_until_they_are_named(ap):
    results = perfect(category_id=lambda n: (1, 0, 2)[n % 3])
    labels = labels_with(class_ids=(0, 1, 2))
    with pytest.raises(UserError, match=r"another order.*\n.*class_names"):
        ap(results, labels)
    assert ap(results, labels, class_names=["dog", "cat", "eel"]) == pytest.approx(1)
    assert ap(results, labels, match_classes="id") == pytest.approx(1 / 3)


def test_a_poor_detector_is_scored_and_not_refused(ap):
    assert 0 < ap(perfect(category_id=lambda n: 1)) < 1 / 3 + 1e-6
    assert ap(perfect(bbox=lambda n: [70, 50, 5, 5])) == 0


@pytest.mark.parametrize("seed", range(10))
def test_a_detector_that_guesses_classes_is_not_refused(ap, seed):
    random = np.random.default_rng(seed)
    classes = random.choice(20, 60, p=[0.62] + [0.02] * 19).tolist()
    boxes = [annotation(image_id=image, category_id=each) for image, each in enumerate(classes)]
    labels = coco_labels(boxes, range(60), [(each, f"c{each}") for each in range(20)])
    for guesses in (random.choice(classes, 60), random.integers(20, size=60), np.full(60, max(classes))):
        assert (
            ap(
                [box | {"category_id": int(each), "score": 0.5} for box, each in zip(boxes, guesses, strict=True)],
                labels,
            )
            < 0.5
        )


def test_the_only_class_is_not_taken_for_its_unused_parent(ap):
    labels = coco_labels([annotation(box_on(n), n + 1) for n in IMAGES], range(1, 10), [(0, "pets"), (1, "cat")])
    with pytest.raises(UserError, match=r"shifted by one.*\nSet class_offset=1"):
        ap(perfect(category_id=lambda n: 0), labels)


@pytest.mark.parametrize(
    ("written", "named"),
    [
        (lambda x, y, w, h: [x, y, x + w, y + h], "corners"),
        (lambda x, y, w, h: [x + w / 2, y + h / 2, w, h], "center"),
        (lambda x, y, w, h: [x / 80, y / 60, w / 80, h / 60], "fractions"),
    ],
)
def test_boxes_in_another_format_are_refused(ap, written, named):
    with pytest.raises(UserError, match=named):
        ap(perfect(bbox=lambda n: written(*box_on(n))))


def test_a_name_that_fits_two_images_or_another_split_s_is_refused(ap):
    with pytest.raises(UserError, match=r"both lead to the image day/003\.jpg"):
        ap(perfect(file_name=lambda n: f"{'train' if n else 'val'}/003.jpg"))
    labels = labels_with()
    labels["images"][1]["file_name"] = "night/003.jpg"
    with pytest.raises(UserError, match=r"could be day/003\.jpg, night/003\.jpg"):
        ap(perfect(file_name=lambda n: "003.jpg"), labels)


def write_predictions(folder, tail):
    for image in IMAGES:
        x, y, width, height = box_on(image)
        row = f"{image % 3} {(x + width / 2) / 80} {(y + height / 2) / 60} {width / 80} {height / 60} {tail}"
        write_text(folder / f"{STEMS[image]:03}.txt", row)
    return folder


@pytest.mark.parametrize("tail", ["0.75", "0.75 4", "0.75 1", "4 0.75"])
def test_a_folder_of_yolo_predictions_is_read_against_any_labels(ap, tmp_path, tail):
    folder = write_predictions(tmp_path / "predict/labels", tail)
    assert ap(folder.parent, labels_with(class_ids=(1, 5, 9))) == pytest.approx(1)
    write_predictions(tmp_path / "set/val/labels", "")
    for stem in STEMS:
        write_image(tmp_path / f"set/val/images/{stem:03}.jpg")
    dataset = read_yolo("val", tmp_path / "set")
    detections = read_results(folder, dataset)
    assert (score(dataset, detections)["AP"], set(detections.scores)) == (pytest.approx(1), {0.75})


@pytest.mark.parametrize(("tail", "named"), [("", "save_conf"), ("12", "no score")])
def test_yolo_predictions_without_scores_are_refused(ap, tmp_path, tail, named):
    with pytest.raises(UserError, match=named):
        ap(write_predictions(tmp_path / "predict", tail))


def test_the_command_takes_the_settings(call, tmp_path):
    write_json(tmp_path / "labels.json", labels_with())
    write_json(tmp_path / "results.json", perfect(image_id=lambda n: STEMS[n], category_id=lambda n: 2 - n % 3))
    settings = ["match_images=name", "class_names=[eel,dog,cat]"]
    printed = call("eval", "detections=results.json", "annotations=labels.json", *settings, "--json")
    assert json.loads(printed.out)["AP"] == pytest.approx(1)
