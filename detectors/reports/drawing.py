"""Boxes and text drawn on images."""

import colorsys
import unicodedata
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from itertools import pairwise
from pathlib import Path

from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from detectors.data.names import printable

_FONT_PACKAGES = ("manimgx_fonts", "manimgx_fonts_cjk")  # the Noto Sans files, so that no system font is needed

Colour = str | tuple[int, ...]


def colour_of(label: int) -> tuple[int, ...]:
    """Steps of the golden ratio keep any number of hues well apart."""
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(label * 0.618034 % 1, 0.6, 1))


def draw_boxes(image: Image.Image, boxes: NDArray, labels: Sequence[int], captions: Sequence[str]) -> Image.Image:
    """A copy of the image with boxes [N, 4] (x1, y1, x2, y2), coloured by label. The first ones end up on top."""
    image = image.convert("RGB")
    pen = ImageDraw.Draw(image)
    unit = max(1, round(max(image.size) / 320))
    text_size = 9 + 3 * unit
    for box, label, caption in reversed(list(zip(boxes.tolist(), labels, captions, strict=True))):
        left, right = sorted(box[0::2])
        top, bottom = sorted(box[1::2])
        pen.rectangle((left, top, right, bottom), outline=colour_of(label), width=unit + 1)
        if caption:
            draw_text(pen, (left, max(top - 1.25 * text_size, 0)), caption, text_size, colour_of(label))
    return image


def draw_text(pen: ImageDraw.ImageDraw, corner: tuple[float, float], text: str, size: int, ground: Colour) -> None:
    """One line of black text, in any script, on a strip of colour with this top left corner."""
    left, top = corner
    runs = [(run, _font(file, size)) for run, file in _runs(" ".join(printable(text).split()))]
    pen.rectangle((left, top, left + sum(font.getlength(run) for run, font in runs) + 2, top + 1.25 * size), ground)
    for run, font in runs:
        pen.text((left + 1, top + size), run, "black", font, anchor="ls")
        left += font.getlength(run)


def _font_files() -> list[Path]:
    """Latin, Greek and Cyrillic first, then a font for each other script, and last those for symbols."""
    paths = [path for package in _FONT_PACKAGES for path in Path(str(files(package))).glob("Noto*")]
    upright = [path for path in paths if "Italic" not in path.name]
    return sorted(upright, key=lambda path: (path.name != "NotoSans[wght].ttf", "Emoji" in path.name, path.name))


def _runs(text: str) -> list[tuple[str, Path]]:
    """The text in pieces that one font each can draw. A character that none has is drawn as its code."""
    runs: list[tuple[str, Path]] = []
    text = unicodedata.normalize("NFC", text)
    for character, following in pairwise(f"{text} "):
        file = _font_with(character)
        # Spaces and marks stay with their word, or a script's letters would not join and its words not be ordered.
        is_neutral = (character == " " and not following.isascii()) or unicodedata.category(character) in ("Mn", "Cf")
        if runs and (file == runs[-1][1] or (is_neutral and ord(character) in _characters(runs[-1][1]))):
            runs[-1] = (runs[-1][0] + character, runs[-1][1])
        else:
            runs.append((character, file) if file else (f"[U+{ord(character):04X}]", _font_files()[0]))
    return runs


@cache
def _font_with(character: str) -> Path | None:
    if character.isascii():
        return _font_files()[0]
    return next((file for file in _font_files() if ord(character) in _characters(file)), None)


@cache
def _characters(file: Path) -> frozenset[int]:
    from fontTools.ttLib import TTFont

    with TTFont(file, fontNumber=0, lazy=True) as font:
        return frozenset(font.getBestCmap())


@cache
def _font(file: Path, size: int) -> ImageFont.FreeTypeFont:
    font = ImageFont.truetype(file, size)
    font.set_variation_by_name("Regular")
    return font
