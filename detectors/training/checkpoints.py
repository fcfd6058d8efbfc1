"""Checkpoints: tensors and plain values only, and enough by themselves to rebuild the detector."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from detectors.building import foreign_targets
from detectors.errors import UserError, first_line, require
from detectors.files import replacing
from detectors.model import Detector, build_detector

FORMAT = 1
LAST, PREVIOUS, BEST = (Path("checkpoints", f"{name}.pt") for name in ("last", "previous", "best"))


class DamagedCheckpoint(UserError):
    pass


@dataclass(frozen=True)
class Checkpoint:
    config: dict[str, Any]  # the run's, resolved
    classes: list[str]
    step: int
    weights: dict[str, Tensor]
    training: dict[str, Any]  # what only resuming needs

    def save(self, path: Path, keep_old_as: Path | None = None) -> None:
        content = io.BytesIO()  # torch would report a full disk as an obscure error of its own
        torch.save({"format": FORMAT, **vars(self)}, content)
        with replacing(path, keep_old_as) as partial:
            partial.write_bytes(content.getbuffer())

    @staticmethod
    def load(path: str | Path) -> "Checkpoint":
        """From a file, or the last one of a run folder."""
        path = Path(path).expanduser()
        require(path.exists(), f"{path} does not exist. Give a run folder or a checkpoint file.")
        if path.is_dir():
            require((path / LAST).exists(), f"{path} holds no {LAST}. Give one run's folder or a checkpoint file.")
            path = path / LAST
        try:
            with zipfile.ZipFile(path) as archive:  # torch.load does not check the checksums
                if part := archive.testzip():
                    raise ValueError(f"{part} fails its checksum")
            stored = torch.load(path, map_location="cpu", weights_only=True)
        except Exception as error:
            raise DamagedCheckpoint(f"{path} is damaged, or is not a checkpoint: {first_line(error)[:100]}") from error
        version = stored.get("format") if isinstance(stored, dict) else None
        require(isinstance(version, int), f"{path} is not an Anchorlab checkpoint.")
        require(version == FORMAT, f"{path} has format {version}, and this Anchorlab reads {FORMAT}. Upgrade it.")
        names = [field.name for field in fields(Checkpoint)]
        require(stored.keys() >= set(names), f"{path} is not a whole Anchorlab checkpoint.")
        return Checkpoint(**{name: stored[name] for name in names})

    def check_targets(self, allow: Sequence[str] = ()) -> None:
        """A `_target_` can call anything, so a stored one must be public, or in a module that the user allows."""
        for target in foreign_targets(self.config):
            module = target.rpartition(".")[0]
            require(
                module in allow,
                f"This checkpoint would run {target}, which is not Anchorlab's. If you trust it, add allow=[{module}].",
            )

    def detector(self, allow: Sequence[str] = ()) -> Detector:
        self.check_targets(allow)
        backbone = self.config["backbone"] | {"weights": None}  # the checkpoint has them all, so none are fetched
        model = build_detector(backbone, self.config["neck"], self.config["head"], len(self.classes))
        model.load_state_dict(self.weights)
        return model
