import pytest
from label_files import voc_object, write_image, write_text

from detectors.data import read_voc
from detectors.errors import UserError

SIZE = "<size><width>80</width><height>60</height></size>"


def write_voc(root, contents, **splits):
    """`contents` maps an image's name to what its <annotation> holds."""
    (root / "Annotations").mkdir(parents=True)
    (root / "ImageSets/Main").mkdir(parents=True)
    for stem, content in contents.items():
        (root / f"Annotations/{stem}.xml").write_text(f"<annotation>\n{content}\n</annotation>", encoding="utf-8")
        write_image(root / f"JPEGImages/{stem}.jpg")
    for split, stems in (splits or {"val": contents}).items():
        (root / f"ImageSets/Main/{split}.txt").write_text("\n".join(stems) + "\n\n", encoding="utf-8")


def test_corners_are_read_as_written_and_parts_are_not_objects(tmp_path):
    head = voc_object("head", (1, 1, 2, 2), tag="part")
    person = voc_object("person", (10.5, 20, 30, 50.25), extra=head)
    write_voc(tmp_path, {"007": SIZE + person + voc_object(extra="<difficult>1</difficult>"), "empty": ""})
    dataset = read_voc("val", tmp_path)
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
        assert read_voc("val", root).image_ids.tolist() == ["a"]
    write_voc(tmp_path / "VOCdevkit/VOC2012", {"a": voc_object()})
    with pytest.raises(UserError, match="VOC2007, VOC2012"):
        read_voc("train", tmp_path / "VOCdevkit")


@pytest.mark.parametrize("lists", [{"trainval": "ab", "val": "b", "test": "c"}, {"val": "b", "test": "c"}])
def test_without_a_train_list_training_takes_what_val_and_test_leave(tmp_path, lists):
    write_voc(tmp_path, dict.fromkeys("abc", ""), **lists)
    assert read_voc("train", tmp_path).image_ids.tolist() == ["a"]


@pytest.mark.parametrize(
    ("xml_folder", "image_folder"),
    [
        ("{}", "{}"),
        ("{}/Annotations", "{}/JPEGImages"),
        ("Annotations/{}", "JPEGImages/{}"),
        ("annotations/{}", "images/{}"),
        ("{}_boxes", "{}_frames"),
    ],
)
def test_folders_name_the_splits_and_equal_names_stay_apart(tmp_path, xml_folder, image_folder):
    for split, width in (("train", 70), ("Valid", 90)):
        write_text(tmp_path / xml_folder.format(split) / "a.xml", f"<annotation>{voc_object(split)}</annotation>")
        write_image(tmp_path / image_folder.format(split) / "a.PNG", (width, 60))
    train, val = read_voc("train", tmp_path), read_voc("val", tmp_path)
    assert train.classes == val.classes == ("Valid", "train")
    assert [(each.labels.tolist(), each.sizes.tolist()) for each in (train, val)] == [
        ([1], [[70, 60]]),
        ([0], [[90, 60]]),
    ]


def test_files_that_are_left_out_are_reported(tmp_path):
    write_voc(tmp_path, {"a": "", "b": "", "unlisted": ""}, train=["b"], val=["JPEGImages/a.jpg"])
    write_image(tmp_path / "JPEGImages/unlabelled.jpg")
    first, second = read_voc("val", tmp_path).problems
    assert "unlisted.xml" in first and "unlabelled.jpg" in second


def test_xml_files_beside_the_set_are_reported(tmp_path):
    write_voc(tmp_path / "first", {"a": voc_object()})
    write_text(tmp_path / "second/b.xml", f"<annotation>{voc_object()}</annotation>")
    (problem,) = read_voc("val", tmp_path).problems
    assert problem.endswith("are left out (1): second/b.xml.")


@pytest.mark.parametrize(
    "shape",
    [
        "<bndbox><xmin>30</xmin><ymin>50</ymin><xmax>10</xmax><ymax>20</ymax></bndbox>",
        "<bndbox><xmin>5</xmin><ymin>25</ymin><xmax>35</xmax><ymax>45</ymax></bndbox>"
        "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>",
        "<robndbox><cx>20</cx><cy>35</cy><w>30</w><h>20</h><angle>1.570796</angle></robndbox>",
        "<polygon><x1>10</x1><y1>20</y1><x2>30</x2><y2>25</y2><x3>15</x3><y3>50</y3></polygon>",
        "<polygon><pt><x>10</x><y>20</y></pt><pt><x>30</x><y>25</y></pt><pt><x>15</x><y>50</y></pt></polygon>",
    ],
)
def test_every_shape_gives_the_box_around_it(tmp_path, shape):
    write_voc(tmp_path, {"a": f"<object><name>cat</name>{shape}</object>"})
    assert read_voc("val", tmp_path).boxes.tolist() == [[10, 20, 20, 30]]


@pytest.mark.parametrize("encoding", ["GBK", "Shift_JIS", "Big5", "UTF-16"])
def test_xml_is_read_in_the_encoding_that_it_declares(tmp_path, encoding):
    write_voc(tmp_path, {"a": ""})
    text = f"<annotation>{voc_object('馬')}</annotation>"
    (tmp_path / "Annotations/a.xml").write_text(f'<?xml version="1.0" encoding="{encoding}"?>{text}', encoding)
    assert read_voc("val", tmp_path).classes == ("馬",)
    (tmp_path / "Annotations/a.xml").write_text(text, "GBK")
    with pytest.raises(UserError, match=r"a\.xml:1 is not in the encoding"):
        read_voc("val", tmp_path)


def test_one_name_typed_on_different_systems_is_one_class(tmp_path):
    names = ("caf\xe9 cup", "cafe\u0301 cup", "caf\xe9\xa0cup")
    write_voc(tmp_path, {"a": "".join(map(voc_object, names))})
    assert read_voc("val", tmp_path, reader_version=2).classes == names[:1]


def test_an_entity_brings_in_no_other_file(tmp_path):
    write_voc(tmp_path, {"a": ""})
    other = write_text(tmp_path / "other.md", "cat")
    header = f'<!DOCTYPE annotation [<!ENTITY name SYSTEM "{other.as_uri()}">]>'
    write_text(tmp_path / "Annotations/a.xml", f"{header}<annotation>{voc_object('&name;')}</annotation>")
    with pytest.raises(UserError, match=r"a\.xml: Entity"):
        read_voc("val", tmp_path)


def test_folders_and_suffixes_may_have_any_case(tmp_path):
    for name in "ab":
        write_text(tmp_path / f"voc/annotations/{name}.XML", f"<annotation>{voc_object()}</annotation>")
        write_image(tmp_path / f"voc/jpegimages/{name.upper()}.JPG")
    write_text(tmp_path / "voc/imagesets/main/Val.TXT", "b")
    val = read_voc("val", tmp_path, reader_version=2)
    assert (val.image_ids.tolist(), val.file_names.tolist(), val.held_out) == (["b"], ["B.JPG"], False)


def test_a_list_may_have_comments_and_images_with_no_xml(tmp_path):
    write_voc(tmp_path, {"a #1": voc_object(), "c": ""}, val=["# chosen by day", "a #1", "b  # no cat", "#c"])
    write_image(tmp_path / "JPEGImages/b.png")
    dataset = read_voc("val", tmp_path)
    assert (dataset.file_names.tolist(), dataset.starts.tolist()) == (["a #1.jpg", "b.png"], [0, 1, 1])


def test_files_saved_on_windows_or_macos_read_like_clean_ones(tmp_path):
    write_voc(tmp_path, {"my photo": SIZE + voc_object("猫"), "b": ""})
    clean = read_voc("val", tmp_path)
    for path in (tmp_path / "Annotations/my photo.xml", tmp_path / "ImageSets/Main/val.txt"):
        path.write_text(path.read_text(encoding="utf-8"), encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "Annotations/._b.xml").write_bytes(b"\0\5\26\7")
    assert read_voc("val", tmp_path).fingerprint() == clean.fingerprint()


def test_an_image_is_found_by_its_stem_and_then_by_filename(tmp_path):
    write_voc(tmp_path, {"a": "<filename>b.jpg</filename>", "b": "", "c": r"<filename>day\x.jpg</filename>"})
    (tmp_path / "JPEGImages/c.jpg").unlink()
    with pytest.raises(UserError, match=r"lacks images \(1\): day/x\.jpg"):
        read_voc("val", tmp_path)
    write_image(tmp_path / "JPEGImages/day/x.jpg")
    assert read_voc("val", tmp_path).file_names.tolist() == ["a.jpg", "b.jpg", "day/x.jpg"]


def test_an_image_listed_twice_is_read_once_and_reported(tmp_path):
    write_voc(tmp_path, {"a": voc_object()}, val=["a", "a"])
    dataset = read_voc("val", tmp_path)
    assert len(dataset) == 1
    assert "read once (1): a" in dataset.problems[0]


def test_a_listed_image_that_has_no_file_at_all_is_named(tmp_path):
    write_voc(tmp_path, {"a": ""}, val=["a", "gone"])
    with pytest.raises(UserError, match=r"no single XML file or image \(1\): gone"):
        read_voc("val", tmp_path)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("<object>", "line 3"),
        (voc_object(name=""), "no <name>"),
        (voc_object(corners=("1,5", 2, 3, 4)), "xmin> is '1,5'"),
        (voc_object(corners=(1, 2, 3, "nan")), "ymax> is 'nan'"),
        ("<object><name>cat</name></object>", "no <bndbox>"),
        (voc_object(extra="<difficult>maybe</difficult>"), "'maybe'"),
        (voc_object() + voc_object(tag="Object"), "no <object> of its own"),
        (voc_object().replace("</object>", "<bndbox/></object>"), "no <object> of its own"),
    ],
)
def test_malformed_xml_is_refused_by_name(tmp_path, content, named):
    write_voc(tmp_path, {"a": content})
    with pytest.raises(UserError, match=rf"a\.xml(:2)?: .*{named}"):
        read_voc("val", tmp_path)


def test_real_blood_cells(real_data):
    splits = [read_voc(split, real_data / "bccd") for split in ("train", "val", "test")]
    assert [len(split) for split in splits] == [205, 87, 72]
    assert sum((split.areas == 0).sum() for split in splits) == 2


def test_deep_nesting_is_refused_by_name(tmp_path):
    write_voc(tmp_path, {"a": "<a>" * 100_000 + "</a>" * 100_000})
    with pytest.raises(UserError, match=r"a\.xml is nested too deeply"):
        read_voc("val", tmp_path)


def test_a_listed_id_may_have_a_hash_sign(tmp_path):
    write_voc(tmp_path, dict.fromkeys(("#1", "lot # 2", "c"), voc_object()), val=["#1", "lot # 2", "#c"])
    assert read_voc("val", tmp_path).image_ids.tolist() == ["#1", "lot # 2"]


def test_a_rotation_in_words_is_the_user_s_own_attribute(tmp_path):
    attribute = "<attributes><attribute><name>rotation</name><value>left</value></attribute></attributes>"
    write_voc(tmp_path, {"a": voc_object(extra=attribute)})
    assert read_voc("val", tmp_path).boxes.tolist() == [[10, 20, 20, 30]]
