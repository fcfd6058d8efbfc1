"""A run is its config, its data's labels and pixels, its starting weights and the user's own code."""

import json
import os
import shutil
from dataclasses import replace

import pytest
from helpers import ONE_STEP, write_set

from detectors.data import fingerprint, read_yolo
from detectors.runs.checkpoints import Checkpoint
from detectors.runs.provenance import module_digests


def pixels(root):
    return [fingerprint.pixel_fingerprint(read_yolo(split, root)) for split in ("train", "val")]


@pytest.fixture
def reads(monkeypatch):
    """The files that are hashed. New ones count as old enough to remember."""
    paths, digest = [], fingerprint._digest
    monkeypatch.setattr(fingerprint, "_digest", lambda path: paths.append(path) or digest(path))
    monkeypatch.setattr(fingerprint, "CLOCK_TICK", -(10**9))
    return paths


def test_a_file_is_read_again_only_once_it_has_changed(tmp_path, reads):
    root = write_set(tmp_path / "set", range(10))
    first = pixels(root)
    assert pixels(root) == first and len(reads) == 10
    assert pixels(shutil.copytree(root, tmp_path / "copy")) == first

    before = (root / "3.bmp").stat()
    write_set(root, [3], brightness=254)
    os.utime(root / "3.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))  # as `cp -p` and `tar` would
    assert (root / "3.bmp").stat().st_size == before.st_size
    reads.clear()
    assert pixels(root) != first and reads == [os.fsencode(root / "3.bmp")]


def test_a_damaged_or_unusable_cache_changes_nothing(tmp_path, reads, monkeypatch):
    root = write_set(tmp_path / "set", range(5))
    monkeypatch.setenv("ANCHORLAB_CACHE", str(tmp_path / "cache"))
    first = pixels(root)
    (record,) = (path for path in (tmp_path / "cache/digests").iterdir() if not path.suffix)
    record.write_bytes(record.read_bytes()[:50])
    assert pixels(root) == first
    monkeypatch.setenv("ANCHORLAB_CACHE", str(root / "0.txt"))
    assert pixels(root) == first


def test_a_darkened_copy_is_other_data_and_a_moved_one_is_not(call, tmp_path):
    command = ["train", "data=yolo", *ONE_STEP, "output_dir=run"]
    call(*command, f"data.root={write_set(tmp_path / 'set', range(5))}")
    assert "Skipping" in call(*command, f"data.root={(tmp_path / 'set').rename(tmp_path / 'moved')}").err
    assert "Skipping" in call("train", "resume=run", "data.root=moved").err
    with pytest.raises(SystemExit, match=r"other data.*images differ"):
        call(*command, f"data.root={write_set(tmp_path / 'dark', range(5), brightness=20)}")


def test_other_starting_weights_are_another_run(call, tmp_path):
    command = ["train", "data.limit=2", *ONE_STEP]
    call(*command, "output_dir=first")
    source = Checkpoint.load(tmp_path / "first")
    tuning = [*command, "init_from=first", "output_dir=tuned"]
    call(*tuning)
    assert "Skipping" in call(*tuning).err
    halved = {key: x / 2 for key, x in source.weights.items()}
    replace(source, weights=halved).save(tmp_path / "first/checkpoints/last.pt")
    with pytest.raises(SystemExit, match="the file of init_from has changed"):
        call(*tuning)
    shutil.rmtree(tmp_path / "first")
    assert "Skipping" in call(*tuning).err


ASSIGNER = """
import numpy
from detectors.heads import ATSSAssigner
from own_parts.constants import TOP_K

def make(top_k):
    return ATSSAssigner(TOP_K)
"""


def test_a_change_to_the_users_code_is_another_run_but_a_comment_is_not(call, tmp_path, monkeypatch):
    (tmp_path / "own_parts").mkdir()
    (tmp_path / "own_parts/assigner.py").write_text(ASSIGNER)
    constants = tmp_path / "own_parts/constants.py"
    constants.write_text("TOP_K = 9")
    monkeypatch.syspath_prepend(tmp_path)
    target = "own_parts.assigner.make"
    assert set(module_digests({"_target_": target})) == {"own_parts.assigner", "own_parts.constants"}

    command = ["train", "head=atss", f"head.assigner._target_={target}", "data.limit=2", *ONE_STEP, "output_dir=run"]
    call(*command)
    constants.write_text("TOP_K = 9  # as in the paper")
    assert "Skipping" in call(*command).err
    constants.write_text("TOP_K = 5")
    with pytest.raises(SystemExit, match=r"your module own_parts\.constants has changed"):
        call(*command)


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="other file systems refuse such names")
def test_names_that_are_not_utf8_survive_a_run_and_its_evaluation(call, tmp_path):
    root = write_set(tmp_path / os.fsdecode(b"donn\xe9es"), range(5))
    for file in list(root.iterdir()):
        file.rename(root / (os.fsdecode(b"caf\xe9") + file.name))
    command = ["train", "data=yolo", f"data.root={root}", *ONE_STEP, "output_dir=run"]
    call(*command)
    (name,) = json.loads((tmp_path / "run/held_out.json").read_text())["file_names"]
    assert (root / name).exists()
    assert "Skipping" in call(*command).err
    trained = json.loads((tmp_path / "run/metrics.json").read_text())
    assert json.loads(call("eval", "checkpoint=run", "--json").out)["AR100"] == trained["AR100"]
