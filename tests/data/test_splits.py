"""What holds for every format alike."""

import json
import os
import sys

import numpy as np
import pytest
from label_files import annotation, coco_labels, voc_object, write_image, write_json, write_text
from PIL import Image

from detectors.data import duplicates, generate_shapes, read_coco, read_voc, read_yolo
from detectors.data.checks import leaks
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


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("folder", ["test_rig", "train/test_rig"])
def test_a_place_with_the_word_test_in_its_name_is_training_data(tmp_path, read, folder):
    write_in_every_format(tmp_path / folder, ["a", "b"])
    write_in_every_format(tmp_path / "val", ["c"])
    assert names_in(read("train", tmp_path, reader_version=2)) == ["a", "b"]
    assert names_in(read("test", tmp_path)) == ["a", "b"]  # as the first release read it


def photo(seed):
    pixels = np.random.default_rng(seed).integers(256, size=(6, 8, 3), dtype=np.uint8)
    return Image.fromarray(pixels).resize((80, 60), Image.Resampling.BICUBIC)


def write_photos(folder, photos):
    write_in_every_format(folder, list(photos))
    for name, image in photos.items():
        image.save(folder / f"images/{name}.jpg", quality=90)


def first_letters(dataset):
    return {name[0] for name in names_in(dataset)}


@pytest.mark.parametrize("read", READERS)
def test_a_held_out_split_parts_no_photo_from_its_copies(tmp_path, read):
    photos = {}
    for seed, letter in enumerate("abcdefghij"):
        photos[f"{letter}.rf.1"] = photos[f"{letter} copy"] = photo(seed)
        photos[f"{letter} darker"] = photo(seed).resize((40, 30)).resize((80, 60)).point(lambda value: value * 0.8)
        photos[f"{letter}.rf.2"] = photo(seed).rotate(180)
    write_photos(tmp_path, photos)
    train, val = (read(split, tmp_path, reader_version=2) for split in ("train", "val"))
    assert (len(train), len(val), len(first_letters(val))) == (32, 8, 2)
    assert not leaks({"train": train, "val": val})
    assert first_letters(read("train", tmp_path)) & first_letters(read("val", tmp_path))  # as the first release drew it


def test_a_fixed_camera_s_frames_are_parted_but_not_their_copies(tmp_path):
    photos = {}
    for place, letter in enumerate("abcdefghij"):
        photos[letter] = photos[f"{letter} copy"] = photo(0)
        photos[letter].paste("white", (7 * place, 20, 7 * place + 3, 23))
    write_photos(tmp_path, photos)
    val = read_yolo("val", tmp_path, reader_version=2)
    assert (len(val), len(first_letters(val))) == (4, 2)
    assert any("fixed camera" in problem for problem in val.problems)


def test_of_two_cameras_one_is_held_out(tmp_path):
    write_photos(
        tmp_path,
        {f"{name}{frame}": photo(ord(name)).point(lambda v, by=frame: v - by) for name in "ab" for frame in range(8)},
    )
    val = read_yolo("val", tmp_path, reader_version=2)
    assert (len(val), len(first_letters(val))) == (8, 1)


def test_duplicates_are_remembered_until_a_file_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(duplicates, "_LEAST_CACHED", 1)
    monkeypatch.setattr(duplicates, "_PAIRS_AT_ONCE", 4)
    write_photos(tmp_path, {"a": photo(0), "b": photo(1), "c": photo(0).point(lambda value: value * 0.9)})
    paths = [str(tmp_path / f"images/{name}.jpg") for name in "abc"]
    assert [len(set(each)) for each in duplicates.find_duplicates(paths)] == [3, 2, 2]
    with monkeypatch.context() as patch:
        patch.delattr(duplicates, "load_image")
        assert [len(set(each)) for each in duplicates.find_duplicates(paths)] == [3, 2, 2]
    photo(0).save(paths[1], quality=90)
    assert [len(set(each)) for each in duplicates.find_duplicates(paths)] == [2, 1, 1]


def test_a_large_set_is_grouped_without_comparing_every_pair(monkeypatch):
    random = np.random.default_rng(0)
    photos = random.integers(20, 236, (2500, 256, 3))
    thumbnails = np.vstack([photos, photos + random.integers(-15, 16, photos.shape)]).astype(np.uint8)
    monkeypatch.setattr(duplicates, "_thumbnails", lambda paths: thumbnails)
    names = list(map(str, range(5000)))
    near = duplicates.find_duplicates(names).near
    assert (len(set(near)), near[:2500].tolist()) == (2500, near[2500:].tolist())
    assert duplicates.nearest_duplicates(names[:2500], names[2500:]) == {str(n): str(n + 2500) for n in range(2500)}
    assert max(len(members) for members, _ in duplicates._neighbourhoods(thumbnails)) <= 512


def test_leaks_in_a_user_s_own_split_are_named(tmp_path):
    write_photos(tmp_path / "train", {"a": photo(0), "b": photo(1), "c.rf.1": photo(2)})
    brighter = photo(1).point(lambda value: value + 9)
    write_photos(tmp_path / "val", {"w": photo(0), "x": brighter, "c.rf.2": photo(3), "z": photo(4)})
    copies, alike = leaks({split: read_yolo(split, tmp_path) for split in ("train", "val")})
    assert "(1)" in copies and "w.jpg" in copies
    assert "(2)" in alike and "x.jpg ~" in alike and "c.rf.2.jpg ~" in alike


@pytest.mark.parametrize("read", READERS)
def test_a_limit_takes_a_sample_from_all_over_the_split(tmp_path, read):
    write_in_every_format(tmp_path / "val", [f"{letter}{number}" for letter in "ab" for number in range(10)])
    few, more = (read("val", tmp_path, limit=limit, reader_version=2) for limit in (6, 9))
    assert (len(few), first_letters(few)) == (6, {"a", "b"})
    assert set(names_in(few)) < set(names_in(more))


def test_held_out_images_are_still_found_when_a_folder_is_added_beside_theirs(tmp_path):
    write_in_every_format(tmp_path / "day", list("abcde"))
    held_out = read_yolo("val", tmp_path).file_names.tolist()
    write_in_every_format(tmp_path / "night", list("vwxyz"))
    assert read_yolo("val", tmp_path, held_out=held_out).file_names.tolist() == [f"day/images/{held_out[0]}"]


@pytest.mark.parametrize(
    ("read", "key", "value"),
    [
        *((read, "limit", 0) for read in (*READERS, generate_shapes)),
        *((read, "reader_version", 3) for read in READERS),
        (read_voc, "val_share", float("nan")),
        (read_coco, "val_share", 20),
        (read_coco, "boxes_follow", "both"),
        (read_yolo, "row_format", "pose"),
        (generate_shapes, "train_images", 0),
        (generate_shapes, "val_images", -1),
        (generate_shapes, "side", 10**6),
        (generate_shapes, "objects", (3, 1)),
        (generate_shapes, "size", (0, 2)),
        (generate_shapes, "max_aspect", float("inf")),
        (generate_shapes, "max_overlap", 30),
        (generate_shapes, "seed", -1),
    ],
)
def test_a_setting_out_of_range_is_refused_by_name(tmp_path, read, key, value):
    root = {} if read is generate_shapes else {"root": tmp_path}
    with pytest.raises(UserError, match=rf"data\.{key}"):
        read("train", **root, **{key: value})


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("read", [read_voc, read_yolo])
def test_a_latin_1_file_name_is_read_and_its_results_are_written(tmp_path, read):
    name = os.fsdecode(b"caf\xe9")
    write_in_every_format(tmp_path / "val", [name])
    assert_own_boxes_score_one(read("val", tmp_path), tmp_path)
    assert json.loads((tmp_path / "own.json").read_text("utf-8"))[0]["image_id"].endswith("caf\xe9")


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
