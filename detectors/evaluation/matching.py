"""Which object each detection matched, by COCO's rules. D detections, M objects, K classes, 10 IoU thresholds."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors.data.dataset import Dataset, box_areas
from detectors.evaluation.coco_backend import ALL, AREAS, IOU_THRESHOLDS, image_numbers, match
from detectors.evaluation.detections import Detections, Indices, Mask
from detectors.evaluation.neighbours import UNMATCHED, Nearest, group_of, nearest_objects
from detectors.evaluation.precision import Curves

COCO_LIMIT = 100  # detections an image
_CANDIDATE_IOU = IOU_THRESHOLDS[0] - 0.01  # so that rounding cannot hide a match from the back end


class ByClass(NamedTuple):
    """AP and recall of each class; zeros for a class with no objects."""

    objects: NDArray[np.int64]  # [K]
    ap: NDArray[np.float64]  # [10, K]
    recall: NDArray[np.float64]  # [10, K]


@dataclass(frozen=True, eq=False)
class Matching:
    """Detections matched to objects, at every IoU threshold and for each of COCO's four size ranges.

    Most detections overlap no object of their class. They are false positives at any threshold and take no object
    from another detection, so only the other C, the candidates, go to the COCO back end.
    """

    dataset: Dataset
    detections: Detections  # in COCO's order: by class, then by falling score, then by image id
    max_detections: int
    best_first: Indices  # [D] the order by score over all classes together
    ranks: Indices  # [D] how many detections of its image and class score higher
    nearest: Nearest  # the object of its own class that it overlaps most, ignore regions included
    candidates: Indices  # [C]
    matched: Indices  # [4 sizes, 10, C] an object, or UNMATCHED. Objects of that size are tried first.

    @staticmethod
    def of(dataset: Dataset, detections: Detections, max_detections: int) -> "Matching":
        by_score = np.lexsort((image_numbers(dataset)[detections.images], -detections.scores))
        by_class = np.argsort(detections.labels[by_score], kind="stable")
        detections = detections[by_score[by_class]]

        groups = group_of(dataset, detections.images, detections.labels)
        object_groups = group_of(dataset, dataset.image_of_objects(), dataset.labels)
        order = np.lexsort((-detections.scores, groups))
        ranks = np.empty_like(groups)
        ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])

        every_object = np.ones_like(dataset.ignore)
        nearest = nearest_objects(dataset, every_object, detections.images, detections.boxes, detections.labels)
        may_match = (nearest.ious >= _CANDIDATE_IOU) | np.isin(groups, object_groups[dataset.crowd])
        within_limit = ranks < max(max_detections, COCO_LIMIT)  # AR100 keeps its own limit
        candidates = order[(may_match & within_limit)[order]]
        matched = _match_by_size(dataset, object_groups, detections[candidates], groups[candidates])
        return Matching(dataset, detections, max_detections, np.argsort(by_class), ranks, nearest, candidates, matched)

    @cached_property
    def objects(self) -> Indices:
        """[10, D] the index of the object or ignore region that each detection matched, or UNMATCHED."""
        objects = np.full((len(IOU_THRESHOLDS), len(self.ranks)), UNMATCHED)
        within_limit = self.ranks[self.candidates] < self.max_detections
        objects[:, self.candidates] = np.where(within_limit, self.matched[ALL], UNMATCHED)
        return objects

    @property
    def true_positives(self) -> Mask:
        """[10, D] over all sizes."""
        return self._overall_outcomes[0]

    @property
    def counted(self) -> Mask:
        """[10, D] true and false positives; the rest matched an ignore region, or are past the limit."""
        return self._overall_outcomes[1]

    @cached_property
    def _overall_outcomes(self) -> tuple[Mask, Mask]:
        return self.outcomes(ALL, self.max_detections)

    def outcomes(self, size: int, limit: int) -> tuple[Mask, Mask]:
        """The true positives [10, D] and the counted detections [10, D] for one size range and detection limit."""
        within_limit = self.ranks < limit
        matched = self.matched[size]
        of_size = _in_size_range(box_areas(self.detections.boxes), size)
        counted = np.tile(within_limit & of_size, (len(IOU_THRESHOLDS), 1))
        wanted = np.append(objects_of_size(self.dataset, size), False)  # UNMATCHED picks the appended False
        correct = wanted[matched] & within_limit[self.candidates]
        true_positives = np.zeros_like(counted)
        true_positives[:, self.candidates] = correct
        counted[:, self.candidates] = np.where(matched == UNMATCHED, counted[:, self.candidates], correct)
        return true_positives, counted

    def by_class(self, wanted: Mask, true_positives: Mask, counted: Mask) -> ByClass:
        """How well the `wanted` [M] objects are found, given each detection's outcome: [10, D] each."""
        objects = np.bincount(self.dataset.labels[wanted], minlength=len(self.dataset.classes))
        own = np.flatnonzero(counted.any(axis=0))  # leaving out the other detections only saves time
        labels = self.detections.labels[own]
        curves = Curves(labels, true_positives.take(own, axis=1), counted.take(own, axis=1), len(objects))
        found, precision = curves.points()
        ap = curves.sampled_means(found, precision, objects[None], 101)
        return ByClass(objects, ap[0], curves.areas(found, 1)[0] / np.maximum(objects, 1))


def objects_of_size(dataset: Dataset, size: int) -> Mask:
    """[M] the objects to find in one of COCO's size ranges."""
    return _in_size_range(dataset.areas, size) & ~dataset.ignore


def class_mean(values: NDArray[np.float64], objects: NDArray[np.int64]) -> float | None:
    """The mean of values [..., K] over the classes that have objects [K], if any has."""
    return float(values[..., objects > 0].mean()) if objects.any() else None


def _in_size_range(areas: NDArray[np.float64], size: int) -> Mask:
    least, most = AREAS[size]
    return (least <= areas) & (areas <= most)


def _match_by_size(dataset: Dataset, object_groups: Indices, candidates: Detections, groups: Indices) -> Indices:
    """[4 sizes, 10, C]. Where all the objects of an image and class are of one size, one matching serves all four."""
    wanted = np.array([objects_of_size(dataset, size) for size in range(len(AREAS))])
    kinds = np.packbits(wanted, axis=0)[0]
    _, firsts, of_object = np.unique(object_groups, return_index=True, return_inverse=True)
    mixed = np.isin(groups, object_groups[kinds != kinds[firsts][of_object]])
    matched = np.empty((len(AREAS), len(IOU_THRESHOLDS), len(groups)), np.int64)
    for part, sizes in ((mixed, len(AREAS)), (~mixed, 1)):
        matched[..., part] = match(dataset, object_groups, candidates[part], groups[part], sizes)
    return matched
