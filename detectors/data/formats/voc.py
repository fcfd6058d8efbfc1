"""Pascal VOC XML: a VOCdevkit, or just XML files and images."""

import unicodedata
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from detectors.data.dataset import Dataset
from detectors.data.formats import voc_layout
from detectors.data.formats.label_files import LabelledImage, Object, as_dataset
from detectors.data.formats.voc_xml import read_annotation
from detectors.data.image_files import check_boxes_follow, with_images
from detectors.data.layout import UNSPLIT, checked_root, files_below, where_to_find, with_guessed_splits
from detectors.data.names import IMAGE_SUFFIXES, NameIndex, grouped, without_suffix
from detectors.data.problems import faultless, listing, repeated
from detectors.data.reading import read_names
from detectors.data.splits import SplitRequest
from detectors.errors import require


def read_voc(
    split: str,
    root: str | Path,
    limit: int | None = None,
    val_share: float = 0.2,
    boxes_follow: str = "auto",
    held_out: Sequence[str] | None = None,
    reader_version: int = 1,
) -> Dataset:
    """One split with its images; docs/data.md explains the settings.

    An image's id is its XML file's name. VOC has no class list, so the classes are the sorted names in all the XML
    files, with ids from 1: the same for every split and limit.
    """
    request = SplitRequest(split, limit, val_share, held_out, reader_version)
    check_boxes_follow(boxes_follow)
    root = checked_root(root, "voc")
    folder, xml_folder, image_folder, lists = voc_layout.find_voc_set(root, reader_version)
    annotations = {name: read_annotation(xml_folder / name) for name in files_below(xml_folder, (".xml",))}
    require(annotations, f"{xml_folder} has no XML files.\n{where_to_find('voc')}")
    objects = [each for annotation in annotations.values() for each in annotation.objects]
    if reader_version > 1:
        _merge_spellings(objects)
    classes = sorted({each.name for each in objects})
    image_files = files_below(image_folder, IMAGE_SUFFIXES)
    image_of = voc_layout.images_of({name: each.file_name for name, each in annotations.items()}, image_files)
    unlabelled = sorted(set(image_files) - set(image_of.values()))

    # An image goes by the name of its XML file, or by its own if it has none.
    images = {name: LabelledImage(without_suffix(name), name, "") for name in unlabelled}
    for name, each in annotations.items():
        images[name] = LabelledImage(without_suffix(name), image_of[name], name, each.size, each.objects)
    stated = _listed(lists, [*annotations, *unlabelled])
    if stated and reader_version == 1:
        members = with_guessed_splits({UNSPLIT: list(annotations)} | stated, {}, reader_version)
    else:
        members = with_guessed_splits(stated, {name: name for name in annotations}, reader_version)

    def read(name: str) -> Dataset:
        found = [images[each] for each in dict.fromkeys(members[name]) if each in images]
        empty = [image.file_name for image in found if not image.label_file]
        problems = [
            *listing(f"Images that {lists.get(name)} repeats are read once", repeated(members[name])),
            *listing(f"Images that {lists.get(name)} names, and that have no XML file, are read as empty", empty),
        ]
        unknown = [each for each in members[name] if each not in images]
        what = f"{lists.get(name)} has lines that name no single XML file or image"
        faults = [*listing(what, unknown, "Add the files, or correct the lines.")]
        if found and len(empty) == len(found):
            faults.append(f"No image of {lists[name]} has an XML file in {xml_folder}. Add them.")
        class_ids = {each: number for number, each in enumerate(classes, start=1)}
        return as_dataset(found, class_ids, image_folder).noting(problems, faults)

    where = f"in {folder}.\nList its images in ImageSets/Main/{split}.txt, or put them in a folder named {split}."
    dataset = request.read({name: partial(read, name) for name in members}, where)
    used = set[str]().union(*members.values())
    inside = "".join(f"{part}/" for part in xml_folder.relative_to(root).parts)
    outside = [name for name in files_below(root, (".xml",)) if not name.startswith(inside)] if inside else []
    problems = [
        *listing(f"XML files of {xml_folder} that are in no split are left out", sorted(annotations.keys() - used)),
        *listing(f"Images of {image_folder} that have no XML file are left out", sorted(set(unlabelled) - used)),
        *listing(f"XML files outside {xml_folder} are left out", outside),
    ]
    faults = [fault for annotation in annotations.values() for fault in annotation.faults]
    return faultless(with_images(dataset.noting(problems, faults), boxes_follow))


def _merge_spellings(objects: list[Object]) -> None:
    """Names that look the same, but were typed on different systems, become one class."""
    names = sorted({each.name for each in objects}, key=lambda name: (len(name), name))  # the plainest first
    spellings = grouped(names, lambda name: unicodedata.normalize("NFC", " ".join(name.split())))
    plainest = {name: group[0] for group in spellings.values() for name in group}
    for each in objects:
        each.name = plainest[each.name]


def _listed(lists: dict[str, Path], files: list[str]) -> dict[str, list[str]]:
    """The files that each list means. A line that means none, or several, stays as written."""
    by_id = {without_suffix(name): name for name in reversed(files)}  # XML files come first
    find = NameIndex(files)

    def file_of(line: str) -> str:
        if name := by_id.get(line) or by_id.get(without_suffix(line)):
            return name
        found = [files[index] for index in find(line)]
        found = [name for name in found if name.lower().endswith(".xml")] or found
        return found[0] if len(found) == 1 else line

    def names_a_file(line: str) -> bool:
        return line in by_id or without_suffix(line) in by_id

    members = {split: list(map(file_of, read_names(path, names_a_file))) for split, path in lists.items()}
    return {split: names for split, names in members.items() if names}
