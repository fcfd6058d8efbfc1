import json

import pytest
from helpers import run
from label_files import annotation, coco_labels, voc_object, write_image, write_json, write_roboflow, write_text
from PIL import Image

from detectors.data import read_coco, read_voc, read_yolo
from detectors.data.checks import box_problems, shared_images


def inspected(folder, *overrides):
    return json.loads(run("inspect", *overrides, f"output_dir={folder}/out", "--json").stdout)


def test_every_problem_is_listed_and_the_rest_is_counted(tmp_path):
    annotations = [annotation((70, 0, 20, 20))] * 7 + [annotation(iscrowd=1), annotation(image_id=404)]
    labels = coco_labels([*annotations, annotation((0, 0, 9, 30), 5)], image_ids=(1, 2, 3, 4, 5))
    labels["images"][4]["width"] = 200
    train = write_roboflow(tmp_path / "my [set]/train", labels).parent
    write_roboflow(tmp_path / "my [set]/valid", coco_labels([], image_ids=(9,), categories=((1, "Cat "),)))
    (train / "2.jpg").unlink()
    (train / "3.jpg").write_text("not an image")
    (train / "4.jpg").write_bytes((train / "4.jpg").read_bytes()[:300])
    result = inspected(tmp_path, "data=coco", f"data.root={train.parent}")

    assert (result["classes"], result["usable"]) == (["cat", "Cat "], False)
    counts = {name: [split[key] for key in ("images", "boxes", "ignored")] for name, split in result["splits"].items()}
    assert counts == {"train": [5, 9, 1], "val": [1, 0, 0]}
    assert list(result["splits"]["train"]["by_aspect_ratio"].values()) == [1, 0, 7, 0, 0]
    for words in [
        ("image_id 404 at annotations[8]",),
        ("lacks", "2.jpg"),
        ("Cannot read", "3.jpg"),
        ("Cannot read", "4.jpg"),
        ("5.jpg is 80x60 but stated as 200x60",),
        ("clipped", "(7)", "annotations[6]"),
        ("repeat", "(6)", "annotations[1]"),
        ("case or spaces", "'cat', 'Cat '"),
        ("both train and val", "9.jpg"),
    ]:
        assert sum(all(word in problem for word in words) for problem in result["problems"]) == 1, words
    with Image.open(tmp_path / "out/train.jpg") as sheet:
        assert sheet.getpixel((200, 200)) == pytest.approx((255, 0, 0), abs=10)


def test_all_bad_rows_are_shown_not_only_the_first(tmp_path):
    for name in "ab":
        write_image(tmp_path / f"set/{name}.jpg")
        write_text(tmp_path / f"set/{name}.txt", "0 0.5 0.5 0.1 0.1\n0 0.5\nzero 0.5 0.5 0.1 0.1")
    shown = run("inspect", "data=yolo", "data.root=set", cwd=tmp_path).stdout
    assert all(f"{name}.txt:{line}: " in shown for name in "ab" for line in (2, 3))


def test_a_root_with_no_data_is_an_error_that_names_the_download(tmp_path):
    done = run("inspect", "data=coco", cwd=tmp_path, check=False)
    assert done.returncode and "anchorlab download coco" in done.stderr and "Traceback" not in done.stderr


def test_odd_boxes_are_named_by_file_and_line(tmp_path):
    corners = [(0, 0, 80, 60), (5, 5, 5, 9), (90, 0, 99, 9), (-3, 0, 9, 9), (0.1, 0.1, 0.5, 0.5), (0, 0, 80, 60)]
    objects = [voc_object(corners=each) for each in corners] + [voc_object("dog", corners[0])]
    write_text(tmp_path / "val/a.xml", "\n".join(["<annotation><!-- <object> -->", *objects, "</annotation>"]))
    write_image(tmp_path / "val/a.jpg")
    places = [problem.partition("): ")[2] for problem in box_problems(read_voc("val", tmp_path))]
    assert places == ["val/a.xml:3, val/a.xml:4.", "val/a.xml:5.", "val/a.xml:6.", "val/a.xml:7."]


def test_inspecting_from_inside_a_set_does_not_add_to_it(tmp_path):
    for name in "abc":
        write_image(tmp_path / f"images/{name}.jpg")
        write_text(tmp_path / f"labels/{name}.txt", "0 0.5 0.5 0.1 0.1")
    before = read_yolo("train", tmp_path).fingerprint()
    run("inspect", "data=yolo", "data.root=.", cwd=tmp_path)
    assert (tmp_path / ".inspect/train.jpg").is_file()
    assert read_yolo("train", tmp_path).fingerprint() == before


def test_a_shared_image_is_found_when_its_name_is_absolute(tmp_path):
    image, labels = tmp_path / "pool/1.jpg", coco_labels([])
    write_image(image)
    labels["images"][0]["file_name"] = str(image)
    for split in ("train", "val"):
        write_json(tmp_path / f"{split}.json", labels)
    assert shared_images(read_coco("train", tmp_path), read_coco("val", tmp_path)) == [str(image)]
