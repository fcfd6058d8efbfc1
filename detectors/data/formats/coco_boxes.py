"""The box of a COCO annotation, from whichever shape it has."""

import math

import msgspec

from detectors.data.formats.geometry import Box, box_of_extent, box_of_points, box_of_rotated, cvat_rotation

NO_BOX = (math.nan, math.nan, math.nan, math.nan)


class _Mask(msgspec.Struct):
    size: tuple[int, int]  # height, width
    counts: str | list[int]  # run lengths, compressed or not


def box_of(bbox: tuple[float, ...] | None, segmentation: msgspec.Raw, attributes: object) -> Box:
    """`bbox`, or where that is missing, empty or all 0, the box around the segmentation. NO_BOX if neither serves."""
    try:
        if not (bbox and any(bbox)) and (around := _box_of_segmentation(segmentation)):
            return around
        box = box_of_extent(*bbox or ())
        # CVAT's attributes are a map; other tools write lists.
        return box_of_rotated(box, cvat_rotation(attributes)) if isinstance(attributes, dict) else box
    except (ValueError, TypeError, OverflowError, msgspec.DecodeError):
        return NO_BOX


def _box_of_segmentation(raw: msgspec.Raw) -> Box | None:
    shape = msgspec.json.decode(raw, type=list[list[float] | float] | _Mask | None, strict=False)
    if isinstance(shape, _Mask):
        from pycocotools import mask

        runs = msgspec.to_builtins(shape)
        x, y, width, height = mask.toBbox(
            runs if isinstance(shape.counts, str) else mask.frPyObjects(runs, *shape.size)
        )
        return x, y, width, height
    coordinates = [value for part in shape or () for value in (part if isinstance(part, list) else [part])]
    return box_of_points(coordinates) if coordinates and len(coordinates) % 2 == 0 else None
