"""The rows of YOLO files: a class, then a box or a polygon, then perhaps keypoints, a score or a track id.

A row's length does not tell which, so the rows of a split are judged together. R is their number.
"""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from detectors.data.formats.geometry import Box, box_of_extent, box_of_points
from detectors.data.problems import MOST_BOXES, TOO_MANY_BOXES
from detectors.data.reading import read_text, without_comment
from detectors.errors import UserError, choose, require

ROW_FORMATS = ("auto", "box", "polygon", "polygon_and_columns")
_LARGEST_FRACTION = 2  # a box may pass the edge, but beyond this its numbers must be pixels or percentages
_SLACK = 0.02  # of the image: how far a box may pass the edge, or a keypoint its box, and still be inside
_MOSTLY = 0.8
_WAY_OUT = "Correct or remove the row."


class Row(msgspec.Struct, gc=False):
    """One line of a file."""

    file: str
    line: int
    label: float
    values: tuple[float, ...]


class BoxRow(msgspec.Struct, gc=False):
    """What a row means."""

    file: str
    line: int
    label: int
    box: Box  # in fractions of the image
    columns: Sequence[float]  # those that follow the shape


def read_boxes(files: Iterable[str], row_format: str, key: str, class_count: int = 0) -> tuple[list[BoxRow], list[str]]:
    """The rows of labels or predictions, and a fault for each that cannot be read. `key` sets `row_format`."""
    faults = list[str]()
    rows = [row for file in files for row in _read_rows(file, faults)]
    if row_format == "auto":
        row_format = _guess_row_format(rows, key)
    boxes = []
    for row in rows:
        try:
            boxes.append(BoxRow(row.file, row.line, _class_of(row, class_count or 2**31), *_split_row(row, row_format)))
        except ValueError as error:
            faults.append(f"{row.file}:{row.line}: {error}.\n{_WAY_OUT}")
    return boxes, faults


def _read_rows(file: str, faults: list[str]) -> list[Row]:
    """The rows that are numbers. The others are added to `faults`."""
    try:
        lines = enumerate(map(without_comment, read_text(Path(file)).split("\n")), start=1)
        filled = [(number, line) for number, line in lines if line.strip()]
        require(len(filled) <= MOST_BOXES, f"{file} has {TOO_MANY_BOXES}.")
    except UserError as error:
        faults.append(str(error))
        return []
    rows = []
    for number, line in filled:
        try:
            label, *values = map(float, line.split())
            rows.append(Row(file, number, label, tuple(values)))
        except ValueError:
            reason = f"{line.strip()[:80]!r} is not numbers with spaces between them and a point for decimals"
            faults.append(f"{file}:{number}: {reason}.\n{_WAY_OUT}")
    return rows


def _class_of(row: Row, class_count: int) -> int:
    if not (row.label.is_integer() and 0 <= row.label < class_count):
        raise ValueError(f"the class is {row.label:g}, not a number from 0 to {class_count - 1}")
    return int(row.label)


def _split_row(row: Row, row_format: str) -> tuple[Box, Sequence[float]]:
    """The row's box in fractions of the image, and the columns that follow its shape."""
    count = len(row.values)
    if count < 4:
        raise ValueError(f"a row needs a class and at least 4 numbers, but this has {count + 1} fields")
    if count < 6 or row_format == "box" or (_has_visibility(row.values) and 2 in row.values[6::3]):
        count = 4
    elif row_format == "polygon_and_columns":
        count -= 1 if count % 2 else 2
    elif count % 2:
        raise ValueError(f"the other rows are polygons, but this has an odd number of coordinates, {count}")
    shape = row.values[:count]
    if max(map(abs, shape)) > _LARGEST_FRACTION or math.isnan(sum(shape)):
        raise ValueError("coordinates should be fractions of the image's width and height, from 0 to 1")
    if count > 4:
        return box_of_points(shape), row.values[count:]
    x, y, width, height = shape
    return box_of_extent(x - width / 2, y - height / 2, width, height), row.values[count:]


def check_row_format(row_format: str, key: str) -> None:
    choose(key, row_format, dict.fromkeys(ROW_FORMATS))


def _guess_row_format(rows: Sequence[Row], key: str) -> str:
    """What the rows of six numbers or more are. Where they could be two things, the user is asked to set `key`."""
    _check_fifth_number([row for row in rows if len(row.values) == 5], key)
    long_rows = [row for row in rows if len(row.values) > 5]
    if not long_rows:
        return "box"
    first = long_rows[0]
    question = (
        f"{first.file}:{first.line}: these rows could be polygons, or end in keypoints or other columns.\n"
        f"For keypoints, add kpt_shape to data.yaml. Or set {key} to box, polygon or polygon_and_columns."
    )
    has_plain_boxes = any(len(row.values) == 4 for row in rows)  # a predictor would have given them a score too
    lengths = {len(row.values) for row in long_rows}
    if max(lengths) - min(lengths) <= 1:  # only polygons vary more; a tracker leaves out the id that it lacks
        values = np.array([row.values[: min(lengths)] for row in long_rows])
        if not _is_outline(values):
            if _has_columns_after_box(values):
                return "box"
            could_be_scores = lengths == {6} and not has_plain_boxes
            require(_share_in_image(values) < _MOSTLY or not (could_be_scores or _has_keypoints(values)), question)

    # After a polygon, one column is a score or an id, and two are a score and an id.
    tails = np.array([row.values[-2:] for row in long_rows if len(row.values) % 2 == 0]).reshape(-1, 2)
    is_whole = (tails % 1 == 0).all(axis=0)
    if not has_plain_boxes and (is_whole & (abs(tails) > 1).any(axis=0)).any():
        return "polygon_and_columns"
    if has_plain_boxes or not is_whole[1]:
        return "polygon"
    if len(tails) < len(long_rows):
        return "polygon_and_columns"
    # Every row ends in 0 or 1: a track's id, or the image's edge.
    require(all(_is_outline(np.array([row.values])) for row in long_rows), question)
    return "polygon"


def _check_fifth_number(rows: Sequence[Row], key: str) -> None:
    """It must be a score or a track id. Some tools put that before the box, and others write an angle there."""
    if not rows:
        return
    values = np.array([row.values for row in rows])
    fits_shifted = _share_in_image(values[:, 1:])
    require(
        fits_shifted < 0.95 or fits_shifted - _share_in_image(values) < 0.1 or not values[:, 4].any(),
        f"{rows[0].file}:{rows[0].line}: the rows seem to have a score or an id before the box.\n"
        f"Move that column to the end, or set {key}=box if the box does come first.",
    )
    fifth = values[:, 4]
    is_score_or_id = (abs(fifth - 0.5) <= 0.5) | ((fifth % 1 == 0) & (fifth >= -1))  # an untracked box has the id -1
    odd = rows[is_score_or_id.argmin()]
    require(
        is_score_or_id.all(),
        f"{odd.file}:{odd.line}: {odd.values[4]:g} after the box is neither a score from 0 to 1 nor a track id.\n"
        f"If it is an angle, write the box as its four corners. To skip the column, set {key}=box.",
    )


def _share_in_image(values: NDArray) -> float:
    """Of the rows whose first four columns, as center and size, are a box inside the image."""
    reach = abs(values[:, :2] - 0.5) + abs(values[:, 2:4]) / 2
    return float((reach <= 0.5 + _SLACK).all(axis=1).mean())


def _has_visibility(values: Sequence[float]) -> bool:
    """Whether what follows a box comes in threes that end in 0, 1 or 2."""
    return len(values) % 3 == 1 and all(flag in (0, 1, 2) for flag in values[6::3])


def _has_columns_after_box(values: NDArray) -> bool:
    """Whether [R, n] are boxes followed by something that cannot be a polygon's corners."""
    after = values[:, 4:]
    is_whole = (after % 1 == 0).all(axis=0)
    is_no_coordinate = (is_whole & (abs(after) > 1).any(axis=0)) | (abs(after) > _LARGEST_FRACTION).any(axis=0)
    if after.shape[1] <= 4 and is_no_coordinate.any():  # as polygons with columns, they would all be triangles
        return True
    has_id = after.shape[1] == 2 and is_whole.any()
    fits = has_id or after.shape[1] == 3 or all(map(_has_visibility, values))
    return bool(fits) and _share_in_image(values) >= _MOSTLY


def _has_keypoints(values: NDArray) -> bool:
    """Whether [R, n] could be boxes and points in them, two or three numbers to a point. One at 0, 0 is unlabelled."""
    for step in (2, 3):
        count = (values.shape[1] - 4) // step
        points = values[:, 4 : 4 + count * step].reshape(len(values), count, step)[..., :2]  # [R, count, 2]
        inside = (abs(points - values[:, None, :2]) <= 0.55 * abs(values[:, None, 2:4]) + _SLACK).all(axis=2)
        fits = inside | (points <= 0).all(axis=2)
        if count > 1 and fits.mean() >= _MOSTLY:
            return True
        if count == 1 and values.shape[1] == 6 and len(values) > 4 and fits.all():
            return True
    return False


def _is_outline(values: NDArray) -> bool:
    """Whether [R, n] are nearly all oriented boxes or convex polygons, as a box and keypoints hardly ever are."""
    points = values[:, : values.shape[1] // 2 * 2].reshape(len(values), -1, 2)  # [R, corners, 2]
    is_outline = np.zeros(len(values), bool)
    if points.shape[1] in (4, 5):  # the fifth pair may be a score and an id
        is_outline |= (abs(points[:, 0] + points[:, 2] - points[:, 1] - points[:, 3]) < 0.005).all(axis=1)
    if points.shape[1] > 4:
        edges = np.roll(points, -1, axis=1) - points
        following = np.roll(edges, -1, axis=1)
        turns = edges[..., 0] * following[..., 1] - edges[..., 1] * following[..., 0]
        is_outline |= (turns > 0).all(axis=1) | (turns < 0).all(axis=1)
    return bool(is_outline.mean() >= _MOSTLY)
