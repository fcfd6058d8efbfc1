import pickle
import struct
import zlib

import numpy as np
import pytest
from label_files import annotation, coco_labels, write_image, write_json
from PIL import ExifTags, Image

from detectors.data import image_files, read_coco
from detectors.data.images import load_image, read_header
from detectors.errors import UserError

# How a camera stores an upright picture under each EXIF orientation.
STORED = {
    1: lambda pixels: pixels,
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}


def gradient(width, height):
    """Red grows to the right and green downwards, so that every turn, mirror or shift shows."""
    x, y = np.meshgrid((np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height)
    return (np.stack([x, y, 0 * x], axis=-1) * 255).round().astype(np.uint8)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_comes_out_upright(tmp_path, orientation, suffix):
    path = tmp_path / f"photo.{suffix}"
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(STORED[orientation](gradient(192, 128))).save(path, exif=exif)
    assert read_header(path).size == (192, 128)
    np.testing.assert_allclose(np.asarray(load_image(path, (24, 16)), float), gradient(24, 16), atol=8)


@pytest.mark.parametrize(
    ("mode", "stored", "suffix", "shown"),
    [
        ("L", 90, "jpg", (90, 90, 90)),
        ("1", 1, "png", (255, 255, 255)),
        ("CMYK", (0, 255, 255, 0), "jpg", (255, 0, 0)),
        ("RGBA", (0, 0, 200, 51), "png", (204, 204, 244)),
        ("LA", (0, 0), "png", (255, 255, 255)),
        ("P", (10, 20, 30), "png", (10, 20, 30)),
        ("I;16", 100 * 257, "png", (100, 100, 100)),
        ("I;16B", 100 * 257, "tif", (100, 100, 100)),
    ],
)
def test_every_mode_becomes_rgb(tmp_path, mode, stored, suffix, shown):
    Image.new(mode, (16, 16), stored).save(tmp_path / f"image.{suffix}")
    image = load_image(tmp_path / f"image.{suffix}", (4, 4))
    assert image.mode == "RGB"
    assert image.getpixel((1, 1)) == pytest.approx(shown, abs=1)


def test_shrinking_is_antialiased(tmp_path):
    stripes = np.tile(np.array([255, 0, 0, 0, 0], np.uint8), (50, 10))
    Image.fromarray(stripes).save(tmp_path / "stripes.png")
    assert load_image(tmp_path / "stripes.png", (10, 10)).getpixel((5, 5)) == pytest.approx((51, 51, 51), abs=1)


def test_fast_jpeg_decoding_does_not_move_edges(tmp_path):
    pixels = np.zeros((321, 321), np.uint8)  # one more than a multiple of 8, where a reduced decode overhangs most
    pixels[:, 280:] = 255
    Image.fromarray(pixels).save(tmp_path / "edge.jpg", quality=95)
    exact = Image.fromarray(pixels).resize((20, 20), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(np.asarray(load_image(tmp_path / "edge.jpg", (20, 20)), float)[..., 0], exact, atol=10)


@pytest.mark.parametrize("kept_share", [0, 0.1, 0.8])
def test_a_truncated_image_is_named(tmp_path, kept_share):
    path = tmp_path / "cut.jpg"
    Image.fromarray(gradient(300, 200)).save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept_share)])
    with pytest.raises(UserError, match=r"cut\.jpg"):
        load_image(path, (30, 20))


def test_float_pixels_are_refused_rather_than_clipped(tmp_path):
    Image.new("F", (4, 4), 0.5).save(tmp_path / "depth.tif")
    with pytest.raises(UserError, match=r"depth\.tif: 32-bit"):
        load_image(tmp_path / "depth.tif", (4, 4))


@pytest.mark.parametrize(("side", "allowed"), [(13_000, True), (13_100, False), (100_000, False)])
@pytest.mark.filterwarnings("error")
def test_the_pixel_limit_is_applied_from_the_header(tmp_path, side, allowed):
    write_image(tmp_path / "huge.png")
    content = (tmp_path / "huge.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    (tmp_path / "huge.png").write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    if allowed:
        assert read_header(tmp_path / "huge.png").size == (side, side)
    else:
        with pytest.raises(UserError, match=r"huge\.png has more than the limit of 170,000,000 pixels"):
            load_image(tmp_path / "huge.png", (8, 8))


def write_stated(root, stated, boxes, orientation=1):
    """A val split of images that are 80x60 when upright, with a stated size and a box (or None) each."""
    annotations = [annotation(box, image) for image, box in enumerate(boxes) if box]
    labels = coco_labels(annotations, range(len(boxes)))
    (root / "val").mkdir()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    for image, (width, height) in zip(labels["images"], stated, strict=True):
        image.update(width=width, height=height)
        Image.fromarray(STORED[orientation](gradient(80, 60))).save(root / "val" / image["file_name"], exif=exif)
    write_json(root / "val/labels.json", labels)


CORNER, FAR_RIGHT, FAR_DOWN = (0, 0, 20, 20), (50, 0, 28, 20), (0, 50, 20, 28)


@pytest.mark.parametrize(
    ("stated", "boxes", "size", "said"),
    [
        ((800, 600), [CORNER], (800, 600), "scaled"),  # shrunk after labelling
        ((53, 40), [CORNER], (53, 40), "scaled"),
        ((40, 30), [CORNER, FAR_RIGHT], (80, 60), "replaced"),
        ((100, 100), [CORNER, FAR_DOWN], (100, 100), "scaled"),
        ((60, 80), [CORNER, FAR_RIGHT], (80, 60), "replaced"),  # width and height mixed up
        ((100, 100), [None], (80, 60), "replaced"),
    ],
)
def test_a_wrong_size_is_settled_where_shape_or_boxes_tell(tmp_path, stated, boxes, size, said):
    write_stated(tmp_path, [stated] * len(boxes), boxes)
    dataset = read_coco("val", tmp_path)
    assert dataset.sizes.tolist() == [list(size)] * len(boxes)
    assert dataset.boxes.tolist() == [list(box) for box in boxes if box]
    assert said in dataset.problems[0] and "0.jpg is 80x60" in dataset.problems[0]
    np.testing.assert_allclose(np.asarray(dataset.read_image(0, (8, 6)), float), gradient(8, 6), atol=8)


@pytest.mark.parametrize(
    ("stated", "boxes", "orientation"),
    [
        ((100, 100), [CORNER], 1),
        ((60, 80), [CORNER], 6),
        ((60, 80), [FAR_DOWN], 1),
        ((60, 80), [FAR_DOWN, FAR_RIGHT], 6),
    ],
)
def test_a_size_that_nothing_settles_is_left_to_the_user(tmp_path, stated, boxes, orientation):
    write_stated(tmp_path, [stated] * len(boxes), boxes, orientation)
    with pytest.raises(UserError, match=r"0\.jpg is 80x60 but stated as .*\n.*data\.boxes_follow"):
        read_coco("val", tmp_path)
    assert tuple(read_coco("val", tmp_path, boxes_follow="stated").sizes[0]) == stated
    assert tuple(read_coco("val", tmp_path, boxes_follow="file").sizes[0]) == (80, 60)


@pytest.mark.parametrize(("box", "shown"), [(FAR_DOWN, STORED[6](gradient(8, 6))), (FAR_RIGHT, gradient(8, 6))])
def test_a_sideways_photo_is_shown_the_way_it_was_labelled(tmp_path, box, shown):
    write_stated(tmp_path, [(60, 80)], [box], orientation=6)
    dataset = read_coco("val", tmp_path)
    np.testing.assert_allclose(np.asarray(dataset.read_image(0, tuple(dataset.sizes[0] // 10)), float), shown, atol=8)


def test_a_size_outside_the_sample_is_checked_when_a_worker_decodes_it(tmp_path, monkeypatch):
    monkeypatch.setattr(image_files, "HEADERS_CHECKED_UP_FRONT", 1)
    write_stated(tmp_path, [(80, 60), (60, 80)], [CORNER, CORNER])
    with pytest.raises(UserError, match=r"1\.jpg is 80x60 but stated as 60x80"):
        pickle.loads(pickle.dumps(read_coco("val", tmp_path))).read_image(1, (6, 8))
    assert read_coco("val", tmp_path, boxes_follow="file").read_image(1, (8, 6)).size == (8, 6)
