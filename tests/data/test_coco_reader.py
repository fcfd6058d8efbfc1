import json

import pytest
from label_files import annotation, coco_labels, write_image, write_json, write_roboflow

from detectors.data import read_coco, read_coco_labels
from detectors.errors import UserError


def test_objects_are_grouped_by_image_and_kept_as_read(tmp_path):
    annotations = [
        annotation((-5, 2, 200, 4.5), image_id=3, category_id=90, area=7),
        annotation((1, 2, 0, 4), image_id=9, category_id=0, iscrowd=1),
        annotation((1, 2, 3, 4), image_id=3, category_id=0, ignore=1, iscrowd=0),
    ]
    labels = coco_labels(annotations, image_ids=(9, 5, 3), categories=((90, "dog"), (0, "cat")))
    dataset = read_coco_labels(write_json(tmp_path / "labels.json", labels))
    assert (dataset.classes, dataset.category_ids) == (("cat", "dog"), (0, 90))
    assert dataset.image_ids.tolist() == [9, 5, 3]
    assert dataset.starts.tolist() == [0, 1, 1, 3]
    assert dataset.boxes.tolist() == [[1, 2, 0, 4], [-5, 2, 200, 4.5], [1, 2, 3, 4]]
    assert dataset.areas.tolist() == [0, 7, 12]
    assert dataset.labels.tolist() == [0, 1, 0]
    assert dataset.ignore.tolist() == [True, False, True]
    assert dataset.crowd.tolist() == [True, False, False]
    assert dataset.read_image is None


@pytest.mark.parametrize(
    ("labels_file", "image_folder"),
    [
        ("annotations/instances_val2014.json", "val2014"),
        ("valid/_annotations.coco.json", "valid"),
        ("val/_annotations.coco.json", "val"),
        ("annotations/instances_Validation.json", "images/Validation"),
        ("annotations/pets_val.json", "images"),
        ("val.json", "val_pictures"),
        ("val/labels.json", "val/data"),
        ("valid/annotations/all.json", "valid/images"),
    ],
)
def test_each_layout_is_found_without_reading_other_splits(tmp_path, labels_file, image_folder):
    root = tmp_path / "my [data], été"
    write_json(root / labels_file, coco_labels([annotation()]))
    write_image(root / image_folder / "1.jpg", colour="white")
    write_json(root / "train/_annotations.coco.json", "not labels")
    write_json(root / "runs/val_results.json", [])
    write_image(root / "train/1.jpg", colour="black")
    assert read_coco("val", root).read_image(0, (8, 6)).getpixel((0, 0)) == (255, 255, 255)


def test_another_split_s_images_never_stand_in_for_missing_ones(tmp_path):
    write_json(tmp_path / "val.json", coco_labels([]))
    write_image(tmp_path / "train/1.jpg")
    with pytest.raises(UserError, match="lacks images"):
        read_coco("val", tmp_path)


def test_two_folders_that_fit_equally_are_left_to_the_user(tmp_path):
    write_json(tmp_path / "val.json", coco_labels([]))
    for folder, colour in (("rgb", "white"), ("depth", "black")):
        write_image(tmp_path / folder / "1.jpg", colour=colour)
    with pytest.raises(UserError, match=r"data\.val_images=FOLDER"):
        read_coco("val", tmp_path)
    assert read_coco("val", tmp_path, val_images=tmp_path / "rgb").read_image(0, (1, 1)).getpixel((0, 0))[0] == 255


def test_given_label_files_are_the_only_ones_read(tmp_path):
    write_roboflow(tmp_path / "root/val", coco_labels([], image_ids=(99,)))
    mine = write_roboflow(tmp_path / "mine", coco_labels([], image_ids=range(5)))
    for root in (tmp_path / "root", tmp_path / "absent"):
        assert read_coco("val", root, train_labels=mine).held_out


def test_paths_on_the_labelling_server_are_cut_to_file_names(tmp_path):
    labels = coco_labels([annotation()])
    labels["images"][0]["file_name"] = "/data/upload/3/1.jpg"
    write_json(tmp_path / "val.json", labels)
    write_image(tmp_path / "images/1.jpg")
    dataset = read_coco("val", tmp_path)
    assert dataset.image_paths() == [(tmp_path / "images/1.jpg").as_posix()]
    assert "taken from" in dataset.problems[0]


def test_entries_repeated_whole_count_once(tmp_path):
    labels = coco_labels([annotation()], image_ids=(1, 1), categories=((1, "cat"), (1, "cat")))
    dataset = read_coco_labels(write_json(tmp_path / "labels.json", labels))
    assert (len(dataset), dataset.classes, len(dataset.problems)) == (1, ("cat",), 2)


def test_an_image_may_have_thousands_of_boxes_but_not_any_number(tmp_path):
    path = tmp_path / "labels.json"
    assert len(read_coco_labels(write_json(path, coco_labels([annotation()] * 20_000))).boxes) == 20_000
    with pytest.raises(UserError, match="image 1 has more than 20,000 boxes"):
        read_coco_labels(write_json(path, coco_labels([annotation()] * 20_001)))


def test_of_several_years_the_one_with_images_is_read_and_two_are_refused(tmp_path):
    for year in (2014, 2017):
        write_json(tmp_path / f"annotations/instances_val{year}.json", coco_labels([], image_ids=(year,)))
    write_image(tmp_path / "val2014/2014.jpg")
    assert read_coco("val", tmp_path).image_ids.tolist() == [2014]
    write_image(tmp_path / "val2017/2017.jpg")
    with pytest.raises(UserError, match=r"instances_val2014\.json.*instances_val2017\.json"):
        read_coco("val", tmp_path)


def test_limit_keeps_the_first_images_and_every_class(tmp_path):
    annotations = [annotation(image_id=2, category_id=2), annotation((1, 2, 3, 4), image_id=7)]
    write_roboflow(tmp_path / "val", coco_labels(annotations, (7, 2), ((1, "cat"), (2, "dog"))))
    (tmp_path / "val/2.jpg").unlink()
    dataset = read_coco("val", tmp_path, limit=1)
    assert (dataset.image_ids.tolist(), dataset.starts.tolist()) == ([7], [0, 1])
    assert (dataset.boxes.tolist(), dataset.classes) == ([[1, 2, 3, 4]], ("cat", "dog"))


def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path):
    labels = coco_labels([annotation()], categories=((1, "猫"),))
    labels["images"][0]["file_name"] = "day one\\1.jpg"
    text = json.dumps(labels, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    write_roboflow(tmp_path / "val", labels).write_bytes(text.encode("utf-8-sig"))
    dataset = read_coco("val", tmp_path)
    assert (dataset.classes, dataset.file_names.tolist()) == (("猫",), ["day one/1.jpg"])


def test_whole_numbers_may_be_written_as_floats_or_text(tmp_path):
    annotations = [annotation(image_id=1.0, iscrowd=1.0), annotation(image_id="1", category_id=1.0, iscrowd="0")]
    dataset = read_coco_labels(write_json(tmp_path / "labels.json", coco_labels(annotations)))
    assert (dataset.starts.tolist(), dataset.crowd.tolist()) == ([0, 2], [True, False])


def test_repeated_annotation_ids_and_class_names_are_kept_and_reported(tmp_path):
    labels = coco_labels([annotation(id=4), annotation(id=4)], categories=((0, "cat"), (1, "cat")))
    dataset = read_coco_labels(write_json(tmp_path / "labels.json", labels))
    assert dataset.classes == ("cat (id 0)", "cat")
    assert dataset.labels.tolist() == [1, 1]
    assert "named 'cat'" in dataset.problems[0]
    assert "annotation id 4" in dataset.problems[1]


def test_placeholder_areas_are_reported(tmp_path):
    annotations = [annotation(attributes=[], area=0), annotation((5, 5, 0, 9), area=0)]
    (no_area,) = read_coco_labels(write_json(tmp_path / "a.json", coco_labels(annotations))).problems
    assert "count as small" in no_area and no_area.endswith("(1): a.json annotations[0].")


@pytest.mark.parametrize(
    "shape",
    [
        {"bbox": [7, 5, -6, -3]},
        {"bbox": [1, 5, 6, -3], "area": -18},
        {"bbox": [7, 2, -6, 3], "area": 0},
        {"bbox": [2.5, 0.5, 3, 6], "attributes": {"rotation": 270}},
        {"bbox": [1, 2, 6, 3], "attributes": {"rotation": 0.0}, "segmentation": "not read"},
        {"segmentation": [[1, 2, 3, 2, 2, 4], [6, 5, 7, 4, 6, 3]]},
        {"bbox": [], "segmentation": [1, 2, 7, 2, 4, 5]},
        {"bbox": [0, 0, 0, 0], "area": 0, "segmentation": [[1, 2, 7, 2, 4, 5]]},
        {"bbox": None, "segmentation": {"size": [10, 8], "counts": [12, 3, 47, 3, 15]}},
    ],
)
def test_every_shape_gives_the_box_around_it(tmp_path, shape):
    labels = coco_labels([{"image_id": 1, "category_id": 1, **shape}])
    dataset = read_coco_labels(write_json(tmp_path / "a.json", labels))
    assert (dataset.boxes.tolist(), dataset.areas.tolist()) == ([[1, 2, 6, 3]], [18])


def test_a_square_turned_by_an_eighth_is_as_wide_as_its_diagonal(tmp_path):
    labels = coco_labels([annotation((20, 20, 10, 10), attributes={"rotation": 45})])
    (box,) = read_coco_labels(write_json(tmp_path / "a.json", labels)).boxes.tolist()
    assert box == pytest.approx([17.929, 17.929, 14.142, 14.142], abs=1e-3)


def test_file_names_are_found_however_they_are_spelled(tmp_path):
    on_disk = {
        "day/a.jpg": "Day/A.JPG",
        "my%20b.jpg": "my b.jpg",
        "\xe9.jpg": "e\u0301.jpg",
        "100%25.jpg": "100%25.jpg",
    }
    labels = coco_labels([], image_ids=range(4))
    for image, (written, name) in zip(labels["images"], on_disk.items(), strict=True):
        image["file_name"] = written
        write_image(tmp_path / "VAL" / name)
    write_json(tmp_path / "Annotations/Instances_Val.JSON", labels)
    assert read_coco("val", tmp_path).file_names.tolist() == list(on_disk.values())


def test_deep_nesting_is_refused_by_name(tmp_path):
    (tmp_path / "a.json").write_text('{"info": ' + "[" * 200_000)
    with pytest.raises(UserError, match=r"a\.json is nested too deeply"):
        read_coco_labels(tmp_path / "a.json")


def test_missing_images_are_listed_up_front(tmp_path):
    write_json(tmp_path / "val/_annotations.coco.json", coco_labels([], image_ids=(1, 2, 3)))
    write_image(tmp_path / "val/2.jpg")
    with pytest.raises(UserError, match=r"lacks images \(2\): 1\.jpg, 3\.jpg"):
        read_coco("val", tmp_path)


def test_an_unstated_size_is_measured(tmp_path):
    labels = coco_labels([annotation()])
    del labels["images"][0]["width"]
    write_roboflow(tmp_path / "val", labels)
    assert read_coco("val", tmp_path).sizes.tolist() == [[80, 60]]


@pytest.mark.parametrize(
    ("labels", "named"),
    [
        (coco_labels([annotation(image_id=8)]), "image_id 8"),
        (coco_labels([annotation(category_id=8)]), "category_id 8"),
        (coco_labels([annotation((1, 2, 3))]), "(1.0, 2.0, 3.0) at annotations[0]"),
        (coco_labels([annotation((), segmentation=[])]), "no bbox of four numbers"),
        (coco_labels([annotation((1, 2, 3, float("nan")))]), "NaN"),
        (coco_labels([annotation((1, 2, 3, "inf"))]), "inf"),
        (coco_labels([]) | {"images": [{"id": 4, "file_name": "a"}, {"id": "4", "file_name": "b"}]}, "image id 4"),
        (coco_labels([], categories=((3, "cat"), (3, "dog"))), "category id 3"),
        (coco_labels([], image_ids=()), "empty"),
        ({"images": [], "categories": []}, "field `annotations`"),
        ([annotation(score=1)], "got `array`"),
    ],
)
def test_a_malformed_file_is_refused_by_name(tmp_path, labels, named):
    with pytest.raises(UserError, match=r"labels\.json") as refusal:
        read_coco_labels(write_json(tmp_path / "labels.json", labels))
    assert named in str(refusal.value).replace(str(tmp_path), "")
    assert len(str(refusal.value).splitlines()) <= 2


def test_wrong_arguments_are_refused_by_name(tmp_path):
    with pytest.raises(UserError, match=r"nowhere is not a folder.\n.*anchorlab download coco"):
        read_coco("train", tmp_path / "nowhere")
    with pytest.raises(UserError, match=r"no test split.*\n.*anchorlab download coco"):
        read_coco("test", tmp_path)
    with pytest.raises(UserError, match="'trainval'"):
        read_coco("trainval", tmp_path)
    with pytest.raises(UserError, match="limit is -1"):
        read_coco("train", tmp_path, limit=-1)
    with pytest.raises(UserError, match=r"absent\.json"):
        read_coco_labels(tmp_path / "absent.json")


def test_real_roboflow_export(real_data):
    dataset = read_coco("train", real_data / "voc2007-small")
    assert (len(dataset), len(dataset.boxes)) == (3519, 10763)


@pytest.mark.parametrize("rotation", ["left", True, [0, 0, 1]])
def test_a_rotation_that_is_no_angle_is_the_user_s_own_attribute(tmp_path, rotation):
    labels = coco_labels([annotation((10, 20, 20, 30), attributes={"rotation": rotation})])
    assert read_coco_labels(write_json(tmp_path / "labels.json", labels)).boxes.tolist() == [[10, 20, 20, 30]]
