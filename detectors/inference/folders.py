"""Where `predict` reads and writes. It keeps a record of its own files, and neither reads them nor replaces others."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from detectors.data.layout import IMAGE_SUFFIXES, files_below
from detectors.errors import require
from detectors.files import write_json
from detectors.runs.run_folder import RunFolder

DETECTIONS, RECORD, DRAWN = "detections.json", "predict.json", "drawn"
WAY_OUT = "Choose another output_dir."


@dataclass(frozen=True)
class OutputFolder:
    path: Path

    def drawn(self, name: str) -> Path:
        """An image keeps its whole name, so that a.jpg and a.png stay apart."""
        return self.path / DRAWN / (name if _is_image(name) else f"{name}.jpg")

    def start(self, source: Path, drawn: Sequence[str], record: dict[str, Any]) -> None:
        """Clears an earlier prediction away, and records this one's files before they exist, in case it is stopped."""
        require(not RunFolder(self.path).started, f"{self.path} holds a training run's results. {WAY_OUT}")
        inside = source.resolve().is_relative_to((self.path / DRAWN).resolve())
        require(not inside, f"{source} is where this output_dir's drawings go. {WAY_OUT}")
        earlier, wanted = self.own_files(), [DETECTIONS, RECORD]
        wanted += [self.drawn(name).relative_to(self.path).as_posix() for name in drawn]
        for name in wanted:
            path = self.path / name
            require(name in earlier or not path.exists(), f"{path} exists, and predict did not write it. {WAY_OUT}")
        present = files_below(self.path / DRAWN, IMAGE_SUFFIXES) if (self.path / DRAWN).is_dir() else []
        for name in earlier & {DETECTIONS, *(f"{DRAWN}/{name}" for name in present)}:
            (self.path / name).unlink(missing_ok=True)
        self._record(record | {"files": wanted})

    def finish(self, summary: dict[str, Any]) -> None:
        self._record(summary | {"files": sorted(name for name in self.own_files() if (self.path / name).exists())})

    def _record(self, record: dict[str, Any]) -> None:
        write_json(self.path / RECORD, record)

    def own_files(self) -> set[str]:
        try:
            return set(json.loads((self.path / RECORD).read_bytes())["files"])
        except (OSError, ValueError, KeyError, TypeError, RecursionError):
            return set()


def find_images(source: Path) -> tuple[Path, list[str], list[str]]:
    """A folder, and the names below it of the images and of the other files. Earlier predictions are neither."""
    require(source.exists(), f"{source} does not exist. Set source to an image, or a folder of them.")
    if not source.is_dir():
        return source.parent, [source.name], []
    written_in = cache(lambda folder: {folder / name for name in OutputFolder(source / folder).own_files()})
    paths = map(Path, files_below(source, ("",)))
    names = [path.as_posix() for path in paths if not any(path in written_in(folder) for folder in path.parents)]
    require(any(map(_is_image, names)), f"{source} holds no images. Those read are {' '.join(IMAGE_SUFFIXES)}.")
    return source, [name for name in names if _is_image(name)], [name for name in names if not _is_image(name)]


def _is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)
