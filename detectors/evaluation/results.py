"""Results files, which name images and classes in the user's own way."""

from pathlib import Path

import msgspec
import numpy as np

from detectors.data.dataset import Dataset
from detectors.data.names import printable
from detectors.errors import UserError, require
from detectors.evaluation.detections import Detections, Indices
from detectors.evaluation.numbering import Note, Numbering, Probe, match_classes, match_images, plainly_better
from detectors.evaluation.result_files import Result, ResultRows, read_json_results, read_yolo_results
from detectors.files import replacing

AUTO = Numbering()
OWN_IDS = Numbering(match_images="id", match_classes="id")  # for a file that `write_results` wrote


def read_results(
    path: str | Path,
    dataset: Dataset,
    numbering: Numbering = AUTO,
    row_format: str = "auto",
    note: Note = lambda sentences: None,
) -> Detections:
    """From a COCO results file, a whole COCO object, or a folder of YOLO predictions.

    Args:
        row_format: of the YOLO predictions, as `data.row_format`.
        note: is told of detections that are left out, and of a numbering that is in doubt.
    """
    path = Path(path).expanduser().absolute()
    rows = read_yolo_results(path, row_format) if path.is_dir() else read_json_results(path)
    try:
        return _matched(rows, dataset, numbering, note)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _matched(rows: ResultRows, dataset: Dataset, numbering: Numbering, note: Note) -> Detections:
    unmatched = np.zeros(len(rows.scores), np.int64)
    Detections(unmatched, rows.boxes, rows.scores, unmatched)  # refuses NaN before anything is compared
    boxes = rows.boxes
    probe = Probe(dataset, rows.scores)
    images = match_images(rows.images, numbering, probe, None if rows.is_yolo else boxes, note)
    if rows.is_yolo:
        require(dataset.sizes[images].all(), "the labels state no image sizes. Give data= and data.root= instead.")
        boxes = boxes * np.tile(dataset.sizes[images], 2)
    under = probe.classes_under(images, boxes)
    if "auto" in (numbering.match_images, numbering.match_classes):
        _check_box_format(probe, images, boxes, under >= 0, rows.is_yolo)
    labels = match_classes(rows.classes, numbering, probe, under, rows.is_yolo, note)
    return Detections(images, boxes, rows.scores, labels)[labels >= 0]


def _check_box_format(probe: Probe, images: Indices, boxes: np.ndarray, hits: np.ndarray, is_yolo: bool) -> None:
    """Refuses boxes that find few objects as written, and plainly more when read in another usual format."""
    if 2 * hits.sum() >= len(hits):
        return
    sides = boxes[:, 2:]
    starts = boxes[:, :2] + sides / 2 if is_yolo else boxes[:, :2]  # the first two numbers, as written
    usual, other_anchor = ("center x, center y", "left, top") if is_yolo else ("left, top", "center x, center y")
    others = {f"{other_anchor}, width, height": np.hstack([starts if is_yolo else starts - sides / 2, sides])}
    if (sides >= starts).all():
        others["corners x1, y1, x2, y2"] = np.hstack([starts, sides - starts])
    if (boxes <= 2).all():
        scale = np.tile(probe.dataset.sizes[images], 2)
        others = {
            f"{name} as fractions": each * scale for name, each in ({"x, y, width, height": boxes} | others).items()
        }
    unit = "fractions of the image" if is_yolo else "pixels"
    for name, other in others.items():
        other_hits = probe.classes_under(images, other) >= 0
        require(
            not (other_hits.sum() > 2 * hits.sum() and plainly_better(other_hits, hits)),
            f"its boxes look like {name}.\nWrite each as {usual}, width, height in {unit}. "
            "If they are so, set match_images and match_classes, which ends this check.",
        )


def write_results(path: str | Path, detections: Detections, dataset: Dataset) -> None:
    """Numbers keep every digit and rows their order, so the file scores exactly as `detections` do.

    A class with no id is left out. The labels have no object of it, so it counts in no figure.
    """
    image_ids = [printable(each) if isinstance(each, str) else each for each in dataset.image_ids.tolist()]
    rows = zip(
        [image_ids[image] for image in detections.images.tolist()],
        [dataset.category_ids[label] for label in detections.labels.tolist()],
        detections.boxes.tolist(),
        detections.scores.tolist(),
        strict=True,
    )
    results = [
        Result(image_id=image, category_id=category, bbox=box, score=score)
        for image, category, box, score in rows
        if category is not None
    ]
    with replacing(Path(path).expanduser()) as partial:
        partial.write_bytes(msgspec.json.encode(results))
