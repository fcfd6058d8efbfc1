"""What holds for every format alike."""

import numpy as np
import pytest
from label_files import annotation, coco_labels, voc_object, write_image, write_json, write_text

from detectors.data import read_coco, read_voc, read_yolo
from detectors.errors import UserError
from detectors.evaluation import Detections, details, read_results, score, write_results

READERS = [read_coco, read_voc, read_yolo]


def write_in_every_format(folder, names):
    """The image `names[n]` has one box, n + 1 pixels wide."""
    for width, name in enumerate(names, start=1):
        write_image(folder / f"images/{name}.jpg")
        write_text(folder / f"xml/{name}.xml", f"<annotation>{voc_object(corners=(0, 0, width, 30))}</annotation>")
        write_text(folder / f"labels/{name}.txt", f"0 {width / 160} 0.25 {width / 80} 0.5")
    annotations = [annotation((0, 0, width, 30), name) for width, name in enumerate(names, start=1)]
    write_json(folder / "result.json", coco_labels(annotations, names))


def names_in(dataset):
    return [name.rpartition("/")[2].removesuffix(".jpg") for name in dataset.file_names.tolist()]


@pytest.mark.parametrize("read", READERS)
def test_a_val_split_is_carved_from_training_and_never_from_test(tmp_path, read):
    names = list("abcdefghij")
    write_in_every_format(tmp_path, names)
    write_in_every_format(tmp_path / "test", ["x", "y"])
    train, val, test = (read(split, tmp_path) for split in ("train", "val", "test"))
    assert (len(val), sorted(names_in(train) + names_in(val)), names_in(test)) == (2, names, ["x", "y"])
    assert (train.held_out, val.held_out) == (False, True)
    assert any("2 of its 10" in problem for problem in val.problems)
    for each in (train, val):
        assert each.boxes[:, 2].tolist() == pytest.approx([names.index(name) + 1 for name in names_in(each)])
    assert names_in(read("val", tmp_path, limit=1)) == names_in(val)[:1]
    assert set(names_in(read("val", tmp_path, val_share=0.5))) > set(names_in(val))


def test_the_held_out_images_are_the_same_in_every_release_and_order(tmp_path):
    write_in_every_format(tmp_path, list("jihgfedcba"))
    assert sorted(names_in(read_coco("val", tmp_path))) == ["a", "c"]


@pytest.mark.parametrize("read", READERS)
def test_listed_images_are_held_out_in_place_of_a_draw(tmp_path, read):
    write_in_every_format(tmp_path, list("abcdefghij"))
    listed = read("train", tmp_path).file_names.tolist()[:3]
    val = read("val", tmp_path, held_out=listed)
    assert (val.file_names.tolist(), val.held_out) == (listed, True)
    assert sorted(names_in(read("train", tmp_path, held_out=listed)) + names_in(val)) == list("abcdefghij")
    with pytest.raises(UserError, match=r"held out \(1\): gone\.jpg"):
        read("val", tmp_path, held_out=[*listed, "gone.jpg"])


def test_augmented_copies_of_a_photo_stay_on_one_side(tmp_path):
    write_in_every_format(tmp_path, [f"{photo}_jpg.rf.{copy}" for photo in "abcde" for copy in range(4)])
    assert [name[0] for name in names_in(read_coco("val", tmp_path))] in [[photo] * 4 for photo in "abcde"]


@pytest.mark.parametrize("read", READERS)
def test_a_test_split_or_a_single_image_is_not_enough_to_train(tmp_path, read):
    write_in_every_format(tmp_path / "test", ["x", "y"])
    with pytest.raises(UserError, match="no train split"):
        read("train", tmp_path)
    write_in_every_format(tmp_path / "train", ["a"])
    with pytest.raises(UserError, match="too few images"):
        read("train", tmp_path)


def assert_own_boxes_score_one(dataset, folder):
    own = Detections(dataset.image_of_objects(), dataset.boxes, np.ones(len(dataset.boxes)), dataset.labels)
    write_results(folder / "own.json", own, dataset)
    own = read_results(folder / "own.json", dataset)
    assert (score(dataset, own)["AP"], details(dataset, own, 100)["voc"]["AP50"]) == pytest.approx((1, 1))


@pytest.mark.parametrize("read", READERS)
def test_ground_truth_scores_one(tmp_path, read):
    write_in_every_format(tmp_path / "val", ["007", "b"])
    assert_own_boxes_score_one(read("val", tmp_path), tmp_path)


@pytest.mark.parametrize(
    ("read", "name", "images"),
    [
        (read_voc, "bccd", 87),
        (read_yolo, "aquarium", 60),
        (read_coco, "coco-sample", 12),
        (read_coco, "voc2007-small", 1004),
    ],
)
def test_real_ground_truth_scores_one(real_data, tmp_path, read, name, images):
    dataset = read("val", real_data / name)
    assert len(dataset) == images
    assert_own_boxes_score_one(dataset, tmp_path)
