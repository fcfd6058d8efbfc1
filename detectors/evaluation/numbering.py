"""Which image and class of the labels each detection means. D is the number of detections.

Tools number images and classes in several ways, and a wrong guess gives a plausible AP. So names come first, and bare
numbers are checked against the objects: where another numbering plainly fits better, the results are refused.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from detectors.data.dataset import Dataset, UserId
from detectors.data.ids import positions_of
from detectors.data.names import NameIndex, normalized
from detectors.data.problems import listing, repeated, some_of
from detectors.errors import UserError, choose, require
from detectors.evaluation.detections import Indices
from detectors.evaluation.result_files import Written

_MATCHES = dict.fromkeys(("auto", "id", "index", "name"))
_NAME_CLASSES = "list the detector's classes from 0 up as class_names=[A,B,...]"
_MOST_PROBED = 2000  # detections

Note = Callable[[Sequence[str]], object]  # is told of what is left out, or in doubt
Hits = NDArray[np.bool_]  # for each probed detection


@dataclass(frozen=True)
class Numbering:
    """How the results' ids relate to the labels'; docs/scoring.md explains the settings."""

    match_images: str = "auto"
    image_offset: int = 0
    match_classes: str = "auto"
    class_offset: int = 0
    class_names: Sequence[str | int] | None = None

    def __post_init__(self) -> None:
        choose("match_images", self.match_images, _MATCHES)
        choose("match_classes", self.match_classes, _MATCHES)
        for key, offset in (("image_offset", self.image_offset), ("class_offset", self.class_offset)):
            require(type(offset) is int, f"{key}={offset} must be a whole number.")
        is_list = isinstance(self.class_names, list | tuple | None)
        require(is_list, f"class_names={self.class_names} must be a list, such as [cat,dog].")


class Probe:
    """The most confident detections, as evidence of which reading of a results file is the right one."""

    def __init__(self, dataset: Dataset, scores: NDArray) -> None:
        self.dataset = dataset
        self.rows = np.argsort(-scores, kind="stable")[: min(len(dataset.boxes), _MOST_PROBED)]

    def classes_under(self, images: Indices, boxes: NDArray) -> Indices:
        """For each probed detection, the class of the object that it overlaps most, or -1 below IoU 0.5.

        An object counts only for its best detection, since several boxes on one spot are one piece of evidence.
        """
        found = np.full(len(self.rows), -1)
        met = set()
        for place, row in enumerate(self.rows):
            span = self.dataset.objects_of(images[row])
            objects = self.dataset.boxes[span]
            box = boxes[row]
            ends = np.minimum(objects[:, :2] + objects[:, 2:], box[:2] + box[2:])
            shared = (ends - np.maximum(objects[:, :2], box[:2])).clip(min=0).prod(axis=1)
            ious = shared / (objects[:, 2:].prod(axis=1) + abs(box[2:].prod()) - shared).clip(min=1e-9)
            if ious.max(initial=0) >= 0.5 and (nearest := span.start + ious.argmax()) not in met:
                met.add(nearest)
                found[place] = self.dataset.labels[nearest]
        return found


def plainly_better(other: Hits, taken: Hits, is_fitted: bool = False) -> bool:
    """By McNemar's test, or in a tiny file by gaining most and losing none.

    Two standard errors do where the hits double, unless the other reading `is_fitted` to these very detections.
    """
    gained = np.count_nonzero(other & ~taken)
    lost = np.count_nonzero(taken & ~other)
    errors = 2 if other.sum() > 2 * taken.sum() and not is_fitted else 3.5
    is_significant = gained > 2 * lost and gained - lost >= errors * np.sqrt(gained + lost)
    is_sweeping = gained == len(other) > 1 or (gained >= max(5, len(other) / 2) and not lost)
    return bool(is_significant or is_sweeping)


def match_images(written: Written, numbering: Numbering, probe: Probe, boxes: NDArray | None, note: Note) -> Indices:
    """[D] each detection's index into the data set. `boxes` are in pixels, or None where those are not known yet."""
    dataset = probe.dataset
    known = dataset.image_ids.tolist()
    is_auto = numbering.match_images == "auto" and not numbering.image_offset
    has_names = dataset.file_names is not None and any(dataset.file_names)
    if numbering.match_images == "name" or (is_auto and written.names and has_names):
        return _images_by_name(written.names or written.ids, dataset, written.ids)

    taken = _by_number(written.ids, known, numbering.match_images, numbering.image_offset)
    others = dict(_other_numberings(written.ids, known, "match_images", "image_offset")) if is_auto else {}
    if is_auto and has_names:
        try:
            others = {"match_images=name": _images_by_name(written.ids, dataset, written.ids)} | others
        except UserError:
            if (taken < 0).any() and all(isinstance(each, str) for each in written.ids):
                raise
    as_written = "match_images=id"
    if (taken < 0).any() and "match_images=name" in others:  # they are no ids, so they are the files' stems
        as_written = "match_images=name"
        taken = others[as_written]
    if boxes is None:
        require((taken >= 0).all(), _unknown("image_id", written.ids, taken, known, "Set match_images=name."))
        return taken

    def hits(images: Indices) -> Hits:
        return probe.classes_under(images, boxes) >= 0

    rival = _best(others, taken, hits)
    if (taken < 0).any():
        way_out = _check_split(dataset)
        if rival:
            way_out += f" If they are, they seem to be numbered as {rival} reads them."
        raise UserError(_unknown("image_id", written.ids, taken, known, way_out))
    if not rival:
        return taken
    differ = (others[rival] != taken)[probe.rows]
    rival_hits, own_hits = (hits(images)[differ] for images in (others[rival], taken))
    if plainly_better(rival_hits, own_hits):
        raise UserError(
            "its image ids look like another numbering than the labels': the boxes fit other images better.\n"
            f"Set {rival} to read them so, or {as_written} to take them as written."
        )
    if rival_hits.sum() > own_hits.sum():
        note([f"The image ids are taken as written. A few more boxes would fit their objects with {rival}."])
    return taken


def match_classes(
    written: Written, numbering: Numbering, probe: Probe, under: Indices, is_yolo: bool, note: Note
) -> Indices:
    """[D] each detection's index into the classes, or -1 for a named class that the labels lack.

    Args:
        under: from `probe.classes_under`.
    """
    dataset = probe.dataset
    known = dataset.category_ids
    is_auto = numbering.match_classes == "auto" and not numbering.class_offset
    listed = tuple(map(str, numbering.class_names or (written.listed if is_yolo and is_auto else ())))
    if listed:
        positions = _by_number(written.ids, listed, "index", numbering.class_offset)
        advice = "Name every class from 0 up in class_names, or set class_offset."
        require((positions >= 0).all(), _unknown("category_id", written.ids, positions, range(len(listed)), advice))
        return _classes_by_name([listed[each] for each in positions], listed, dataset, is_auto, note)

    # A YOLO row's class is a position, which a YOLO data set also has as the id.
    by_index = is_yolo and numbering.match_classes == "auto" and dataset.classes != tuple(map(str, known))
    taken = _by_number(written.ids, known, "index" if by_index else numbering.match_classes, numbering.class_offset)
    ids_are_names = bool(len(taken)) and (taken < 0).all() and not any(str(each).isdecimal() for each in written.ids)
    has_names = written.names and any(name != str(each) for name, each in zip(written.names, written.ids, strict=True))
    if numbering.match_classes == "name" or (is_auto and (has_names or ids_are_names)):
        return _classes_by_name(written.names or list(map(str, written.ids)), written.listed, dataset, is_auto, note)

    others = dict(_other_numberings(written.ids, known, "match_classes", "class_offset")) if is_auto else {}
    rival = _best(others, taken, lambda labels: labels[probe.rows] == under)
    if (taken < 0).any():
        way_out = f"If they are numbered as {rival} reads them, set that; or" if rival else "To match by name,"
        raise UserError(_unknown("category_id", written.ids, taken, known, f"{way_out} {_NAME_CLASSES}."))
    if is_auto:
        given = taken[probe.rows]
        as_written = f"match_classes={'index' if by_index else 'id'} takes them as written"
        reordered_hits = _hits_in_best_order(given, under)
        if rival:
            _refuse_if_shifted(given, others[rival][probe.rows], under, reordered_hits, dataset, rival, as_written)
        _refuse_if_reordered(given, under, reordered_hits, as_written)
    return taken


def _refuse_if_shifted(
    given: Indices, shifted: Indices, under: Indices, best_hits: Hits, dataset: Dataset, settings: str, as_written: str
) -> None:
    """The arrays are of the probed detections. `settings` read `given` as `shifted`."""
    hits = given == under
    shifted_hits = shifted == under
    gaining = set(given[shifted_hits & ~hits].tolist())
    # One class alone may gain by chance, since a weak detector often gives every object the same class.
    is_telling = len(gaining) > 1 or bool(gaining.difference(dataset.labels.tolist()))
    if is_telling and plainly_better(shifted_hits, hits) and shifted_hits.sum() >= 0.9 * best_hits.sum():
        how = "shifted by one" if settings.startswith("class_offset") else "like positions in the list of classes"
        raise UserError(
            f"its class ids look {how}. Read so, {shifted_hits.sum():,} of the {len(under):,} best detections have "
            f"their object's class; as written, {hits.sum():,} do.\nSet {settings}; {as_written}."
        )


def _refuse_if_reordered(given: Indices, under: Indices, best_hits: Hits, as_written: str) -> None:
    """The best order is fitted to these very detections, so it must be nearly right, on several of each class."""
    hits = given == under
    gained = best_hits & ~hits
    is_telling = (np.bincount(given[gained]) > 1).sum() > 1 and gained.sum() > 4 * (hits & ~best_hits).sum()
    if is_telling and best_hits.sum() >= 0.75 * (under >= 0).sum() and plainly_better(best_hits, hits, is_fitted=True):
        raise UserError(
            "its class ids look like another order than the labels': the boxes fall on other classes' objects.\n"
            f"To match by name, {_NAME_CLASSES}; {as_written}."
        )


def _by_number(ids: Sequence[UserId], known: Sequence[UserId | None], match: str, offset: int) -> Indices:
    """[D] the position in `known` of each id plus `offset`, or -1. With match=index, that sum is the position."""
    if offset:
        shifted = {each: int(each) + offset if str(each).removeprefix("-").isdecimal() else each for each in set(ids)}
        ids = [shifted[each] for each in ids]
    return positions_of(ids, range(len(known)) if match == "index" else known)


def _other_numberings(
    ids: Sequence[UserId], known: Sequence[UserId | None], match_key: str, offset_key: str
) -> Iterator[tuple[str, Indices]]:
    """The usual numberings under which every id exists, each with the settings that ask for it."""
    distinct = list(set(ids))
    for settings, match, offset in (
        (f"{offset_key}=1", "id", 1),
        (f"{offset_key}=-1", "id", -1),
        (f"{match_key}=index", "index", 0),
        (f"{match_key}=index {offset_key}=-1", "index", -1),
    ):
        if (_by_number(distinct, known, match, offset) >= 0).all():
            yield settings, _by_number(ids, known, match, offset)


def _best(others: dict[str, Indices], taken: Indices, hits: Callable[[Indices], Hits]) -> str | None:
    """The settings of the reading with the most hits, among those that differ from the one taken."""
    rivals = [settings for settings, each in others.items() if not np.array_equal(each, taken)]
    return max(rivals, key=lambda settings: hits(others[settings]).sum(), default=None)


def _hits_in_best_order(given: Indices, under: Indices) -> Hits:
    """Under the one-to-one renumbering of the classes that agrees best with the objects."""
    found = under >= 0
    if (given == under).sum() >= 0.9 * found.sum():
        return given == under
    from scipy.optimize import linear_sum_assignment  # slow to import

    rows = np.unique(given[found], return_inverse=True)[1]
    columns = np.unique(under[found], return_inverse=True)[1]
    counts = np.zeros((rows.max() + 1, columns.max() + 1))
    np.add.at(counts, (rows, columns), 1)
    is_chosen = np.zeros(counts.shape, bool)
    is_chosen[linear_sum_assignment(counts, maximize=True)] = True
    hits = found.copy()
    hits[found] = is_chosen[rows, columns]
    return hits


def _images_by_name(names: Sequence[UserId], dataset: Dataset, ids: Sequence[UserId]) -> Indices:
    require(dataset.file_names is not None, "it names image files, but these images have none. Set match_images=id.")
    assert dataset.file_names is not None
    files = dataset.file_names.tolist()
    find = NameIndex(files)
    # The labels' own ids tell namesakes apart, unless they are only the names' stems.
    by_id = positions_of(ids, dataset.image_ids.tolist())
    images = set(zip(map(str, names), map(str, ids), by_id.tolist(), strict=True))
    if all(at in find(name) for name, _, at in images) and any(at not in find(each) for _, each, at in images):
        return by_id
    meant: dict[int, UserId] = {}
    for name in dict.fromkeys(names):
        found = find(str(name))
        if not found:
            raise UserError(
                f"its file_name or image_id {name} is none of the labels' images ({some_of(files)}).\n"
                f"{_check_split(dataset)} match_images=id goes by ids alone."
            )
        if len(found) > 1:
            raise UserError(
                f"{name} could be {some_of([files[each] for each in found])}.\n"
                "Give each detection a file_name with its folder, or set match_images=id."
            )
        if meant.setdefault(found[0], name) != name:
            raise UserError(
                f"{meant[found[0]]} and {name} both lead to the image {files[found[0]]}.\n"
                "Keep only the results for this split, or set match_images=id."
            )
    index_of = {name: index for index, name in meant.items()}
    return np.array([index_of[name] for name in names], np.int64)


def _classes_by_name(
    names: Sequence[str], listed: Sequence[str], dataset: Dataset, is_auto: bool, note: Note
) -> Indices:
    def plain(name: str) -> str:
        return " ".join(normalized(name).replace("_", " ").replace("-", " ").split())

    plain_classes = list(map(plain, dataset.classes))
    shared = set(repeated(plain_classes))
    label_of = {name: label for label, name in enumerate(plain_classes) if name not in shared}
    exact = {name: label for label, name in enumerate(dataset.classes)}
    label_of_name = {name: exact.get(name, label_of.get(plain(name), -1)) for name in {*names, *listed}}
    unknown = sorted(name for name in set(names) if label_of_name[name] < 0)
    unnamed = [dataset.classes[label] for label in np.setdiff1d(dataset.labels, list(label_of_name.values()))]
    if unknown and unnamed and is_auto:  # the two may be one class under two names
        raise UserError(
            f"it has classes that the labels lack ({some_of(unknown)}), and lacks theirs ({some_of(unnamed)}).\n"
            "Rename those that are the same, or set match_classes=name if none is, or match_classes=id to go by ids."
        )
    note(listing("Detections of classes that the labels do not list count in no figure", unknown))
    return np.array([label_of_name[name] for name in names], np.int64)


def _check_split(dataset: Dataset) -> str:
    if dataset.held_out:
        return f"The data has no val split, so only {len(dataset):,} held-out images are scored. Name the set val."
    return "Check that the results are for this split, with no data.limit."


def _unknown(field: str, ids: Sequence[UserId], positions: Indices, known: Sequence[UserId | None], advice: str) -> str:
    first = ids[int(positions.argmin())] if len(ids) else None
    listed = some_of([each for each in known if each is not None])
    return f"it uses {field} {first}, which is not among the labels' ids ({listed}).\n{advice}"
