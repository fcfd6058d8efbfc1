"""An inspected data set, as tables and as a sheet of labelled images."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from detectors.data.dataset import Dataset
from detectors.errors import UserError
from detectors.reports.drawing import draw_boxes, draw_text
from detectors.reports.tables import Table, number

_COLUMNS = 4
_ROWS = 3
_CELL = 400  # pixels
_CAPTION = 20  # pixels
_MOST_CAPTIONS = 30  # on one image; more would hide it


def inspection_tables(splits: Mapping[str, Mapping[str, Any]]) -> list[Table]:
    """From each split's `analysis.inspection.summary`."""
    keys = ("images", "boxes", "ignored", "empty_images")
    counts = [[name, *(number(split[key], 0) for key in keys)] for name, split in splits.items()]
    tables = [Table("", ["split", "images", "boxes", "ignored boxes", "images with no box"], counts)]
    for key, heading in (("by_class", "class"), ("by_size", "size"), ("by_aspect_ratio", "width:height")):
        columns = [split[key] for split in splits.values()]
        rows = [[name, *(number(column[name], 0) for column in columns)] for name in columns[0]]
        tables.append(Table(f"Objects by {heading}", [heading, *splits], rows))
    name, spread = next((name, split["spread"]) for name, split in splits.items())
    rows = [[measure, *(number(value, 0) for value in ranks.values())] for measure, ranks in spread.items()]
    return [*tables, Table(f"Spread in {name}; lengths in pixels", ["", *next(iter(spread.values()), ())], rows)]


def sheet(dataset: Dataset) -> Image.Image:
    """Evenly spread images with their boxes, as training sees them. One that cannot be read leaves its cell blank."""
    images = np.linspace(0, len(dataset) - 1, min(len(dataset), _COLUMNS * _ROWS)).astype(int).tolist()
    page = Image.new("RGB", (_COLUMNS * _CELL, max(-(-len(images) // _COLUMNS), 1) * (_CELL + _CAPTION)), "white")
    names = dataset.image_ids if dataset.file_names is None else dataset.file_names
    for place, image in enumerate(images):
        left = place % _COLUMNS * _CELL + 4
        top = place // _COLUMNS * (_CELL + _CAPTION) + 4
        draw_text(ImageDraw.Draw(page), (left, top), str(names[image])[:48], 13, "white")
        if dataset.sizes[image].all():
            with suppress(UserError):
                page.paste(_labelled(dataset, image), (left, top + _CAPTION))
    return page


def _labelled(dataset: Dataset, image: int) -> Image.Image:
    assert dataset.read_image is not None
    scale = (_CELL - 8) / dataset.sizes[image].max()
    objects = dataset.objects_of(image)
    width, height = (dataset.sizes[image] * scale).round().clip(min=1).astype(int).tolist()
    labels = dataset.labels[objects].tolist()
    names = [
        f"{dataset.classes[label]} (ignored)" if ignored else dataset.classes[label]
        for label, ignored in zip(labels, dataset.ignore[objects].tolist(), strict=True)
    ]
    captions = [name if place < _MOST_CAPTIONS else "" for place, name in enumerate(names)]
    return draw_boxes(
        dataset.read_image(image, (width, height)), dataset.clipped_corners(image) * scale, labels, captions
    )
