"""Pascal VOC XML: a VOCdevkit, or just XML files and images."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path

from detectors.data import layout
from detectors.data.dataset import Dataset
from detectors.data.image_files import with_images
from detectors.data.label_files import LabelledImage, as_dataset
from detectors.data.layout import UNSPLIT, base_name, files_below, folder_of, split_named, without_suffix
from detectors.data.problems import ROTATED, faultless, listing, repeated, some_of
from detectors.data.reading import read_names
from detectors.data.splits import read_split
from detectors.data.voc_xml import Annotation, line_of_object, read_annotation
from detectors.errors import UserError, require


def read_voc(
    split: str,
    root: str | Path,
    limit: int | None = None,
    val_share: float = 0.2,
    boxes_follow: str = "auto",
    held_out: Sequence[str] | None = None,
) -> Dataset:
    """One split with its images; docs/data.md explains the settings.

    An image's id is its XML file's name. VOC has no class list, so the classes are the sorted names in all the XML
    files, with ids from 1: the same for every split and limit.
    """
    root = layout.checked_root(root, "voc")
    folder = _find_set(root)
    xml_folder, image_folder = (folder / n if (folder / n).is_dir() else folder for n in ("Annotations", "JPEGImages"))
    xml_files = {without_suffix(name): name for name in files_below(xml_folder, (".xml",))}
    require(xml_files, f"{xml_folder} has no XML files.\n{layout.where_to_find('voc')}")
    annotations = {image_id: read_annotation(xml_folder / name) for image_id, name in xml_files.items()}
    classes = sorted({each.name for annotation in annotations.values() for each in annotation.objects})
    image_files = files_below(image_folder, layout.IMAGE_SUFFIXES)
    image_of = _image_finder(image_files)
    images = {
        image_id: LabelledImage(image_id, image_of(image_id, each), xml_files[image_id], each.size, each.objects)
        for image_id, each in annotations.items()
    }

    lists = _lists(folder)
    members = {name: [_listed_id(entry, xml_files) for entry in read_names(path)] for name, path in lists.items()}
    members = {name: ids for name, ids in members.items() if ids} or layout.by_split(xml_files)
    if lists and not {"train", UNSPLIT} & members.keys():
        members[UNSPLIT] = list(xml_files)
    if "train" in members:
        members.pop(UNSPLIT, None)

    def read(name: str) -> Dataset:
        ids = list(dict.fromkeys(members[name]))
        class_ids = {each: number for number, each in enumerate(classes, start=1)}
        found = [images[each] for each in ids if each in images]
        missing = [f"{each}.xml" for each in ids if each not in images]
        return as_dataset(found, class_ids, image_folder, xml_folder, line_of_object).noting(
            listing(f"Images that {lists.get(name)} repeats are read once", repeated(members[name])),
            listing(f"{xml_folder} lacks files", missing, f"Add them, or take them out of {lists.get(name)}."),
        )

    where = f"in {folder}.\nList its images in ImageSets/Main/{split}.txt, or put them in a folder named {split}."
    dataset = read_split(split, {name: partial(read, name) for name in members}, limit, val_share, where, held_out)
    unused = sorted(xml_files.keys() - {each for ids in members.values() for each in ids})
    unlabelled = sorted(set(image_files) - {image.file_name for image in images.values()})
    inside = "".join(f"{part}/" for part in xml_folder.relative_to(root).parts)
    outside = [name for name in files_below(root, (".xml",)) if not name.startswith(inside)] if inside else []
    problems = [
        *listing(f"XML files of {xml_folder} that are in no split are left out", [xml_files[each] for each in unused]),
        *listing(f"Images of {image_folder} that have no XML file are left out", unlabelled),
        *listing(f"XML files outside {xml_folder} are left out", outside),
        *listing(ROTATED, [xml_files[image_id] for image_id, each in annotations.items() if each.rotated]),
    ]
    faults = [fault for annotation in annotations.values() for fault in annotation.faults]
    return faultless(with_images(dataset.noting(problems, faults), boxes_follow))


def _find_set(root: Path) -> Path:
    """The folder with Annotations in it, or else the root. train/Annotations is part of a set, not a set."""
    for pattern in ("Annotations", "*/Annotations", "VOCdevkit/*/Annotations"):
        found = sorted(annotations.parent for annotations in root.glob(pattern))
        if any(split_named(folder.name) != UNSPLIT and not _lists(folder) for folder in found):
            return root
        if len(found) > 1:
            names = some_of([folder.relative_to(root) for folder in found])
            raise UserError(f"{root} holds several VOC sets: {names}. Set data.root to one of them.")
        if found:
            return found[0]
    return root


def _lists(folder: Path) -> dict[str, Path]:
    places = (folder / "ImageSets" / "Main", folder / "ImageSets", folder)
    return next(filter(None, map(layout.split_lists, places)), {})


def _listed_id(entry: str, xml_files: dict[str, str]) -> str:
    """Lists hold ids, but people also write the image's name or path."""
    readings = (entry, without_suffix(entry), without_suffix(base_name(entry)))
    return next((reading for reading in readings if reading in xml_files), entry)


def _image_finder(image_files: list[str]) -> Callable[[str, Annotation], str]:
    """Gives what pairs an XML file with its image, or with the name that the image should have had."""
    known = set(image_files)
    by_place, by_stem = defaultdict(list), defaultdict(list)
    for name in image_files:
        folder, stem = folder_of(name), without_suffix(base_name(name))
        by_place[_place(folder), stem].append(name)
        by_stem[split_named(folder), stem].append(name)

    def image_of(image_id: str, annotation: Annotation) -> str:
        folder, stated = folder_of(image_id), annotation.file_name
        # <filename> goes stale when files are renamed, so an image named like its XML file comes first.
        for stem in (base_name(image_id), without_suffix(base_name(stated))):
            if beside := by_place.get((_place(folder), stem)):
                return next((name for name in beside if base_name(name) == base_name(stated)), beside[-1])
            elsewhere = by_stem.get((split_named(folder), stem)) or by_stem.get((UNSPLIT, stem), [])
            if len(elsewhere) == 1:
                return elsewhere[0]
            if stated in known:
                break
        return stated or f"{image_id}.jpg"

    return image_of


@lru_cache(maxsize=4096)
def _place(folder: str) -> str:
    """What a folder of labels has in common with its folder of images: day1/xml and images/day1 are both day1."""
    return "/".join(part for part in folder.split("/") if part.lower() not in layout.IMAGE_WORDS | layout.LABEL_WORDS)
