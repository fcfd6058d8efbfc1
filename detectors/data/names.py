"""File names, with forward slashes, and the ways in which tools respell them."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from urllib.parse import unquote

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif")
_UNDECODED_BYTES = {0xDC00 + byte: byte for byte in range(128, 256)}  # how Python holds a name that is not UTF-8


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def base_name(name: str) -> str:
    return name.rpartition("/")[2]


def without_suffix(name: str) -> str:
    return name.rpartition(".")[0]


def words_of(name: str) -> list[str]:
    """'myTrain_2017' -> my, train."""
    return [word.lower() for word in re.findall(r"[A-Z]*[a-z]+|[A-Z]+", name)]


def printable(name: str) -> str:
    """The name as text that can be written anywhere: bytes that are not UTF-8 are taken as Latin-1."""
    return name if name.isascii() else name.translate(_UNDECODED_BYTES)


def normalized(name: str) -> str:
    """What a name's spellings have in common: letter case, percent-encoding and Unicode's forms are evened out."""
    return unicodedata.normalize("NFKC", printable(unquote(name, errors="surrogateescape"))).casefold().strip()


def normalized_stem(name: str) -> str:
    """The normalized name with no image or label suffix: 'Day/A.jpg.txt' -> 'day/a'."""
    stem = normalized(name).removesuffix(".txt").removesuffix(".xml")
    return without_suffix(stem) if stem.endswith(IMAGE_SUFFIXES) else stem


def grouped(names: Iterable[str], key: Callable[[str], Hashable]) -> dict[Hashable, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[key(name)].append(name)
    return dict(groups)


class PathFinder:
    """Finds a path on disk whose parts may be spelled otherwise there. Each folder is listed once at most."""

    def __init__(self) -> None:
        self._entries: dict[str, dict[Hashable, list[str]]] = {}

    def __call__(self, path: str) -> str | None:
        """`path` is absolute. None if nothing has that name, or several do."""
        if os.path.exists(path):  # noqa: PTH110  never raises
            return path
        found, *parts = path.split("/")
        for part in parts:
            spellings = [part] if os.path.exists(f"{found}/{part}") else self._spellings(found, part)  # noqa: PTH110
            if len(spellings) != 1:
                return None
            found = f"{found}/{spellings[0]}"
        return found

    def _spellings(self, folder: str, name: str) -> list[str]:
        if folder not in self._entries:
            try:
                self._entries[folder] = grouped(os.listdir(f"{folder}/"), normalized)  # noqa: PTH208
            except OSError:
                self._entries[folder] = {}
        return self._entries[folder].get(normalized(name), [])


class NameIndex:
    """Tells which of some files a list or a results file means by a path, a file name, a stem or a number."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._exact = {name: [index] for index, name in enumerate(names)}
        self._by_ending: dict[str, list[int]] = {}

    def __call__(self, written: str) -> list[int]:
        """The positions of the names that share the longest ending with `written`."""
        written = written.replace("\\", "/")
        if written in self._exact:
            return self._exact[written]
        if not self._by_ending:
            for index, name in enumerate(self._names):
                for ending in _endings(name):
                    self._by_ending.setdefault(ending, []).append(index)
        found = next((self._by_ending[ending] for ending in _endings(written) if ending in self._by_ending), [])
        # Of a.jpg, a.png and day/a.jpg, the suffix or the whole stem may single one out.
        same_name = [index for index in found if base_name(self._names[index]) == base_name(written)]
        same_stem = [index for index in found if without_suffix(self._names[index]) == written]
        return same_stem or same_name or found


def _endings(name: str) -> list[str]:
    """'a/B/007.jpg' -> a/b/007, b/007, 007, 7."""
    parts = normalized_stem(name).split("/")
    endings = ["/".join(parts[start:]) for start in range(len(parts))]
    if re.fullmatch(r"0\d+", parts[-1]):
        endings.append(parts[-1].lstrip("0") or "0")
    return endings
