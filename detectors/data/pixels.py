"""Any kind of pixel, as 8-bit RGB."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_FULL_RANGE = 2**16


def to_rgb(image: Image.Image) -> Image.Image:
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):  # convert() would clip at 255
        image = to_8_bits(np.asarray(image))
    if image.has_transparency_data:
        colours = image.convert("RGBA")
        # A TIFF's fourth band is often infrared or depth, though the file calls it alpha.
        is_cut_out = image.format != "TIFF" and _is_mask(colours.getchannel("A"))
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), colours) if is_cut_out else colours
    return image if image.mode == "RGB" else image.convert("RGB")


def to_8_bits(pixels: NDArray) -> Image.Image:
    """[H, W] or [H, W, 3]. 16-bit values that span half their range keep their upper 8 bits; the rest are stretched."""
    is_16_bit = pixels.dtype.kind == "u" and pixels.itemsize == 2
    if not is_16_bit:
        finite = np.isfinite(pixels)
        pixels = np.where(finite, pixels, pixels[finite].min() if finite.any() else 0)
    low, high = _value_range(pixels)
    if is_16_bit and not 0 < high - low < _FULL_RANGE / 2:
        return Image.fromarray((pixels >> 8).astype(np.uint8))
    stretched = (pixels.astype(np.float32) - low) * (255 / (high - low or 1))
    return Image.fromarray(stretched.clip(0, 255).round().astype(np.uint8))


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


def _is_mask(band: Image.Image) -> bool:
    """Transparency is mostly all or nothing, and leaves something to see."""
    counts = band.histogram()
    return counts[255] > sum(counts[1:255]) or counts[0] > sum(counts[1:255]) > 0
