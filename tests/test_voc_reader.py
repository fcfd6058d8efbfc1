import pytest
from label_files import write_image

from detectors.data.voc import read_voc
from detectors.errors import UserError

SIZE = "<size><width>80</width><height>60</height></size>"


def voc_object(name="cat", corners=(10, 20, 30, 50), extra="", tag="object"):
    box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>".format(*corners)
    return f"<{tag}>{extra}<name>{name}</name>{box}</{tag}>"


def write_voc(root, contents, **splits):
    """`contents` maps an image's name to what its <annotation> holds."""
    (root / "Annotations").mkdir(parents=True)
    (root / "ImageSets/Main").mkdir(parents=True)
    for stem, content in contents.items():
        (root / f"Annotations/{stem}.xml").write_text(f"<annotation>\n{content}\n</annotation>", encoding="utf-8")
        write_image(root / f"JPEGImages/{stem}.jpg")
    for split, stems in (splits or {"train": contents}).items():
        (root / f"ImageSets/Main/{split}.txt").write_text("\n".join(stems) + "\n\n", encoding="utf-8")


def test_corners_are_read_as_written_and_parts_are_not_objects(tmp_path):
    head = voc_object("head", (1, 1, 2, 2), tag="part")
    person = voc_object("person", (10.5, 20, 30, 50.25), extra=head)
    write_voc(tmp_path, {"007": SIZE + person + voc_object(extra="<difficult>1</difficult>"), "empty": ""})
    dataset = read_voc("train", tmp_path)
    assert dataset.classes == ("cat", "person")
    assert dataset.image_ids.tolist() == ["007", "empty"]
    assert dataset.sizes.tolist() == [[80, 60], [80, 60]]
    assert dataset.starts.tolist() == [0, 2, 2]
    assert dataset.boxes.tolist() == [[10.5, 20, 19.5, 30.25], [10, 20, 20, 30]]
    assert dataset.areas.tolist() == [589.875, 600]
    assert dataset.labels.tolist() == [1, 0]
    assert (dataset.ignore.tolist(), dataset.crowd.tolist()) == ([False, True], [False, False])


def test_ids_are_the_same_in_every_split_and_under_a_limit(tmp_path):
    contents = {"a": voc_object("zebra"), "b": voc_object("cat"), "c": voc_object("dog")}
    write_voc(tmp_path, contents, train=["a", "b"], val=["c"])
    train, val = read_voc("train", tmp_path, limit=1), read_voc("val", tmp_path)
    assert train.classes == val.classes == ("cat", "dog", "zebra")
    assert train.category_ids == val.category_ids == (1, 2, 3)
    assert (train.labels.tolist(), val.labels.tolist()) == ([2], [1])


def test_a_devkit_with_one_set_is_read_and_one_with_two_refused(tmp_path):
    write_voc(tmp_path / "VOCdevkit/VOC2007", {"a": voc_object()})
    for root in (tmp_path, tmp_path / "VOCdevkit"):
        assert read_voc("train", root).image_ids.tolist() == ["a"]
    write_voc(tmp_path / "VOCdevkit/VOC2012", {"a": voc_object()})
    with pytest.raises(UserError, match="VOC2007, VOC2012"):
        read_voc("train", tmp_path / "VOCdevkit")


def test_trainval_never_stands_in_for_train(tmp_path):
    write_voc(tmp_path, {"a": "", "b": ""}, trainval=["a", "b"], val=["b"])
    with pytest.raises(UserError, match=r"train\.txt is missing"):
        read_voc("train", tmp_path)


def test_files_saved_on_windows_or_macos_read_like_clean_ones(tmp_path):
    write_voc(tmp_path, {"my photo": SIZE + voc_object("猫"), "b": ""})
    clean = read_voc("train", tmp_path)
    for path in (tmp_path / "Annotations/my photo.xml", tmp_path / "ImageSets/Main/train.txt"):
        path.write_text(path.read_text(encoding="utf-8"), encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "Annotations/._b.xml").write_bytes(b"\0\5\26\7")
    assert read_voc("train", tmp_path).fingerprint() == clean.fingerprint()


def test_an_image_is_found_by_its_stem_and_then_by_filename(tmp_path):
    write_voc(tmp_path, {"a": "<filename>b.jpg</filename>", "b": "", "c": r"<filename>day\x.jpg</filename>"})
    (tmp_path / "JPEGImages/c.jpg").unlink()
    with pytest.raises(UserError, match=r"lacks 1 of 3 images: day/x\.jpg"):
        read_voc("train", tmp_path)
    write_image(tmp_path / "JPEGImages/day/x.jpg")
    assert read_voc("train", tmp_path).file_names.tolist() == ["a.jpg", "b.jpg", "day/x.jpg"]


def test_an_image_listed_twice_is_read_once_and_reported(tmp_path):
    write_voc(tmp_path, {"a": voc_object()}, train=["a", "a"])
    dataset = read_voc("train", tmp_path)
    assert len(dataset) == 1
    assert "repeats a" in dataset.problems[0]


def test_a_listed_image_without_xml_is_named(tmp_path):
    write_voc(tmp_path, {"a": ""}, train=["a", "gone"])
    with pytest.raises(UserError, match=r"lacks gone\.xml"):
        read_voc("train", tmp_path)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("<object>", "line 3"),
        (voc_object(name=""), "no <name>"),
        (voc_object(corners=("1,5", 2, 3, 4)), "xmin> is '1,5'"),
        (voc_object(corners=(1, 2, 3, "nan")), "ymax> is 'nan'"),
        ("<object><name>cat</name></object>", "xmin> is missing"),
        (voc_object(extra="<difficult>maybe</difficult>"), "'maybe'"),
    ],
)
def test_malformed_xml_is_refused_by_name(tmp_path, content, named):
    write_voc(tmp_path, {"a": content})
    with pytest.raises(UserError, match=rf"a\.xml: .*{named}"):
        read_voc("train", tmp_path)


def test_real_blood_cells(real_data):
    splits = [read_voc(split, real_data / "bccd") for split in ("train", "val", "test")]
    assert [len(split) for split in splits] == [205, 87, 72]
    assert sum((split.areas == 0).sum() for split in splits) == 2
