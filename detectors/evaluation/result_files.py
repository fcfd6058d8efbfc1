"""Other tools' detections as they were written, before they are matched to a data set. D is their number."""

from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from detectors.data.dataset import UserId, box_array
from detectors.data.formats import yolo_rows
from detectors.data.formats.yolo_layout import NAME_LISTS
from detectors.data.layout import files_below
from detectors.data.names import base_name, without_suffix
from detectors.data.reading import read_class_names, read_json
from detectors.errors import UserError, require


class Written(NamedTuple):
    """Which image, or which class, each detection says that it is of."""

    ids: list[UserId]  # [D]
    names: list[str] | None = None  # [D] if every detection has one
    listed: tuple[str, ...] = ()  # the names of all the detector's classes, if the file lists them


class ResultRows(NamedTuple):
    """The detections of one results file or folder."""

    images: Written
    classes: Written
    boxes: NDArray[np.float64]  # [D, 4] x, y, width, height
    scores: NDArray[np.float64]  # [D]
    is_yolo: bool = False  # boxes are fractions of the image, and classes count from 0


class Result(msgspec.Struct, gc=False, omit_defaults=True, kw_only=True):
    """One row of a COCO results file."""

    image_id: UserId | None = None
    category_id: UserId | None = None
    bbox: tuple[float, float, float, float]
    score: float
    file_name: str | None = None  # Ultralytics adds this
    category_name: str | int | None = None  # and SAHI this


class _Entry(msgspec.Struct):
    id: UserId
    file_name: str | None = None
    name: str | int | None = None


class _CocoObject(msgspec.Struct):
    annotations: list[Result]
    images: list[_Entry] = []
    categories: list[_Entry] = []


def read_json_results(path: Path) -> ResultRows:
    expected = 'COCO results: one JSON list of objects with "image_id", "category_id", and a finite "bbox" and "score"'
    content = read_json(path, list[Result] | _CocoObject, expected)
    whole = content if isinstance(content, _CocoObject) else _CocoObject(content)
    rows = whole.annotations
    file_names = {str(each.id): each.file_name for each in whole.images if each.file_name}
    class_names = {str(each.id): str(each.name) for each in whole.categories if each.name is not None}
    return ResultRows(
        _written([each.image_id for each in rows], [each.file_name for each in rows], file_names, path, "image_id"),
        _written(
            [row.category_id for row in rows], [row.category_name for row in rows], class_names, path, "category_id"
        ),
        box_array(each.bbox for each in rows),
        np.array([each.score for each in rows], np.float64),
    )


def _written(ids: list, names: list, table: dict[str, str], path: Path, field: str) -> Written:
    if table:
        names = [name or table.get(str(each)) for each, name in zip(ids, names, strict=True)]
    names = [str(name) if isinstance(name, int) else name or None for name in names]
    if None in ids:
        ids = [name if each is None else each for each, name in zip(ids, names, strict=True)]
    if None in ids:
        raise UserError(f'{path}: detection {ids.index(None)} has no "{field}". Add it.')
    return Written(ids, None if None in names else names, tuple(table.values()))


def read_yolo_results(folder: Path, row_format: str) -> ResultRows:
    """A text file for each image, with rows as in YOLO labels and the score after the shape."""
    yolo_rows.check_row_format(row_format, "row_format")
    texts = files_below(folder, (".txt",))
    name_lists = [name for name in texts if base_name(name).lower() in NAME_LISTS]
    name_of = {(folder / name).as_posix(): without_suffix(name) for name in texts if name not in name_lists}
    require(name_of, f"{folder} holds no .txt files. Give a folder of YOLO predictions, or a COCO results file.")
    rows, faults = yolo_rows.read_boxes(name_of, row_format, "row_format")
    if faults:
        raise UserError(faults[0])
    if odd := next((row for row in rows if len(row.columns) not in (1, 2)), None):
        raise UserError(
            f"{odd.file}:{odd.line} has {len(odd.columns)} columns after its shape, not a score and perhaps an id.\n"
            "Save the predictions with their scores (Ultralytics: save_conf=True), and without keypoints."
        )
    names = [name_of[row.file] for row in rows]
    listed = tuple(read_class_names(folder / name_lists[0])) if name_lists else ()
    classes = Written([row.label for row in rows], None, listed)
    scores = _scores(np.array([(row.columns[0], row.columns[-1]) for row in rows]).reshape(-1, 2), folder)
    return ResultRows(Written([*names], names), classes, box_array(row.box for row in rows), scores, is_yolo=True)


def _scores(appended: NDArray[np.float64], folder: Path) -> NDArray[np.float64]:
    """[D, 2] -> [D] the column that is not the track id, which may come first or last."""
    fractions = [column for column in appended.T if ((column >= 0) & (column <= 1)).all()]
    require(
        fractions, f"The rows in {folder} have no score from 0 to 1 after their shape. Save them with their scores."
    )
    return next((column for column in fractions if (column % 1).any()), fractions[0])
