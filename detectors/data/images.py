"""Image files as a viewer shows them: turned upright by their EXIF tag, in 8-bit RGB."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from detectors.data.dataset import Dataset
from detectors.data.reading import some_of
from detectors.errors import UserError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
HEADERS_CHECKED_UP_FRONT = 2000  # opening all of COCO's would hold up every start; each is checked again when decoded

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

Size = tuple[int, int]  # width, height


@dataclass(frozen=True, eq=False)
class ImageFiles:
    """A Dataset's `read_image` for files in a folder."""

    folder: Path
    names: NDArray[np.str_]  # [I]
    sizes: NDArray[np.int64]  # [I, 2] what the labels state

    def __call__(self, index: int, size: Size) -> Image.Image:
        self.check_size(index)
        return load_image(self.folder / self.names[index], size)

    def check_size(self, index: int) -> None:
        """Refuse a mismatch, since nothing tells whether the boxes follow the stated size or the file's."""
        path = self.folder / self.names[index]
        width, height = upright_size(path)
        stated_width, stated_height = self.sizes[index]
        if (width, height) == (stated_width, stated_height):
            return
        advice = (
            "If the boxes were drawn without its EXIF rotation, remove that tag; otherwise correct the stated size."
            if (height, width) == (stated_width, stated_height)
            else "Correct the stated size, and scale the boxes too if the image was resized after labelling."
        )
        raise UserError(f"{path} is {width}x{height}, but its labels state {stated_width}x{stated_height}.\n{advice}")


def with_images(dataset: Dataset, folder: Path) -> Dataset:
    """Join labels to their files in `folder`. A size of 0 stands for one that the labels do not state."""
    assert dataset.file_names is not None
    names = dataset.file_names.tolist()
    if missing := [name for name in names if not (folder / name).is_file()]:
        raise UserError(
            f"{folder} lacks {len(missing)} of {len(names)} images: {some_of(missing)}.\n"
            "Put them there, or take them out of the labels."
        )
    sizes = dataset.sizes.copy()
    for index in np.flatnonzero((sizes <= 0).any(axis=1)):
        sizes[index] = upright_size(folder / names[index])
    files = ImageFiles(folder, dataset.file_names, sizes)
    for checked in range(0, len(names), math.ceil(len(names) / HEADERS_CHECKED_UP_FRONT)):
        files.check_size(checked)
    return replace(dataset, sizes=sizes, read_image=files)


def upright_size(path: Path) -> Size:
    """Read from the header alone."""
    with _opened(path) as (image, orientation):
        return (image.height, image.width) if orientation in _SIDEWAYS else image.size


def load_image(path: Path, size: Size) -> Image.Image:
    """The image, upright and in RGB, resized to `size`."""
    with _opened(path) as (image, orientation):
        width, height = size[::-1] if orientation in _SIDEWAYS else size
        # JPEG decodes faster at 1/2, 1/4 or 1/8 scale; stopping at twice the target leaves the antialiasing to resize.
        draft = image.draft(None, (2 * width, 2 * height))
        extent = draft[1] if draft else None  # a draft's last row and column may be only partly inside the picture
        resized = _to_rgb(image).resize((width, height), Image.Resampling.BILINEAR, box=extent)
    return resized.transpose(_TURN_UPRIGHT[orientation]) if orientation in _TURN_UPRIGHT else resized


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Image.Image, int]]:
    """The undecoded image and its EXIF orientation. Any failure while it is open names the file."""
    try:
        with Image.open(path) as image:
            # Pillow turns a TIFF upright by itself. PNG's own getexif would decode the whole file.
            yield image, 1 if image.format == "TIFF" else Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(f"Cannot read the image {path}: {error}.\nReplace it, or take it out of the labels.") from error


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode in ("I", "F"):
        raise ValueError("32-bit pixels have no fixed range, so they need saving with 8 or 16 bits")
    if image.mode.startswith("I;16"):  # convert() would clip at 255 and leave a white picture
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
