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
        ("RGBA", (0, 0, 200, 51), "png", (0, 0, 200)),
        ("LA", (90, 0), "png", (90, 90, 90)),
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


def loaded(path):
    return np.asarray(load_image(path, read_header(path).size))


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("lost", [1, 2, 30])
def test_a_jpeg_that_lacks_its_last_bytes_is_read(tmp_path, progressive, lost):
    path = tmp_path / "cut.jpg"
    Image.fromarray(gradient(300, 200)).save(path, progressive=progressive)
    path.write_bytes(path.read_bytes()[:-lost])
    np.testing.assert_allclose(loaded(path)[:170].astype(int), gradient(300, 200)[:170], atol=8)


@pytest.mark.parametrize("kind", ["grey", "deep", "rgba"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_turned_tiff_comes_out_upright(tmp_path, orientation, kind):
    upright = gradient(48, 32).sum(axis=2) // 2
    pixels = {
        "grey": upright.astype("u1"),
        "deep": upright.astype("u2") * 257,
        "rgba": np.dstack([upright] * 4).astype("u1"),
    }
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(STORED[orientation](pixels[kind])).save(tmp_path / "a.tif", exif=exif)
    np.testing.assert_array_equal(loaded(tmp_path / "a.tif")[..., 0], upright)


def three_bands(levels, dtype):
    return np.repeat(np.array(levels, dtype), 4)[None].repeat(4, axis=0)


@pytest.mark.parametrize(
    ("levels", "dtype", "suffix"),
    [
        ((400, 1400, 3400), "u2", "png"),
        ((7200, 7260, 7380), "u2", "tif"),
        ((0, 300, 900), ">u2", "tif"),
        ((-100, 0, 200), "i4", "tif"),
        ((20.5, 21, 22), "f4", "tif"),
    ],
)
def test_a_narrow_range_is_stretched_whatever_single_pixels_hold(tmp_path, levels, dtype, suffix):
    pixels = three_bands(levels, dtype)
    pixels[0, 5] = 65535
    pixels[0, 7] = np.nan if dtype == "f4" else 0
    Image.fromarray(pixels).save(tmp_path / f"a.{suffix}")
    assert loaded(tmp_path / f"a.{suffix}")[2, ::4, 0].tolist() == [0, 85, 255]


@pytest.mark.parametrize(
    ("blank", "dtype", "shown"),
    [
        (0, "u2", [0, 128, 170, 255]),
        (65535, "u2", [255, 0, 42, 128]),
        (-9999, "f4", [0, 0, 85, 255]),
        (np.finfo("f4").min, "f4", [0, 0, 85, 255]),
    ],
)
def test_a_blank_border_does_not_flatten_the_picture(tmp_path, blank, dtype, shown):
    Image.fromarray(three_bands((blank, 7200, 7260, 7380), dtype)).save(tmp_path / "a.tif")
    assert loaded(tmp_path / "a.tif")[2, ::4, 0].tolist() == pytest.approx(shown, abs=1)  # two are halves


def test_a_wide_range_keeps_its_upper_bits(tmp_path):
    Image.fromarray(three_bands((30, 90, 220), "u2") * 257).save(tmp_path / "a.png")
    assert loaded(tmp_path / "a.png")[2, ::4, 0].tolist() == [30, 90, 220]


def write_colour_tiff(path, pixels, fourth_band=0, compressed=False):
    """Pillow writes neither 16-bit colour nor every kind of fourth band."""
    height, width, bands = pixels.shape
    data = zlib.compress(pixels.tobytes()) if compressed else pixels.tobytes()
    tags = {256: width, 257: height, 258: 8 * pixels.itemsize, 259: 8 if compressed else 1, 262: 2, 273: 8}
    tags |= {277: bands, 278: height, 279: len(data)} | ({338: fourth_band} if bands == 4 else {})
    entries = b"".join(struct.pack("<HHIHxx", tag, 3, 1, value) for tag, value in tags.items())
    path.write_bytes(
        b"II*\0" + struct.pack("<I", 8 + len(data)) + data + struct.pack("<H", len(tags)) + entries + bytes(4)
    )


@pytest.mark.parametrize("kind", ["png", "tif", "compressed.tif", "four.tif"])
def test_narrow_16_bit_colour_is_stretched_as_one(tmp_path, kind):
    pixels = np.dstack([three_bands(levels, "<u2") for levels in ((100, 160, 280), (160, 160, 160), (280, 220, 100))])
    path = tmp_path / f"a.{kind}"
    if kind == "png":
        rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
        chunks = [b"IHDR" + struct.pack(">IIBBxxx", 12, 4, 16, 2), b"IDAT" + zlib.compress(rows), b"IEND"]
        body = b"".join(
            struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks
        )
        path.write_bytes(b"\x89PNG\r\n\x1a\n" + body)
    else:
        bands = np.dstack([pixels, pixels[..., :1]]) if kind == "four.tif" else pixels
        write_colour_tiff(path, bands, 1, kind == "compressed.tif")
    assert loaded(path)[2, ::4].tolist() == [[0, 85, 255], [85, 85, 170], [255, 85, 0]]


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("called", [0, 1, 2], ids=["unspecified", "premultiplied", "alpha"])
def test_a_tiff_s_fourth_band_leaves_the_colours_alone(tmp_path, called, compressed):
    colours = gradient(12, 4)
    write_colour_tiff(tmp_path / "a.tif", np.dstack([colours, three_bands((0, 60, 255), "u1")]), called, compressed)
    np.testing.assert_array_equal(loaded(tmp_path / "a.tif"), colours)


def test_a_sparse_band_of_depths_hides_no_picture_but_a_faint_drawing_is_a_cut_out(tmp_path):
    band = three_bands((0, 0, 51), "u1")
    Image.fromarray(np.dstack([gradient(12, 4), band])).save(tmp_path / "a.png")
    np.testing.assert_array_equal(loaded(tmp_path / "a.png"), gradient(12, 4))
    Image.fromarray(np.dstack([0 * gradient(12, 4), band])).save(tmp_path / "a.png")
    assert loaded(tmp_path / "a.png")[0, ::4, 0].tolist() == [255, 255, 204]


def test_a_cut_out_is_laid_over_white(tmp_path):
    alpha = np.array([[0, 51, 255, 255]], "u1")
    Image.fromarray(np.dstack([np.zeros((1, 4, 3), "u1"), alpha])).save(tmp_path / "a.png")
    assert loaded(tmp_path / "a.png")[0, :, 0].tolist() == [255, 204, 0, 0]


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
