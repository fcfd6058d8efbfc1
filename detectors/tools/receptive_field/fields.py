"""What each level sees, beside its anchors and the objects that it learns. M is the number of objects, L of levels.

Sizes are in pixels at the recipe's image size; that of a box is sqrt(width * height).
"""

import math
import operator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from detectors.ops.boxes import area
from detectors.tools.assign.resized_labels import ResizedLabels, spread
from detectors.tools.receptive_field.effective_field import Cell, EffectiveField
from detectors.tools.receptive_field.probe import Probe
from detectors.tools.receptive_field.theoretical_field import TheoreticalField, period, theoretical_fields

ANCHOR_RULES = ("anchor < effective", "effective < theoretical", "object <= anchor", "anchor < theoretical")
POINT_RULES = ("object < effective", "effective < theoretical", "object < theoretical")
ALIGNED = 0.5  # pixels: an odd kernel cannot be centered between two


class ClassField(NamedTuple):
    """The effective field at the objects of one class."""

    name: str
    level: int
    objects: NDArray[np.int64]  # those that are measured
    field: EffectiveField


class ReceptiveFields:
    """Each level's receptive fields, anchors and objects.

    `central_cells` and `class_cells` say where to `measure`; without that, `summary` has no effective fields.

    Args:
        positives: [M, maps] how many priors of each map learn each box, as `AssignmentStats` counts them.
        anchored: whether the priors' sizes mean anything, which those of points do not.
    """

    def __init__(self, probe: Probe, scenes: ResizedLabels, positives: NDArray[np.int64], anchored: bool) -> None:
        self.probe = probe
        self.scenes = scenes
        self.anchored = anchored
        self.effective = [EffectiveField(level.stride) for level in probe.levels]
        self.by_class: list[ClassField] = []
        self.sizes = np.sqrt(scenes.shapes.clip(min=0).prod(1))
        self.assigned = np.zeros((len(self.sizes), len(probe.levels)), bool)  # [M, L]
        ranges = probe.model.neck.test_ranges or [(0, math.inf)]
        for index, level in enumerate(probe.levels):
            low, high = ranges[level.branch]
            self.assigned[:, index] = (positives[:, level.map] > 0) & (low <= self.sizes) & (self.sizes <= high)

    def central_cells(self, images: int) -> list[Cell]:
        """A cell of each level in the middle of each of so many images, spread evenly over the data set."""
        cells = []
        for turn, image in enumerate(spread(self.scenes.images, images).tolist()):
            for level, field in enumerate(self.effective):
                repeat = period(field.stride)  # these neighboring cells differ, so each image takes another
                size = self.scenes.sizes[image]
                x, y = (size / 2 + (turn % repeat - repeat // 2) * field.stride).clip(0, size - 1)
                cells.append(Cell(image, level, x, y, field))
        return cells

    def class_cells(self, classes: int, objects: int, scored: int = 0) -> list[Cell]:
        """For the commonest classes, on the level that learns most of each: the cells under the objects that lie
        nearest the middle of their images, where least is cut off.

        Args:
            scored: how many of the first classes have a logit of their own. Others take the sum of the channels.
        """
        dataset = self.scenes.dataset
        boxes = self.scenes.boxes
        assigned = self.assigned
        labels = dataset.labels
        image_of = dataset.image_of_objects()
        centers = (boxes[:, :2] + boxes[:, 2:]) / 2
        off_center = np.abs(centers / self.scenes.sizes[image_of] - 0.5).max(1)
        names, counts = np.unique(labels[assigned.any(1)], return_counts=True)
        cells = []
        for label in names[np.argsort(-counts, kind="stable")][:classes].tolist():
            level = int(assigned[labels == label].sum(0).argmax())
            chosen = np.flatnonzero((labels == label) & assigned[:, level])
            chosen = chosen[np.argsort(off_center[chosen], kind="stable")][:objects]
            field = EffectiveField(self.probe.levels[level].stride)
            self.by_class.append(ClassField(dataset.classes[label], level, chosen, field))
            channel = label - scored if label < scored else None  # from the end, since softmax's background is first
            for image, (x, y) in zip(image_of[chosen].tolist(), centers[chosen], strict=True):
                cells.append(Cell(image, level, x, y, field, channel))
        return cells

    def summary(self) -> dict[str, Any]:
        levels = self.probe.levels
        theory = theoretical_fields(self.probe, [level.stride for level in levels])
        by_class = [
            {
                "name": name,
                "level": levels[level].name,
                "object_size": round(float(np.median(self.sizes[objects])), 1),
                "effective": _effective(field),
            }
            for name, level, objects, field in self.by_class
        ]
        return {"levels": [self._level(index, field) for index, field in enumerate(theory)], "classes": by_class}

    def _level(self, index: int, theory: TheoreticalField | None) -> dict[str, Any]:
        level = self.probe.levels[index]
        field = self.effective[index]
        anchors, prior_center = self._priors(level.map)
        sizes = self.sizes[self.assigned[:, index]]
        low, median, high = np.percentile(sizes, [5, 50, 95]).round(1).tolist() if len(sizes) else [None] * 3
        rules = check_rules(
            theoretical=theory.size if theory else math.inf,
            effective=field.size_by_mass if field.supports else None,
            cut_off=bool(field.supports) and field.cut_off,
            anchor=max(anchors, default=None),
            median_object=median,
        )
        return {
            "name": level.name,
            "stride": level.stride,
            "theoretical": theory and theory.size,
            "support": _support(field, theory),
            "effective": _effective(field),
            "anchors": anchors,
            "objects": {"count": len(sizes), "p5": low, "median": median, "p95": high},
            "rules": rules,
            "offset": _offset(prior_center, theory, field),
        }

    def _priors(self, index: int) -> tuple[list[float], float | None]:
        """A map's anchor sizes, on an image of the median size; and the x of its first cell's priors."""
        if self.probe.grid is None:
            return [], None
        size = torch.tensor(np.median(self.scenes.sizes, axis=0), dtype=torch.float32)
        priors = self.probe.grid((1, 1), size[None])  # a canvas with one cell on each map
        sides = area(priors.boxes[0].split(priors.counts)[index]).sqrt().tolist()
        anchors = sorted({round(side, 1) for side in sides}) if self.anchored else []
        return anchors, float(priors.centers[0].split(priors.counts)[index][:, 0].mean())


def check_rules(
    theoretical: float, effective: float | None, cut_off: bool, anchor: float | None, median_object: float | None
) -> dict[str, bool | None]:
    """Whether each rule holds for a level with this largest anchor; with no anchor, the objects take its place.

    A rule is left out if a size is missing. It is None if only an effective field that is cut off breaks it.
    """
    sizes = {"theoretical": theoretical, "effective": effective, "anchor": anchor, "object": median_object}
    results: dict[str, bool | None] = {}
    for rule in POINT_RULES if anchor is None else ANCHOR_RULES:
        left, sign, right = rule.split()
        if (less := sizes[left]) is not None and (more := sizes[right]) is not None:
            holds = {"<": operator.lt, "<=": operator.le}[sign](less, more)
            results[rule] = None if not holds and cut_off and right == "effective" else holds
    return results


def _effective(field: EffectiveField) -> dict[str, Any] | None:
    if not field.supports:
        return None
    sizes = {"by_mass": round(field.size_by_mass, 1), "by_peak": round(field.size_by_peak, 1)}
    return sizes | {"cut_off": field.cut_off, "cells": len(field.supports)}


def _support(field: EffectiveField, theory: TheoreticalField | None) -> dict[str, Any] | None:
    """The widest that a gradient was, and whether each kept inside its own cell's theoretical field."""
    if not field.supports:
        return None
    inside = theory is None or all(theory.span_of(cell).holds(span) for cell, span in field.supports)
    width = max(end - start for _, (start, end) in field.supports)
    return {"width": width, "cut_off": field.support_cut_off, "inside_theoretical": inside}


def _offset(prior: float | None, theory: TheoreticalField | None, field: EffectiveField) -> dict[str, Any] | None:
    """How far the priors lie right of the middle of each field. One that is cut off has no middle to measure."""
    if prior is None:
        return None
    theoretical = theory and round(prior - theory.center, 1)
    measured = field.supports and not field.cut_off
    return {
        "theoretical": theoretical,
        "effective": round(prior - field.stride / 2 - field.center[0], 1) if measured else None,
        "aligned": None if theoretical is None else abs(theoretical) <= ALIGNED,
    }
