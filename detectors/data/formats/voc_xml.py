"""One Pascal VOC XML file."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lxml import etree

from detectors.data.formats.geometry import Box, box_of_extent, box_of_points, box_of_rotated, cvat_rotation
from detectors.data.formats.label_files import Object
from detectors.data.reading import TOO_DEEP

_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}
_WAY_OUT = "Correct the file, or move it out of the folder."
_PARSER = etree.XMLParser(remove_comments=True)  # it follows a declared encoding, and loads no outside entity
_STRAY_BOXES: Any = etree.XPath(
    "descendant::bndbox[not(parent::object or parent::part) or preceding-sibling::bndbox]"
    "| descendant::robndbox[not(parent::object or parent::part) or preceding-sibling::robndbox]"
)

_Children = dict[object, etree._Element]  # by tag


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
        fields = _children(root)
        size = fields.get("size", ())
        stated = _children(size)
        is_stated = _text(stated, "width") and _text(stated, "height")
        width, height = map(round, _numbers(size, ("width", "height"))) if is_stated else (0, 0)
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
    if not faults and (strays := _STRAY_BOXES(root)):
        faults.append(f"{path}: a <{strays[0].tag}> has no <object> of its own. {_WAY_OUT}")
    return Annotation(_text(fields, "filename").replace("\\", "/"), (width, height), objects, faults)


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
    fields = _children(element)
    name = _text(fields, "name")
    if not name:
        raise ValueError("an <object> has no <name>")
    difficult = _text(fields, "difficult")
    if difficult.lower() not in _FLAGS:
        raise ValueError(f"<difficult> is {difficult!r}, not 0 or 1")
    return Object(name, _read_box(fields), element.sourceline or 0, _FLAGS[difficult.lower()])


def _read_box(fields: _Children) -> Box:
    if "robndbox" in fields:  # roLabelImg's, in radians
        x, y, width, height, angle = _numbers(fields["robndbox"], ("cx", "cy", "w", "h", "angle"))
        return box_of_rotated(box_of_extent(x - width / 2, y - height / 2, width, height), angle)
    if "bndbox" in fields:
        left, top, right, bottom = _numbers(fields["bndbox"], ("xmin", "ymin", "xmax", "ymax"))
        box = box_of_extent(left, top, right - left, bottom - top)
        if "attributes" not in fields:
            return box
        attributes = {each.findtext("name"): each.findtext("value") for each in fields["attributes"]}
        return box_of_rotated(box, cvat_rotation(attributes))
    if "polygon" in fields:  # x1, y1, x2, ..., or a <pt> with x and y for each corner
        polygon = fields["polygon"]
        coordinates = [value for point in polygon.findall("pt") for value in _numbers(point, "xy")]
        count = sum(bool(re.fullmatch(r"x\d+", str(child.tag))) for child in polygon)
        coordinates += _numbers(polygon, [f"{axis}{n}" for n in range(1, count + 1) for axis in "xy"])
        if coordinates:
            return box_of_points(coordinates)
    raise ValueError("an <object> has no <bndbox>")


def _children(element: Any) -> _Children:
    """The first child with each tag. lxml's own `find` parses a path, and takes several times as long."""
    return {child.tag: child for child in element[::-1]}


def _text(fields: _Children, tag: str) -> str:
    return (fields[tag].text or "").strip() if tag in fields else ""


def _numbers(element: Any, tags: Iterable[str]) -> list[float]:
    texts = {child.tag: child.text for child in element[::-1]}
    numbers = []
    for tag in tags:
        text = texts.get(tag) or ""
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not abs(number) < 2**31:  # false for NaN too
            shown = repr(text) if text else "missing"
            raise ValueError(f"<{tag}> is {shown}; it should be a number, such as 12 or 12.5")
        numbers.append(number)
    return numbers
