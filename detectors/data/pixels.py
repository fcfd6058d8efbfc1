"""Any kind of pixel, as 8-bit RGB."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_FULL_RANGE = 2**16
_NO_DATA = (-9999, -32767, -32768, float(np.finfo(np.float32).min))  # as maps mark it


def to_rgb(image: Image.Image) -> Image.Image:
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):  # convert() would clip at 255
        image = to_8_bits(np.asarray(image))
    if image.has_transparency_data:
        colours = image.convert("RGBA")
        # A TIFF's fourth band is often infrared or depth, though the file calls it alpha.
        is_cut_out = image.format != "TIFF" and _is_cut_out(colours)
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), colours) if is_cut_out else colours
    return image if image.mode == "RGB" else image.convert("RGB")


def to_8_bits(pixels: NDArray) -> Image.Image:
    """[H, W] or [H, W, 3]. 16-bit values that span half their range keep their upper 8 bits; the rest are stretched."""
    is_16_bit = pixels.dtype.kind == "u" and pixels.itemsize == 2
    if not is_16_bit:
        known = np.isfinite(pixels) & ~np.isin(pixels, _NO_DATA)
        pixels = np.where(known, pixels, pixels[known].min() if known.any() else 0)
    low, high = _value_range(pixels)
    has_data = (pixels != 0) & (pixels != _FULL_RANGE - 1)  # a blank border or a glare must not flatten the rest
    if has_data.any() and not has_data.all():
        data_low, data_high = _value_range(np.where(has_data, pixels, pixels.flat[has_data.argmax()]))
        span = data_high - data_low
        if 0 < span < (high - low) / 8:  # room is left for the blank to stand out, since it may be the object
            low = max(low, data_low - span)
            high = min(high, data_high + span)
    if is_16_bit and not 0 < high - low < _FULL_RANGE / 2:
        return Image.fromarray((pixels >> 8).astype(np.uint8))
    stretched = (pixels.astype(np.float32).clip(low, high) - low) * (255 / (high - low or 1))
    return Image.fromarray(stretched.round().astype(np.uint8))


def _value_range(pixels: NDArray) -> tuple[float, float]:
    """The darkest and the brightest that a 2 x 2 block is throughout, so that no dead or hot pixel counts."""
    if min(pixels.shape[:2]) > 1:
        low = _over_blocks(np.maximum, pixels).min()
        high = _over_blocks(np.minimum, pixels).max()
        if low < high:
            return float(low), float(high)
    return float(pixels.min()), float(pixels.max())


def _over_blocks(combine: np.ufunc, pixels: NDArray) -> NDArray:
    rows = combine(pixels[1:], pixels[:-1])
    return combine(rows[:, 1:], rows[:, :-1])


def _is_cut_out(image: Image.Image) -> bool:
    """Transparency is mostly all or nothing. So is a sparse band of depths, but that has a picture under its zeros."""
    counts = image.getchannel("A").histogram()
    between = sum(counts[1:255])
    if not counts[0] > between >= max(counts[255], 1):
        return counts[255] > between
    pixels = np.asarray(image)
    hidden = pixels[pixels[..., 3] == 0]
    return bool((hidden == hidden[0]).all(axis=1).mean() > 0.5)
