"""`anchorlab predict` and `detectors.load`, against eval.py and on the folders that people have."""

import json
import shutil
import subprocess
import sys
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import ROOT, TINY
from PIL import ExifTags, Image

import detectors
from detectors.cli.main import main
from detectors.data import generate_shapes
from detectors.errors import UserError
from detectors.inference import trained
from detectors.runs.checkpoints import Checkpoint

SIZES = [(64, 64), (150, 100), (90, 160), (200, 50), (64, 64), (40, 30), (600, 450)]  # on all three canvases
SHAPES = generate_shapes("val", limit=len(SIZES))


def anchorlab(*arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["anchorlab", *map(str, arguments)])
        main()


def read(path):
    return json.loads(path.read_text())


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def picture(index=1):
    return SHAPES.read_image(index, SIZES[index])


def assert_same(found, expected):
    assert len(found) and found.names == expected.names
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=0.01)
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-5)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("predict") / "run"
    anchorlab("train", *TINY, "recipe.epochs=8", "head.levels=[3,4]", "head.predictor.depth=1", f"output_dir={folder}")
    return folder


@pytest.fixture(scope="module")
def detector(run):
    return detectors.load(run)


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "my photos [née]"
    (folder / "sub").mkdir(parents=True)
    for index, name in enumerate(["a.jpg", "a.png", "sub/a.JPG"]):
        picture(index).save(folder / name)
    return folder


@pytest.fixture
def predict(run, photos, tmp_path, capsys):
    """Gives the summary, and what was said beside it. Later arguments win."""

    def predict(*arguments):
        capsys.readouterr()
        anchorlab(
            "predict", f"checkpoint={run}", f"source={photos}", f"output_dir={tmp_path}/out", "--json", *arguments
        )
        printed = capsys.readouterr()
        return json.loads(printed.out), printed.err

    return predict


def test_detections_are_evals(run, detector, predict, tmp_path):
    data, names = tmp_path / "data", [f"{index}.jpg" for index in range(len(SIZES))]
    (data / "val").mkdir(parents=True)
    for index, name in enumerate(names):
        picture(index).save(data / "val" / name)
    labels = {
        "images": [{"id": 10 + index, "file_name": name} for index, name in enumerate(names)],
        "categories": [{"id": 7 * label, "name": name} for label, name in enumerate(detector.classes)],
        "annotations": [{"id": 1, "image_id": 10, "category_id": 0, "bbox": [1, 1, 9, 9]}],
    }
    (data / "val.json").write_text(json.dumps(labels))
    settings = "test.nms_iou=0.4", "test.max_detections=30"
    anchorlab("eval", f"checkpoint={run}", "data=coco", f"data.root={data}", f"output_dir={tmp_path}/eval", *settings)
    summary, _ = predict(f"source={data}/val", *settings)

    scored = [
        row | {"image_id": names[row["image_id"] - 10], "category_id": detector.classes[row["category_id"] // 7]}
        for row in read(tmp_path / "eval/detections.json")
    ]
    assert {row["image_id"] for row in scored} == set(names)
    assert read(tmp_path / "out/detections.json") == scored
    assert (summary["images"], summary["detections"]) == (len(names), len(scored))


def test_paths_pictures_and_arrays_agree_alone_or_together(detector, photos):
    alone = detector(photos / "a.png")
    assert (alone.boxes[:, 2:] <= np.array(SIZES[1]) + 0.01).all() and alone.boxes[:, 2].max() > 100
    others = [str(photos / "a.png"), picture(), picture().convert("RGBA"), np.asarray(picture())]
    for found in detector([picture(2), *others])[1:]:
        assert_same(found, alone)
    assert alone.above(alone.scores[2]).names == alone.names[:3] and detector([]) == []


def test_a_videos_reused_frame_is_read_before_it_changes(detector):
    def frames(frame):
        for index in (0, 4):
            frame[:] = np.asarray(picture(index))
            yield frame

    first, second = detector(frames(np.empty((64, 64, 3), np.uint8)))
    assert_same(first, detector(picture(0)))
    assert_same(second, detector(picture(4)))


@pytest.mark.parametrize("image", [np.zeros((9, 9, 3)), np.zeros((3, 9, 9), np.uint8), "absent.jpg"])
def test_what_is_no_image_is_refused(detector, image):
    with pytest.raises(UserError, match=r"uint8 \[height, width, 3\]|absent.jpg"):
        detector(image)


@pytest.mark.parametrize("name", ["turned.png", "turned.tif"])
def test_a_turned_photo_is_read_and_drawn_upright(detector, predict, tmp_path, name):
    tag, upright = Image.Exif(), picture().resize((64, 48))  # resized no further, which rounds by direction
    tag[ExifTags.Base.Orientation] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / name, exif=tag)
    with Image.open(tmp_path / name) as opened:
        for found in detector([tmp_path / name, opened]):
            assert_same(found, detector(upright))
    predict(f"source={tmp_path / name}", "threshold=1", "draw_size=null")
    with Image.open(tmp_path / "out/drawn" / name) as drawn:
        assert ExifTags.Base.Orientation not in drawn.getexif() and np.array_equal(drawn, upright)


def test_a_large_image_is_drawn_smaller_with_its_box_in_place(detector, predict, tmp_path):
    picture(6).save(tmp_path / "large.png")
    best = detector(picture(6))
    summary, _ = predict(f"source={tmp_path}/large.png", "draw_size=300", f"threshold={best.scores[:2].mean()}")
    assert sum(summary["above_threshold"].values()) == summary["above_threshold"][best.names[0]] == 1
    with Image.open(tmp_path / "out/drawn/large.png") as drawn:
        inked = (np.asarray(drawn) != picture(6).resize((300, 225), Image.Resampling.BILINEAR)).any(2)
    rows, columns = np.nonzero(inked)
    assert (columns.min(), rows.max()) == pytest.approx(best.boxes[0, [0, 3]] / 2, abs=1.5)


def test_broken_images_and_other_files_are_reported_and_cost_nothing(predict, photos, tmp_path):
    predict(f"output_dir={tmp_path}/clean")
    (photos / "0 cut.png").write_bytes((photos / "a.png").read_bytes()[:-200])  # its header is whole
    (photos / "empty.jpg").touch()
    (photos / "notes.txt").touch()
    summary, said = predict()
    assert (list(summary["unreadable"]), summary["not_images"]) == (["0 cut.png", "empty.jpg"], ["notes.txt"])
    assert all(name in said for name in ("0 cut.png", "empty.jpg", "notes.txt"))
    assert read(tmp_path / "out/detections.json") == read(tmp_path / "clean/detections.json")
    assert contents(tmp_path / "out/drawn").keys() == {"a.jpg", "a.png", "sub/a.JPG"}
    with Image.open(tmp_path / "out/drawn/a.png") as drawn:
        assert drawn.size == (512, 341)
    with pytest.raises(SystemExit, match="No image of"):
        predict(f"source={photos}/empty.jpg")


@pytest.mark.parametrize("inside", ["", "found"])
def test_a_second_run_inside_the_source_replaces_only_its_own_files(predict, photos, inside):
    originals, output = contents(photos), photos / inside
    first, _ = predict(f"output_dir={output}")
    after_first = contents(photos)
    assert predict(f"output_dir={output}")[0] == first and contents(photos) == after_first
    assert originals.items() <= after_first.items()

    (output / "drawn/mine.png").write_text("mine")
    predict(f"source={photos}/a.png", f"output_dir={output}")
    assert contents(output / "drawn").keys() == {"a.png", "mine.png"}


def test_files_of_a_run_or_of_the_user_are_never_overwritten(run, predict, photos, tmp_path):
    predict()
    for name in ("results/detections.json", "art/drawn/a.png"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("mine")
    before = contents(tmp_path), contents(run)
    for argument, cause in [
        (f"output_dir={run}", "training run"),
        (f"output_dir={tmp_path}/results", "detections.json exists"),
        (f"output_dir={tmp_path}/art", "a.png exists"),
        (f"source={tmp_path}/out/drawn", "drawings go"),
    ]:
        with pytest.raises(SystemExit, match=cause):
            predict(argument)
    assert (contents(tmp_path), contents(run)) == before


def with_limit(run, max_detections, folder):
    replace(Checkpoint.load(run), max_detections=max_detections).save(folder / "crowded.pt")
    return folder / "crowded.pt"


def test_the_threshold_and_the_limit_come_from_the_checkpoint(run, predict, tmp_path):
    anchorlab("eval", f"checkpoint={run}", f"output_dir={tmp_path}/eval")
    best = read(tmp_path / "eval/metrics.json")["details"]["best_f1"]["threshold"]
    assert predict(f"checkpoint={run}/checkpoints/last.pt", "draw=false")[0]["threshold"] == best
    assert not (tmp_path / "out/drawn").exists()
    alone = shutil.copy(run / "checkpoints/last.pt", tmp_path)
    assert predict(f"checkpoint={alone}")[0]["threshold"] == best != 0.3

    crowded = with_limit(run, 150, tmp_path)
    assert [len(detectors.load(each, nms_iou=1)(picture(0))) for each in (run, crowded)] == [100, 150]


def test_only_a_few_batches_of_a_long_stream_are_held(run, monkeypatch):
    alive, shrink = weakref.WeakValueDictionary(), trained.TrainedDetector._shrink

    def watched(self, image):
        shrunk = shrink(self, image)
        alive[id(shrunk.image)] = shrunk.image
        return shrunk

    monkeypatch.setattr(trained.TrainedDetector, "_shrink", watched)
    held = [len(alive) for _ in detectors.load(run, batch_size=2).stream([picture()] * 30)]
    assert len(held) == 30 and 0 < max(held) <= 16


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("source=null", "Give checkpoint=RUN and source"),
        ("source=absent", "absent does not exist"),
        (f"source={ROOT}/configs", "holds no images"),
        ("threshold=30", "from 0 to 1"),
        ("draw_size=0", "draw_size=0"),
        ("test.max_detections=0", "max_detections=0"),
    ],
)
def test_a_mistake_is_named(predict, argument, cause):
    with pytest.raises(SystemExit, match=cause):
        predict(argument)


def test_the_package_and_the_help_import_no_torch():
    code = "import sys; from detectors.cli import export, main, predict; main.main(); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, "--help"], check=True, capture_output=True)


def test_a_tensor_is_one_image_and_channels_first_is_refused(run):
    detector, pixels = detectors.load(run), torch.from_numpy(np.array(picture(0)))
    np.testing.assert_array_equal(detector(pixels).scores, detector(pixels.numpy()).scores)
    with pytest.raises(UserError, match="height, width"):
        detector(pixels.permute(2, 0, 1))


def test_a_typed_setting_replaces_only_itself_on_a_crowded_run(run, tmp_path):
    crowded = with_limit(run, 600, tmp_path)
    own = detectors.load(crowded).test_config
    assert own.candidates == 6 * detectors.load(run).test_config.candidates
    assert detectors.load(crowded, max_detections=600).test_config == own
    assert detectors.load(crowded, candidates=700).test_config.candidates == 700
