"""The upright box around each shape that labelling tools write."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

Box = tuple[float, float, float, float]  # x, y, width, height


def box_of_extent(x: float, y: float, width: float, height: float) -> Box:
    """A box that was dragged up or to the left has a negative side."""
    if width >= 0 and height >= 0:
        return x, y, width, height
    return x + min(width, 0), y + min(height, 0), abs(width), abs(height)


def box_of_points(coordinates: Sequence[float]) -> Box:
    """From x1, y1, x2, y2, ..."""
    left = min(coordinates[0::2])
    top = min(coordinates[1::2])
    return left, top, max(coordinates[0::2]) - left, max(coordinates[1::2]) - top


def box_of_rotated(box: Box, radians: float) -> Box:
    """Around a box that is turned about its center. Tools round their angles, so the sides are rounded too."""
    if not radians:
        return box
    x, y, width, height = box
    cos = abs(math.cos(radians))
    sin = abs(math.sin(radians))
    new_width = round(width * cos + height * sin, 3)
    new_height = round(width * sin + height * cos, 3)
    return x + (width - new_width) / 2, y + (height - new_height) / 2, new_width, new_height


def cvat_rotation(attributes: Mapping[Any, Any]) -> float:
    """In radians. A `rotation` that is no number of degrees, such as "left", is the user's own attribute."""
    degrees = attributes.get("rotation")
    try:
        return 0 if isinstance(degrees, bool | None) else math.radians(float(degrees))
    except (TypeError, ValueError):
        return 0
