"""One Pascal VOC XML file."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from detectors.data.label_files import Object

_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}
_WAY_OUT = "Correct the file, or move it out of the folder."


class Annotation(NamedTuple):
    file_name: str = ""
    size: tuple[int, int] = (0, 0)  # width, height; 0 where not stated
    objects: Sequence[Object] = ()
    faults: Sequence[str] = ()
    rotated: bool = False  # CVAT writes a turned box as the unturned one and an angle


def read_annotation(path: Path) -> Annotation:
    try:
        root = ElementTree.fromstring(path.read_bytes())
        if root.tag != "annotation":
            raise ValueError(f"the outermost element is <{root.tag}>, not <annotation>")
        width, height = (round(_number(root, tag)) if _text(root, tag) else 0 for tag in ("size/width", "size/height"))
    except (OSError, ElementTree.ParseError, LookupError, ValueError) as error:
        return Annotation(faults=[f"{path}: {error}. {_WAY_OUT}"])
    objects, faults = [], []
    for place, element in enumerate(root.iter("object")):
        try:
            objects.append(_read_object(element, place))
        except ValueError as error:
            faults.append(f"{path}{line_of_object(path, place)}: {error}. {_WAY_OUT}")
    owners = [*root.iter("object"), *root.iter("part")]
    if len(list(root.iter("bndbox"))) > sum(each.find("bndbox") is not None for each in owners) and not faults:
        faults.append(f"{path}: a <bndbox> has no <object> of its own. {_WAY_OUT}")
    angles = [_text(each, "value") for each in root.iter("attribute") if _text(each, "name") == "rotation"]
    rotated = any(angle.strip("-0.") for angle in angles)
    return Annotation(_text(root, "filename").replace("\\", "/"), (width, height), objects, faults, rotated)


def line_of_object(path: Path, place: int) -> str:
    """':12'. ElementTree keeps no lines, so they are counted only when a message needs one."""
    parser: ElementTree.XMLPullParser = ElementTree.XMLPullParser(["start"])
    for number, line in enumerate(path.read_bytes().splitlines(keepends=True), start=1):
        parser.feed(line)
        place -= sum(getattr(event[-1], "tag", "") == "object" for event in parser.read_events())
        if place < 0:
            return f":{number}"
    return ""


def _read_object(element: ElementTree.Element, place: int) -> Object:
    """Only direct children count: a person's <part> has a name and a box of its own."""
    name, difficult, box = _text(element, "name"), _text(element, "difficult"), element.find("bndbox")
    if not name or box is None:
        raise ValueError(f"an <object> has no <{'bndbox' if name else 'name'}>")
    if difficult.lower() not in _FLAGS:
        raise ValueError(f"<difficult> is {difficult!r}, not 0 or 1")
    left, top, right, bottom = [_number(box, tag) for tag in ("xmin", "ymin", "xmax", "ymax")]
    return Object(name, (left, top, right - left, bottom - top), place, _FLAGS[difficult.lower()])


def _text(element: ElementTree.Element, tag: str) -> str:
    return element.findtext(tag, "").strip()


def _number(element: ElementTree.Element, tag: str) -> float:
    text = element.findtext(tag, "")
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not abs(number) < 2**31:  # false for NaN too
        raise ValueError(f"<{tag}> is {repr(text.strip()) if text else 'missing'}; it should be a number of pixels")
    return number
