from dataclasses import replace

import numpy as np
import pytest
from label_files import annotation, coco_labels, write_roboflow

from detectors.data import read_coco


def pets(root):
    annotations = [annotation(category_id=each) for each in (5, 7, 9, 5)]
    write_roboflow(root / "val", coco_labels(annotations, (1, 2), ((5, "cat"), (7, "dog"), (9, "eel"))))
    return read_coco("val", root)


def test_with_classes_relabels_by_name_and_keeps_every_object(tmp_path):
    dataset = pets(tmp_path).with_classes(["eel", "fox", "cat"])
    assert dataset.classes == ("eel", "fox", "cat", "dog")
    assert dataset.category_ids == (9, None, 5, 7)
    assert dataset.labels.tolist() == [2, 3, 0, 2]


def test_the_fingerprint_stays_the_same_from_release_to_release(tmp_path):
    """Otherwise an upgrade would refuse to resume a run."""
    assert pets(tmp_path).fingerprint() == "666934147e7320a7"


def test_fingerprint_does_not_depend_on_the_root(tmp_path):
    assert pets(tmp_path / "here").fingerprint() == pets(tmp_path / "over there").fingerprint()


@pytest.mark.parametrize(
    "change",
    [
        {"classes": ("cat", "dog", "elk")},
        {"category_ids": (1, 2, 3)},
        {"image_ids": np.array([1, 3])},
        {"file_names": np.array(["1.jpg", "other.jpg"])},
        {"sizes": np.array([[80, 60], [80, 61]])},
        {"starts": np.array([0, 3, 4])},
        {"boxes": np.array([[10, 10, 50, 50.001]] * 4)},
        {"areas": np.ones(4)},
        {"labels": np.array([0, 1, 2, 1])},
        {"ignore": np.ones(4, bool)},
        {"crowd": np.ones(4, bool)},
    ],
    ids=lambda change: next(iter(change)),
)
def test_fingerprint_sees_every_change(tmp_path, change):
    dataset = pets(tmp_path)
    assert replace(dataset, **change).fingerprint() != dataset.fingerprint()
