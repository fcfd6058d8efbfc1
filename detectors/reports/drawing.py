"""Boxes drawn on images."""

import colorsys
from collections.abc import Sequence

from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont


def colour_of(label: int) -> tuple[int, ...]:
    """Steps of the golden ratio keep any number of hues well apart."""
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(label * 0.618034 % 1, 0.6, 1))


def draw_boxes(image: Image.Image, boxes: NDArray, labels: Sequence[int], captions: Sequence[str]) -> Image.Image:
    """A copy of the image with boxes [N, 4] (x1, y1, x2, y2), coloured by label. The first ones end up on top."""
    image = image.convert("RGB")
    pen, unit = ImageDraw.Draw(image), max(1, round(max(image.size) / 320))
    font = ImageFont.load_default(8 + 3 * unit)
    for box, label, caption in reversed(list(zip(boxes.tolist(), labels, captions, strict=True))):
        (left, right), (top, bottom) = sorted(box[0::2]), sorted(box[1::2])
        pen.rectangle((left, top, right, bottom), outline=colour_of(label), width=unit + 1)
        if caption:
            corner = left + 1, max(top - 9 - 3 * unit, 0)
            pen.rectangle(pen.textbbox(corner, caption, font), fill=colour_of(label))
            pen.text(corner, caption, "black", font)
    return image
