"""One Pascal VOC XML file."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lxml import etree

from detectors.data.formats.geometry import Box, box_of_extent, box_of_points, box_of_rotated
from detectors.data.formats.label_files import Object
from detectors.data.reading import TOO_DEEP

_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}
_WAY_OUT = "Correct the file, or move it out of the folder."
_PARSER = etree.XMLParser(remove_comments=True)  # it follows a declared encoding, and loads no outside entity


class Annotation(NamedTuple):
    """What an XML file says of its image."""

    file_name: str = ""
    size: tuple[int, int] = (0, 0)  # width, height; 0 where not stated
    objects: Sequence[Object] = ()
    faults: Sequence[str] = ()


def read_annotation(path: Path) -> Annotation:
    try:
        root = etree.fromstring(path.read_bytes(), _PARSER)
        if root.tag != "annotation":
            raise ValueError(f"the outermost element is <{root.tag!s}>, not <annotation>")
        size = next(root.iterchildren("size"), etree.Element("size"))
        width, height = (round(_number(size, tag)) if _text(size, tag) else 0 for tag in ("width", "height"))
    except etree.XMLSyntaxError as error:
        return Annotation(faults=[_syntax_fault(path, error)])
    except (OSError, ValueError) as error:
        return Annotation(faults=[f"{path}: {error}. {_WAY_OUT}"])
    objects = []
    faults = []
    for element in root.iter("object"):
        try:
            objects.append(_read_object(element))
        except ValueError as error:
            faults.append(f"{path}:{element.sourceline}: {error}. {_WAY_OUT}")
    for tag in ("bndbox", "robndbox"):
        parents = [box.getparent() for box in root.iter(tag)]
        owners = {each for each in parents if each is not None and each.tag in ("object", "part")}
        if len(parents) > len(owners) and not faults:
            faults.append(f"{path}: a <{tag}> has no <object> of its own. {_WAY_OUT}")
    return Annotation(_text(root, "filename").replace("\\", "/"), (width, height), objects, faults)


def _syntax_fault(path: Path, error: etree.XMLSyntaxError) -> str:
    reason = " ".join(error.msg.split())
    if "depth" in reason:
        return f"{path} {TOO_DEEP}. {_WAY_OUT}"
    if re.search("encoding|UTF-8", reason, re.IGNORECASE):
        return (
            f"{path}:{error.lineno} is not in the encoding that the file declares, or in UTF-8 if it declares none.\n"
            'Save it as UTF-8, or name its encoding in the first line, as in <?xml version="1.0" encoding="GBK"?>.'
        )
    return f"{path}: {reason}. {_WAY_OUT}"


def _read_object(element: etree._Element) -> Object:
    """Only direct children count: a person's <part> has a name and a box of its own."""
    name = _text(element, "name")
    if not name:
        raise ValueError("an <object> has no <name>")
    difficult = _text(element, "difficult")
    if difficult.lower() not in _FLAGS:
        raise ValueError(f"<difficult> is {difficult!r}, not 0 or 1")
    return Object(name, _read_box(element), element.sourceline or 0, _FLAGS[difficult.lower()])


def _read_box(element: etree._Element) -> Box:
    shapes = {child.tag: child for child in reversed(element)}
    if "robndbox" in shapes:  # roLabelImg's, in radians
        x, y, width, height, angle = (_number(shapes["robndbox"], tag) for tag in ("cx", "cy", "w", "h", "angle"))
        return box_of_rotated(box_of_extent(x - width / 2, y - height / 2, width, height), angle)
    if "bndbox" in shapes:
        left, top, right, bottom = (_number(shapes["bndbox"], tag) for tag in ("xmin", "ymin", "xmax", "ymax"))
        attributes = shapes.get("attributes", ())  # CVAT's rotation is in degrees
        degrees = sum(_number(each, "value") for each in attributes if _text(each, "name") == "rotation")
        return box_of_rotated(box_of_extent(left, top, right - left, bottom - top), math.radians(degrees))
    if "polygon" in shapes:  # x1, y1, x2, ..., or a <pt> with x and y for each corner
        points = shapes["polygon"].findall("pt")
        coordinates = [_number(point, axis) for point in points for axis in "xy"]
        count = sum(bool(re.fullmatch(r"x\d+", str(child.tag))) for child in shapes["polygon"])
        coordinates += [_number(shapes["polygon"], f"{axis}{n}") for n in range(1, count + 1) for axis in "xy"]
        if coordinates:
            return box_of_points(coordinates)
    raise ValueError("an <object> has no <bndbox>")


def _text(element: etree._Element, tag: str) -> str:
    """Of the first child with this tag. lxml's own `findtext` parses a path, and takes several times as long."""
    for child in element:
        if child.tag == tag:
            return (child.text or "").strip()
    return ""


def _number(element: etree._Element, tag: str) -> float:
    text = _text(element, tag)
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not abs(number) < 2**31:  # false for NaN too
        raise ValueError(f"<{tag}> is {repr(text) if text else 'missing'}; it should be a number, such as 12 or 12.5")
    return number
