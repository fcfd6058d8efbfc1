"""Image files as a viewer shows them: turned upright by their EXIF tag, in 8-bit RGB."""

import io
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

import numpy as np
from PIL import ExifTags, Image, ImageFile

from detectors.data.pixels import to_8_bits
from detectors.data.pixels import to_rgb as to_rgb
from detectors.errors import UserError

MOST_PIXELS = 170_000_000  # just under the size at which Pillow itself refuses

_TURN_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)

_MOST_THREADS = 8  # each may hold a whole decoded image
_JPEG_START = b"\xff\xd8"
_JPEG_SCAN = b"\xff\xda"
_JPEG_END = b"\xff\xd9"
_MOST_MISSING = 0.1  # of a JPEG's rows; with more gone, its boxes would be learned from blank grey
_ROWS_SPARED = 24  # more than one row of blocks, which is all that a small JPEG's last bytes hold
_OTHER_BYTE_ORDER = {"16B": "16L", "16L": "16B", "16N": "16B" if sys.byteorder == "little" else "16L"}

Size = tuple[int, int]  # width, height
T = TypeVar("T")


class Header(NamedTuple):
    """What is known of an image without decoding it."""

    size: Size  # upright
    sideways: bool  # the file stores it a quarter turn from upright


def read_header(path: str | Path) -> Header:
    with _naming(path), Path(path).open("rb") as file:
        image, orientation = _open(file)
    sideways = orientation in _SIDEWAYS
    return Header((image.height, image.width) if sideways else image.size, sideways)


def load_image(path: str | Path, size: Size, turn: bool = True) -> Image.Image:
    """The image in RGB, resized to `size`, and upright unless `turn` is false."""
    with _naming(path):
        data = Path(path).read_bytes()
        # Given its end marker, a JPEG that was cut short decodes as viewers show it, with grey for what is missing.
        is_cut = data.startswith(_JPEG_START) and data.rfind(_JPEG_END) < data.rfind(_JPEG_SCAN)
        image, tagged = _open(io.BytesIO(data + _JPEG_END if is_cut else data))
        orientation = tagged if turn else 1
        width, height = size[::-1] if orientation in _SIDEWAYS else size
        kept_share = max(1 - max(_MOST_MISSING, _ROWS_SPARED / image.height), 0)
        # JPEG decodes faster at 1/2, 1/4 or 1/8 scale; stopping at twice the target leaves the antialiasing to resize.
        draft = image.draft(None, (2 * width, 2 * height))
        extent = draft[1] if draft else None  # a draft's last row and column may be only partly inside the picture
        colours = _decode(image, data)
        if is_cut and (np.asarray(colours)[int(colours.height * kept_share) :] == 128).all():
            raise ValueError("the file is cut short, and a tenth or more of the picture is missing")
        resized = colours.resize((width, height), Image.Resampling.BILINEAR, box=extent)
    return resized.transpose(_TURN_UPRIGHT[orientation]) if orientation in _TURN_UPRIGHT else resized


def map_images(job: Callable[[int], T], count: int) -> Iterator[T]:
    """`job` for each index, on threads: Pillow decodes outside Python's lock."""
    # Warning filters are shared by threads, so they are set once for all.
    with _no_size_warnings(), ThreadPool(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        yield from pool.imap(job, range(count))
        pool.close()
        pool.join()


def _open(file: BinaryIO) -> tuple[ImageFile.ImageFile, int]:
    """The undecoded image and its EXIF orientation. Given a path, Pillow would map a turned TIFF at the wrong width."""
    with _no_size_warnings():
        image = Image.open(file)
    if image.width * image.height > MOST_PIXELS:
        raise Image.DecompressionBombError
    # Pillow turns a TIFF upright by itself. PNG's own getexif would decode the whole file.
    return image, 1 if image.format == "TIFF" else Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)


def _decode(image: ImageFile.ImageFile, data: bytes) -> Image.Image:
    """8-bit RGB from the values as stored, where Pillow's own unpacking would lose them."""
    if image.format not in ("PNG", "TIFF") or image.mode not in ("RGB", "RGBA"):
        return to_rgb(image)
    _change_raw_mode(image, "RGBa", "RGBA")  # or the colours would be divided by the fourth band
    bands, _, depth = _raw_mode(image.tile[0]).partition(";")
    if not bands.startswith("RGB") or depth not in _OTHER_BYTE_ORDER:
        return to_rgb(image)
    # Pillow keeps only the upper byte of 16-bit colour. Told the other byte order, it gives the lower.
    lower = _open(io.BytesIO(data))[0]
    _change_raw_mode(lower, "RGBa", "RGBA")
    _change_raw_mode(lower, depth, _OTHER_BYTE_ORDER[depth])
    return to_8_bits((np.asarray(image).astype(np.uint16) << 8 | np.asarray(lower))[..., :3])


def _raw_mode(tile: tuple) -> str:
    """How a piece of the file packs its pixels, such as "RGB;16B"."""
    return tile[3] if isinstance(tile[3], str) else tile[3][0]


def _change_raw_mode(image: ImageFile.ImageFile, old: str, new: str) -> None:
    for index, tile in enumerate(image.tile):
        mode = _raw_mode(tile).replace(old, new)
        image.tile[index] = tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)


def _no_size_warnings() -> warnings.catch_warnings:
    """Pillow warns of images that are well within MOST_PIXELS."""
    return warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)


@contextmanager
def _naming(path: str | Path) -> Iterator[None]:
    """Turns any failure to read an image into an error that names the file."""
    try:
        yield
    except Image.DecompressionBombError as error:
        raise UserError(f"{path} has more than the limit of {MOST_PIXELS:,} pixels. Cut it into tiles.") from error
    except (OSError, SyntaxError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        if isinstance(error, Image.UnidentifiedImageError):
            reason = "it is no image, or of a kind that Pillow does not read, such as a TIFF of five bands"
        raise UserError(f"Cannot read the image {path}: {reason}.\nReplace it, or take it out of the set.") from error
