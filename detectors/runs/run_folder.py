"""A run's folder, and the record of what made it. docs/runs.md lists its files."""

import json
import platform
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

import detectors
from detectors.errors import UserError, first_line, require
from detectors.files import write_json, write_text
from detectors.runs.provenance import Fingerprints, code_hash
from detectors.runs.settings import first_difference

FORMAT = 2  # 1 lacks the fingerprints `pixels`, `starting_weights` and `modules`, and the held-out file names
LIBRARIES = ("torch", "torchvision", "numpy", "pillow")
LAST, PREVIOUS, BEST = (Path("checkpoints", f"{name}.pt") for name in ("last", "previous", "best"))
WAY_OUT = "Choose another output_dir, or delete that folder."
CHANGES = {
    "data": "on other data than data.root has: the {} labels differ",
    "pixels": "on other data than data.root has: the {} images differ",
    "starting_weights": "that started from other weights: the file of {} has changed",
    "modules": "made by other code: your module {} has changed",
}


class FolderRefused(UserError):
    """The folder holds another run, or another process is using it."""


@dataclass(frozen=True)
class RunFolder:
    """Reads and checks a run's files, without torch."""

    path: Path

    @property
    def started(self) -> bool:
        return (self.path / "config.yaml").exists()

    @property
    def resumable(self) -> bool:
        return (self.path / LAST).exists() or (self.path / PREVIOUS).exists()

    @property
    def finished(self) -> bool:
        return (self.path / "metrics.json").exists()  # written last

    @property
    def failure(self) -> str | None:
        file = self.path / "error.txt"
        return file.read_text(encoding="utf-8", errors="replace").strip() if file.exists() else None

    def record_failure(self, cause: str) -> None:
        if not self.finished:
            with suppress(UserError):  # the cause may be a full disk
                write_text(self.path / "error.txt", cause + "\n")

    def read(self, name: str) -> dict[str, Any]:
        """One of its JSON or YAML files."""
        file = self.path / name
        try:
            text = file.read_text(encoding="utf-8-sig")
            content = yaml.safe_load(text) if file.suffix == ".yaml" else json.loads(text)
        except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
            raise UserError(f"{file} cannot be read: {first_line(error)}") from error
        whole = isinstance(content, dict) and (name != "config.yaml" or "choices" in content)  # cut YAML still parses
        require(whole, f"{file} is not what Anchorlab wrote there.")
        return content

    def read_if_whole(self, name: str) -> dict[str, Any] | None:
        with suppress(UserError):
            return self.read(name)
        return None

    def record(self) -> dict[str, Any]:
        """The code, libraries, device and fingerprints that the run started with."""
        record = self.read("run.json")
        known = record.get("format") in range(1, FORMAT + 1)
        require(known, f"{self.path} is not a run of format {FORMAT} or below. Is Anchorlab too old?")
        return record

    def stored_config(self, config: Mapping[str, Any]) -> dict[str, Any] | None:
        """The config of the run in this folder, or None if there is none. A run of another config is refused."""
        if not (self.started and (self.path / "run.json").exists()):
            if self.started or self.finished:
                raise FolderRefused(f"{self.path} holds files that are not a run's. {WAY_OUT}")
            return None
        stored = self.read("config.yaml")
        if difference := first_difference(stored, config, upgraded=self.record()["code"] != code_hash()):
            raise FolderRefused(f"{self.path} holds a run with {difference}. {WAY_OUT}{self._how_to_finish()}")
        return stored

    def check_fingerprints(self, fingerprints: Fingerprints) -> None:
        """Refuse a run whose inputs have changed. One that saved nothing starts again, with whatever was mended."""
        if not (self.started and (self.resumable or self.finished)):
            return
        record = self.record()
        for kind, digests in fingerprints.items():
            for name, digest in digests.items():
                if record.get(kind, {}).get(name, digest) != digest:
                    how = self._how_to_finish() if kind == "starting_weights" else ""
                    raise FolderRefused(f"{self.path} holds a run {CHANGES[kind].format(name)}. {WAY_OUT}{how}")

    def _how_to_finish(self) -> str:
        command = f"python train.py {shlex.quote(f'resume={self.path}')}"
        return "" if self.finished else f"\nTo finish it with its own settings: {command}"

    def start(
        self,
        config: Mapping[str, Any],
        fingerprints: Fingerprints,
        device: str,
        held_out: dict[str, list[Any]] | None,
        resuming: bool,
    ) -> dict[str, Any]:
        """Claims the folder, and returns its record."""
        (self.path / "error.txt").unlink(missing_ok=True)
        versions = {"anchorlab": detectors.__version__, "python": platform.python_version()}
        versions |= {name: version(name) for name in LIBRARIES}
        record: dict[str, Any] = {"format": FORMAT, "code": code_hash(), "versions": versions, "device": device}
        record |= fingerprints
        if resuming:  # the record gains whatever has changed, so that `compare` can say so
            earlier = self.record()
            changed = [key for key in ("code", "device") if not earlier[key].endswith(record[key])]
            record |= earlier | {"format": FORMAT} | {key: f"{earlier[key]} then {record[key]}" for key in changed}
        if held_out:
            write_json(self.path / "held_out.json", held_out)
        write_json(self.path / "run.json", record)
        self.write_config(config)
        return record

    def write_config(self, config: Mapping[str, Any]) -> None:
        write_text(self.path / "config.yaml", yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True))
