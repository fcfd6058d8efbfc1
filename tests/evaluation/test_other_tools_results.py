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
        {"file_name": lambda n: "", "category_name": lambda n: ""},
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


def test_the_labels_own_ids_tell_namesakes_apart_but_stems_do_not(ap):
    labels = labels_with()
    for n, image in enumerate(labels["images"]):
        image["file_name"] = f"video{n // 3}/{n % 3 + 1}.jpg"
    assert ap(perfect(file_name=lambda n: f"{n % 3 + 1}.jpg"), labels) == pytest.approx(1)
    with pytest.raises(UserError, match="could be"):
        ap(perfect(file_name=lambda n: f"{n % 3 + 1}.jpg", image_id=lambda n: n % 3 + 1), labels)


@pytest.mark.parametrize("kind", [str, int])
def test_a_class_that_is_named_by_its_id_goes_by_that(ap, kind):
    assert ap(perfect(category_name=lambda n: kind(n % 3 + 1))) == pytest.approx(1)


@pytest.mark.parametrize("repeats", [1, 20])
def test_one_lucky_box_is_no_sign_of_another_numbering(ap, repeats):
    """Read as a stem, the id 1 would mean the second image, whose object the box happens to fit."""
    weak = perfect(bbox=lambda n: box_on(n) if n == 8 else [70, 50, 5, 5])
    weak[8] |= {"score": 1}
    weak[7] |= {"bbox": box_on(8), "score": 0.1}
    lucky = [weak[n] | {"bbox": box_on(STEMS.index(n + 1)), "score": 0.95} for n in (0, 1)]
    assert ap(lucky * repeats + weak) == pytest.approx(34 / 101 / 3)


def test_results_for_a_whole_set_are_told_of_the_held_out_split(tmp_path):
    write_predictions(tmp_path / "set/labels", "")
    for stem in STEMS:
        write_image(tmp_path / f"set/images/{stem:03}.jpg")
    with pytest.raises(UserError, match="no val split, so only 2 held-out images"):
        read_results(write_predictions(tmp_path / "predict", "0.9"), read_yolo("val", tmp_path / "set"))


@pytest.mark.parametrize(("ends", "named"), [(0, "left, top"), (1, "corners")])
def test_yolo_predictions_in_another_box_format_are_refused(ap, tmp_path, ends, named):
    for image in IMAGES:
        x, y, width, height = box_on(image)
        row = f"{image % 3} {x / 80} {y / 60} {(ends * x + width) / 80} {(ends * y + height) / 60} 0.9"
        write_text(tmp_path / f"predict/{STEMS[image]:03}.txt", row)
    with pytest.raises(UserError, match=f"look like {named}"):
        ap(tmp_path / "predict")
    assert ap(tmp_path / "predict", match_images="name", match_classes="index") < 0.1


def test_a_numbering_that_fits_a_little_better_is_named_in_a_note(tmp_path):
    dataset = read_coco_labels(write_json(tmp_path / "labels.json", labels_with()))
    results = perfect(bbox=lambda n: box_on(1) if n == 0 else [70, 50, 5, 5])
    notes = []
    found = read_results(write_json(tmp_path / "results.json", results), dataset, note=notes.extend)
    assert found.images.tolist() == list(IMAGES)
    assert len(notes) == 1 and "match_images=name" in notes[0]
