import pickle

import numpy as np
import pytest
from label_files import write_image
from PIL import ExifTags, Image

from detectors.data.images import ImageFiles, load_image, upright_size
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
    assert upright_size(path) == (192, 128)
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


def test_a_worker_s_copy_checks_each_size_when_it_decodes(tmp_path):
    write_image(tmp_path / "a.png", size=(80, 60))
    files = ImageFiles(tmp_path, np.array(["a.png", "a.png"]), np.array([[80, 60], [60, 80]]))
    files = pickle.loads(pickle.dumps(files))
    assert files(0, (8, 6)).getpixel((7, 5)) == (255, 0, 0)
    with pytest.raises(UserError, match=r"a\.png is 80x60, but its labels state 60x80\.\n.*EXIF"):
        files(1, (6, 8))
