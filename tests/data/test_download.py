"""Every request goes to a server on the loopback address, given as the mirror."""

import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from helpers import run
from label_files import coco_labels, voc_object, write_image, write_json, write_text

from detectors.data import read_coco, read_voc
from detectors.data.download import ARCHIVES, download
from detectors.errors import UserError


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """The address at which tmp_path/served is served."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def pack(tmp_path, archive, folder):
    stem, kind = archive.split(".")
    return Path(shutil.make_archive(tmp_path / "served" / stem, kind, tmp_path / "files", folder))


def test_coco_is_fetched_and_a_second_call_takes_up_where_one_failed(tmp_path, mirror):
    for image, split in enumerate(("train2017", "val2017")):
        write_json(tmp_path / f"files/annotations/instances_{split}.json", coco_labels([], image_ids=(image,)))
        write_image(tmp_path / f"files/{split}/{image}.jpg")
    early = [pack(tmp_path, "annotations_trainval2017.zip", "annotations"), pack(tmp_path, "val2017.zip", "val2017")]
    cut = pack(tmp_path, "train2017.zip", "train2017")
    cut.write_bytes(cut.read_bytes()[:100])
    with pytest.raises(UserError, match=r"Cannot fetch .*train2017\.zip"):
        download("coco", tmp_path / "data", mirror)

    pack(tmp_path, "train2017.zip", "train2017")
    for archive in early:
        archive.unlink()
    assert "100%" in run("download", "coco", f"mirror={mirror}", cwd=tmp_path).stderr
    assert [read_coco(split, tmp_path / "data/coco").image_ids.tolist() for split in ("train", "val")] == [[0], [1]]
    assert not list((tmp_path / "data").rglob("*.zip"))


def test_voc_is_unpacked_only_if_its_checksum_is_right(tmp_path, mirror, monkeypatch):
    folder = tmp_path / "files/VOCdevkit/VOC2007"
    write_text(folder / "Annotations/a.xml", f"<annotation>{voc_object()}</annotation>")
    write_text(folder / "ImageSets/Main/val.txt", "a")
    write_image(folder / "JPEGImages/a.jpg")
    archives = {address: pack(tmp_path, address.rpartition("/")[2], "VOCdevkit") for address in ARCHIVES["voc"]}
    with pytest.raises(UserError, match="corrupted"):
        download("voc", tmp_path / "data", mirror)
    assert not list((tmp_path / "data/voc").iterdir())

    sums = {address: hashlib.md5(archive.read_bytes()).hexdigest() for address, archive in archives.items()}
    monkeypatch.setitem(ARCHIVES, "voc", sums)
    assert read_voc("val", download("voc", tmp_path / "data", mirror)).classes == ("cat",)
