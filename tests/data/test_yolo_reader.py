from contextlib import suppress

import numpy as np
import pytest
from label_files import write_image, write_text

from detectors.data import read_yolo
from detectors.data.problems import MissingSplit
from detectors.errors import UserError

ROW = "1 0.5 0.25 0.25 0.5"  # x 30 to 50 and y 0 to 30, on 80x60


def write_yolo(root, rows=ROW, described="names: [cat, dog]"):
    write_image(root / "val/images/a.jpg")
    write_text(root / "val/labels/a.txt", rows)
    if described:
        write_text(root / "data.yaml", described)


def test_boxes_and_polygons_are_told_apart_row_by_row(tmp_path):
    write_yolo(tmp_path, f"\ufeff{ROW}\r\n\n0.0\t0.5 0.5  0.25 1 0.75 0.75 \n")
    dataset = read_yolo("val", tmp_path)
    assert dataset.boxes.tolist() == [[30, 0, 20, 30], [20, 30, 40, 30]]
    assert (dataset.labels.tolist(), dataset.areas.tolist()) == ([1, 0], [600, 1200])
    assert (dataset.image_ids.tolist(), dataset.category_ids) == (["a"], (0, 1))
    assert dataset.place_of(1) == "val/labels/a.txt:3"


def test_keypoints_are_not_taken_for_a_polygon(tmp_path):
    write_yolo(tmp_path, f"{ROW} 0.9 0.9", "names: [cat, dog]\nkpt_shape: [1, 2]")
    assert read_yolo("val", tmp_path).boxes.tolist() == [[30, 0, 20, 30]]


@pytest.mark.parametrize(
    ("files", "classes"),
    [
        ({"data.yaml": "names: [no, 010, null]"}, ("no", "010", "null")),
        ({"pets.yml": "names:\n  1: 猫\n  0: cat\ntest:"}, ("cat", "猫")),
        ({"val/labels/classes.txt": "sea lion\r\ndog\r\n\r\n"}, ("sea lion", "dog")),
        ({"obj.names": "cat\ndog", "data.yaml": "nc: 2"}, ("cat", "dog")),
        ({"train/_darknet.labels": "cat\ndog", "valid/_darknet.labels": "cat\ndog"}, ("cat", "dog")),
        ({"classes.txt": "old\nolder", "data.yaml": "names: [cat, dog]"}, ("cat", "dog")),
        ({"data.yaml": "names: [cat, cat]"}, ("cat (id 0)", "cat")),
        ({}, ("1",)),
    ],
)
def test_class_names_are_text_from_any_usual_place(tmp_path, files, classes):
    write_yolo(tmp_path, described="")
    for name, text in files.items():
        write_text(tmp_path / name, text)
    dataset = read_yolo("val", tmp_path)
    assert dataset.classes == classes
    assert dataset.category_ids[dataset.labels[0]] == 1
    assert not any("no image" in problem for problem in dataset.problems)


@pytest.mark.parametrize(
    ("images", "labels", "entry"),
    [
        ("valid/images", "valid/labels", "val: ../valid/images"),
        ("valid/images", "valid/labels", "val: /content/elsewhere/val/images"),
        ("images/night", "labels/night", r"val: C:\Users\me\pets\images\night"),
        ("images/night", "labels/night", "path: ../datasets/pets\nval: [images/night]"),
        ("sets/images/night", "sets/labels/night", "path: sets\nval: images/night"),
        ("night", "night", "val: some.txt"),
        ("obj_valid_data", "obj_valid_data", ""),
    ],
)
def test_images_are_found_whatever_machine_the_paths_are_from(tmp_path, images, labels, entry):
    write_image(tmp_path / images / "a.jpg")
    write_image(tmp_path / "images/train/b.jpg")
    write_text(tmp_path / labels / "a.txt", ROW)
    write_text(tmp_path / "some.txt", "/home/me/data/night/a.jpg")
    write_text(tmp_path / "data.yaml", f"names: [cat, dog]\n{entry}")
    for root in (tmp_path, tmp_path / "data.yaml"):
        dataset = read_yolo("val", root)
        assert (dataset.file_names.tolist(), dataset.boxes.tolist()) == (["a.jpg"], [[30, 0, 20, 30]])


@pytest.mark.parametrize("val", ["images", "/gone/valid/images"])
def test_a_val_that_is_train_or_absent_is_held_out_and_test_stays_apart(tmp_path, val):
    for name in ("a", "b", "c", "test/d"):
        write_image(tmp_path / f"images/{name}.jpg")
        write_text(tmp_path / f"labels/{name}.txt", ROW)
    write_text(tmp_path / "data.yaml", f"names: [cat, dog]\ntrain: images\nval: {val}\ntest: images/test")
    train, held = read_yolo("train", tmp_path), read_yolo("val", tmp_path)
    assert held.held_out
    assert sorted([*train.image_ids, *held.image_ids]) == ["a", "b", "c"]


def test_images_without_labels_are_kept_and_labels_without_images_reported(tmp_path):
    write_yolo(tmp_path)
    write_image(tmp_path / "val/images/empty.png")
    write_text(tmp_path / "val/labels/stray.txt", ROW)
    dataset = read_yolo("val", tmp_path)
    assert dataset.starts.tolist() == [0, 1, 1]
    assert "empty.png" in dataset.problems[0] and "stray.txt" in dataset.problems[1]
    (tmp_path / "val/labels").rename(tmp_path / "val/boxes")
    with pytest.raises(UserError, match=r"No image of .* has a label file"):
        read_yolo("val", tmp_path)


@pytest.mark.parametrize(
    ("row", "named"),
    [
        ("1 0.5 0.5 0.1", "4 fields"),
        ("1 0.1 0.1 0.9 0.2 0.8 0.9 0.7 0.8 0.3", "odd number"),
        ("2 0.5 0.5 0.1 0.1", "class is 2"),
        ("-1 0.5 0.5 0.1 0.1", "class is -1"),
        ("cat 0.5 0.5 0.1 0.1", "'cat 0.5"),
        ("0 0,5 0.5 0.1 0.1", "0,5 .* a point for decimals"),
        ("0 40 30 10 10", "fractions"),
        ("0 0.5 0.5 nan 0.1", "fractions"),
    ],
)
def test_a_bad_row_is_refused_by_file_and_line(tmp_path, row, named):
    write_yolo(tmp_path, f"{ROW}\n{row}")
    with pytest.raises(UserError, match=rf"a\.txt:2: .*{named}"):
        read_yolo("val", tmp_path)


@pytest.mark.parametrize(
    ("described", "named"),
    [
        ("names: [cat", "line 1"),
        ("names: cat, dog", "names"),
        pytest.param("names: " + "[" * 2000, "nested too deeply", id="deep"),
        ("names: {1: cat, 2: dog}", "class 0"),
        ("names: [cat, dog]\nval: [val/images, gone]", "gone"),
    ],
)
def test_a_bad_yaml_file_is_refused_by_name(tmp_path, described, named):
    write_yolo(tmp_path, described=described)
    with pytest.raises(UserError, match=rf"data\.yaml.*{named}"):
        read_yolo("val", tmp_path)


def test_a_cvat_export_keeps_its_subfolders_and_unlisted_images_are_reported(tmp_path):
    for name in ("farm/day1/a", "farm/day1/unlisted"):
        write_image(tmp_path / f"obj_valid_data/{name}.jpg")
        write_text(tmp_path / f"obj_valid_data/{name}.txt", ROW)
    write_text(tmp_path / "obj.names", "cat\ndog\n")
    write_text(tmp_path / "valid.txt", "data/obj_valid_data/farm/day1/a.jpg\n")
    dataset = read_yolo("val", tmp_path)
    assert dataset.boxes.tolist() == [[30, 0, 20, 30]]
    (problem,) = dataset.problems
    assert "in no split are left out (1)" in problem and "unlisted.jpg" in problem


def test_the_labels_of_a_picture_named_like_a_split_are_not_a_list(tmp_path):
    for name in ("bus", "test", "train"):
        write_image(tmp_path / f"{name}.JPG")
        write_text(tmp_path / f"{name}.txt", ROW)
    train, val = read_yolo("train", tmp_path), read_yolo("val", tmp_path)
    assert sorted([*train.image_ids, *val.image_ids]) == ["bus", "test", "train"]
    assert len(train.boxes) + len(val.boxes) == 3


BOX = [30, 0, 20, 30]
OUTLINE = "1 0.375 0.1 0.5 0 0.625 0.2 0.6 0.5 0.45 0.4"  # a pentagon in the same box
TURNED = "1 0.375 0.25 0.5 0 0.625 0.25 0.5 0.5"


@pytest.mark.parametrize(
    "rows",
    [
        ["1 0.5 0.25 -0.25 -0.5"],
        [f"{ROW} 0.93"],  # a score
        [f"{ROW} 17", ROW],  # a track id
        [f"{ROW} 0.93 1", f"{ROW} 0.5 1"],
        [f"{ROW} 0.93 12", f"{ROW} 0.93 2", f"{ROW} 0.4"],
        [f"{ROW} 3 0.93"],
        [f"{ROW} 0.93 4 250"],
        [f"{ROW} 0.4 0.1 2"],
        [f"{ROW} 0.4 0.1 1 0 0 0", f"{ROW} 0.4 0.1 1 0.6 0.4 1"],
        [f"{ROW} 0.4 0.1 2 0.6 0.4 1", OUTLINE, ROW],
        [OUTLINE],
        [TURNED],
        [f"{TURNED} 0.93"],
        [f"{TURNED} 2 0.93", f"{OUTLINE} 1 0.5"],
        [f"{TURNED} 0.93 3", f"{OUTLINE} 0.93 1", f"{OUTLINE} 0.2"],
        ["# a comment", f"{ROW}  # another"],
    ],
)
def test_every_kind_of_row_gives_its_box(tmp_path, rows):
    write_yolo(tmp_path, "\n".join(rows))
    np.testing.assert_allclose(read_yolo("val", tmp_path).boxes, [BOX] * sum(row[0] != "#" for row in rows))


@pytest.mark.parametrize("tail", ["0.4 0.1 0.6 0.4", "0.4 0.1 0.6 0.4 0.5 0.3", "0.4 0.1 0.9 0.6 0.4 0.8", "0.9 0.8"])
def test_rows_that_could_be_two_things_are_left_to_the_user(tmp_path, tail):
    write_yolo(tmp_path, f"{ROW} {tail}")
    with pytest.raises(UserError, match=r"a\.txt:1: .*\n.*kpt_shape.*data\.row_format"):
        read_yolo("val", tmp_path)
    assert read_yolo("val", tmp_path, row_format="box").boxes.tolist() == [BOX]
    assert read_yolo("val", tmp_path, row_format="polygon").boxes.tolist() != [BOX]


def test_a_score_before_the_box_is_not_taken_for_its_center(tmp_path):
    write_yolo(tmp_path, "1 0.93 0.5 0.25 0.25 0.5")
    with pytest.raises(UserError, match="score or an id before the box"):
        read_yolo("val", tmp_path)


@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("Images/Val/a.JPG", "LABELS/val/A.TXT"),
        ("images/val/day/images/a.jpg", "labels/val/day/images/a.txt"),
        ("images/val/day/images/a.jpg", "images/val/day/labels/a.txt"),
        ("images/val/\xe9t\xe9 1.jpg", "labels/val/%C3%A9t%C3%A9%201.txt"),
        ("images/val/e\u0301.jpg", "labels/val/\xe9.txt"),
        ("images/val/a.jpg", "labels/val/a.jpg.txt"),
    ],
)
def test_an_image_finds_its_labels_however_they_are_spelled(tmp_path, image, label):
    write_image(tmp_path / image)
    write_text(tmp_path / label, ROW)
    write_text(tmp_path / "Data.YAML", "names: [cat, dog]\nval: images/val")
    assert read_yolo("val", tmp_path).boxes.tolist() == [BOX]


def test_an_image_takes_no_labels_of_a_namesake_or_of_another_kind(tmp_path):
    write_yolo(tmp_path)
    write_image(tmp_path / "val/images/A.png")
    write_image(tmp_path / "val/images/yard/a.jpg")
    write_text(tmp_path / "val/images/a.txt", "a caption")
    write_text(tmp_path / "val/annotations/a.txt", "684,8,273,116,0,0,0,0")
    dataset = read_yolo("val", tmp_path)
    assert (dataset.image_ids.tolist(), dataset.starts.tolist()) == (["A", "a", "yard/a"], [0, 0, 1, 1])


def splits_of(root, described, *names, **options):
    for name in names:
        write_image(root / f"images/{name}.jpg")
        write_text(root / f"labels/{name}.txt", ROW)
    write_text(root / "data.yaml", f"names: [cat, dog]\n{described}")
    found = {}
    for split in ("train", "val", "test"):
        with suppress(MissingSplit):
            found[split] = "".join(sorted(each[-1] for each in read_yolo(split, root, **options).image_ids))
    return found


@pytest.mark.parametrize(
    ("described", "names", "splits"),
    [
        ("train: images/1\nval: images/2", "1/a 1/test/b 2/c", {"train": "ab", "val": "c"}),
        ("train: images/test\nval: images/train", "test/a train/b", {"train": "a", "val": "b"}),
        ("", "train/a train/test_rig/b val/c", {"train": "ab", "val": "c"}),
        ("", "train_aug/a val_aug/b", {"train": "a", "val": "b"}),
        ("", "a pets_val/b", {"train": "a", "val": "b"}),
        ("val: images/c.jpg", "yard/a test_rig/b c", {"train": "ab", "val": "c"}),
        ("train: [images/a.jpg, images/b.jpg]\nval: [images/c.jpg]", "a b c", {"train": "ab", "val": "c"}),
        ("val: images/train", "train/a train/b", {"val": "ab"}),
        ("val: train.txt\ntrain:", "train/a train/b", {"val": "ab"}),
    ],
)
def test_what_is_stated_wins_over_what_folders_are_called(tmp_path, described, names, splits):
    if "train.txt" in described:
        write_text(tmp_path / "train.txt", "# all\ndata/images/train/a.jpg\ndata/images/train/b.jpg")
    assert splits_of(tmp_path, described, *names.split(), reader_version=2) == splits


def test_a_run_of_the_first_release_keeps_the_splits_that_it_guessed(tmp_path):
    splits = splits_of(tmp_path, "train: images/train\nval: images/val", "train/a", "train/test_rig/b", "val/c")
    assert splits == {"train": "a", "val": "c", "test": "b"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_read_like_clean_ones(tmp_path, encoding):
    write_yolo(tmp_path, described="val: some.txt")
    write_text(tmp_path / "some.txt", '"val\\images\\a.jpg"\n')
    write_text(tmp_path / "classes.txt", "# pets\n#\n猫\n")
    for path in [*tmp_path.rglob("*.txt"), tmp_path / "data.yaml"]:
        path.write_text(path.read_text("utf-8"), encoding, newline="\r\n")
    dataset = read_yolo("val", tmp_path)
    assert (dataset.classes, dataset.boxes.tolist()) == (("#", "猫"), [BOX])


@pytest.mark.parametrize(("content", "named"), [(b"PK\3\4\0\0\xff", "not a text file"), (b"a\n\xe9.jpg", ":2 .*UTF-8")])
def test_a_list_that_cannot_be_read_is_refused_for_its_true_cause(tmp_path, content, named):
    write_yolo(tmp_path, described="val: some")
    (tmp_path / "some").write_bytes(content)
    with pytest.raises(UserError, match=named):
        read_yolo("val", tmp_path)


def test_middling_scores_before_the_boxes_are_not_taken_for_centers(tmp_path):
    write_yolo(tmp_path, "\n".join(f"1 {score} 0.5 0.25 0.25 0.5" for score in (0.4, 0.5, 0.6, 0.93)))
    with pytest.raises(UserError, match="score or an id before the box"):
        read_yolo("val", tmp_path)


@pytest.mark.parametrize("angle", ["1.31", "-0.4", "-30", "37.5"])
def test_an_angle_is_not_skipped_as_a_score(tmp_path, angle):
    write_yolo(tmp_path, f"{ROW} 0.5\n{ROW} {angle}")
    with pytest.raises(UserError, match=r"a\.txt:2: .*\n.*an angle"):
        read_yolo("val", tmp_path)
    assert read_yolo("val", tmp_path, row_format="box").boxes.tolist() == [BOX, BOX]


def test_a_listed_name_may_have_a_hash_sign(tmp_path):
    for name in ("#1", "lot # 2", "c", "d"):
        write_image(tmp_path / f"{name}.jpg")
        write_text(tmp_path / f"{name}.txt", ROW)
    write_text(tmp_path / "val.txt", "#1.jpg\nlot # 2.jpg\nc.jpg # blurred\n#d.jpg\n# old/d.jpg")
    assert read_yolo("val", tmp_path).file_names.tolist() == ["#1.jpg", "lot # 2.jpg", "c.jpg"]
