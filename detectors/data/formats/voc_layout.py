"""Where a VOC set keeps its XML files, images and lists."""

from pathlib import Path
from typing import NamedTuple

from detectors.data.layout import UNSPLIT, partners, split_lists, split_named
from detectors.data.names import base_name, folder_of, grouped, normalized_stem, without_suffix
from detectors.data.problems import some_of
from detectors.errors import require


class VocSet(NamedTuple):
    """A set's folders, and its list of each split."""

    folder: Path
    xml_folder: Path
    image_folder: Path
    lists: dict[str, Path]


def find_voc_set(root: Path, version: int) -> VocSet:
    """The folder with Annotations in it, or else the root. train/Annotations is part of a set, not a set."""
    for folders in ([root], root.glob("*/"), _inner(root, "VOCdevkit", version > 1).glob("*/")):
        sets = [each for each in (_set_in(folder, version) for folder in folders) if each.xml_folder != each.folder]
        if any(split_named(each.folder.name) != UNSPLIT and not each.lists for each in sets):
            break
        names = some_of(sorted(each.folder.relative_to(root) for each in sets))
        require(len(sets) < 2, f"{root} holds several VOC sets: {names}. Set data.root to one of them.")
        if sets:
            return sets[0]
    return _set_in(root, version)


def _set_in(folder: Path, version: int) -> VocSet:
    image_sets = _inner(folder, "ImageSets", version > 1)
    # Without ImageSets, `annotations` is an ordinary name, which several folders of one set may have.
    any_case = version > 1 and image_sets != folder
    places = (_inner(image_sets, "Main", any_case) if image_sets != folder else folder, image_sets, folder)
    lists = next(filter(None, (split_lists(place, version) for place in places)), {})
    return VocSet(folder, _inner(folder, "Annotations", any_case), _inner(folder, "JPEGImages", any_case), lists)


def _inner(folder: Path, name: str, any_case: bool) -> Path:
    """The folder of this name in `folder`, or else `folder` itself."""
    inner = folder / name
    if any_case and not inner.is_dir():
        inner = next(folder.glob("".join(f"[{each.lower()}{each.upper()}]" for each in name) + "/"), inner)
    return inner if inner.is_dir() else folder


def images_of(stated_names: dict[str, str], image_files: list[str]) -> dict[str, str]:
    """Each XML file's image, or the name that the image should have had.

    Args:
        stated_names: each XML file's <filename>. It goes stale when files are renamed, so it is tried last.
    """
    found = {}
    for xml, images in _namesakes(list(stated_names), image_files).items():
        found[xml] = next((name for name in images if base_name(name) == base_name(stated_names[xml])), images[-1])
    known = set(image_files)
    found = {xml: stated for xml, stated in stated_names.items() if stated in known} | found
    renamed = {xml: f"{folder_of(xml)}/{base_name(name)}" for xml, name in stated_names.items() if xml not in found}
    if renamed:
        namesakes = _namesakes(list(renamed.values()), image_files)
        found |= {xml: namesakes[name][-1] for xml, name in renamed.items() if name in namesakes}
    return {xml: found.get(xml) or stated or f"{without_suffix(xml)}.jpg" for xml, stated in stated_names.items()}


def _namesakes(names: list[str], image_files: list[str]) -> dict[str, list[str]]:
    """The images of each name and place. Folders may have any names, so the split's only such image serves too."""
    found = partners(names, image_files)
    if unpaired := [name for name in names if name not in found]:
        by_stem = grouped(image_files, lambda name: (split_named(folder_of(name)), normalized_stem(base_name(name))))
        for name in unpaired:
            stem = normalized_stem(base_name(name))
            images = by_stem.get((split_named(folder_of(name)), stem)) or by_stem.get((UNSPLIT, stem), [])
            exact = [image for image in images if without_suffix(base_name(image)) == without_suffix(base_name(name))]
            if len(exact or images) == 1:
                found[name] = exact or images
    return found
