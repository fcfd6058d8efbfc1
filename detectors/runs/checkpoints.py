"""Checkpoints: tensors and plain values only, and enough by themselves to rebuild the detector."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from detectors.building import check_targets
from detectors.errors import UserError, first_line, require
from detectors.evaluation.matching import COCO_LIMIT
from detectors.files import replacing
from detectors.model import Detector, build_detector
from detectors.ranges import stored_settings
from detectors.runs.run_folder import BEST, LAST, PREVIOUS, RunFolder

__all__ = ["BEST", "LAST", "PREVIOUS", "Checkpoint", "DamagedCheckpoint"]

FORMAT = 2
FORMAT_1_FIELDS = ("config", "classes", "step", "weights", "training")


class DamagedCheckpoint(UserError):
    """The file fails its checksum, or is no checkpoint at all."""


@dataclass(frozen=True)
class Checkpoint:
    """A run's state after some steps."""

    config: dict[str, Any]  # the run's, resolved
    classes: list[str]
    step: int
    weights: dict[str, Tensor]
    training: dict[str, Any]  # what only resuming needs
    max_detections: int = COCO_LIMIT  # an image; a crowded validation split raises it
    threshold: float | None = None  # the score with the best F1 at the latest validation
    held_out: dict[str, list[Any]] | None = None  # `file_names` and `image_ids`, if the data had no val split
    train_digests: Tensor | None = None  # [I] of the training images' files
    copies: dict[str, Any] = field(default_factory=dict)  # of run.json and history.json, in case those are damaged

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
        require(version in (1, FORMAT), f"{path} has format {version}, and this Anchorlab reads {FORMAT}. Upgrade it.")
        names = FORMAT_1_FIELDS if version == 1 else [each.name for each in fields(Checkpoint)]
        require(stored.keys() >= set(names), f"{path} is not a whole Anchorlab checkpoint.")
        checkpoint = Checkpoint(**{name: stored[name] for name in names})
        return _from_format_1(checkpoint, path) if version == 1 else checkpoint

    def check_targets(self, allow: Sequence[str] = ()) -> None:
        check_targets(self.config, allow, "This checkpoint")

    def detector(self, allow: Sequence[str] = ()) -> Detector:
        self.check_targets(allow)
        backbone = self.config["backbone"] | {"weights": None}  # the checkpoint has them all, so none are fetched
        with stored_settings():
            model = build_detector(backbone, self.config["neck"], self.config["head"], len(self.classes))
        model.load_state_dict(self.weights)
        return model


def threshold_of(details: dict[str, Any]) -> float | None:
    """The score with the best F1 at IoU 0.5. No one number suits every head, since their scores have no one scale."""
    return details["best_f1"]["threshold"] if details["best_f1"]["F1"] else None


def _from_format_1(checkpoint: Checkpoint, path: Path) -> Checkpoint:
    """Format 1 kept the threshold, the limit and the held-out images only in the run's folder."""
    folder = RunFolder(path.absolute().parent.parent)
    if path.absolute().parent.name != LAST.parent.name or not folder.started:
        return checkpoint
    checkpoint = replace(checkpoint, held_out=folder.read_if_whole("held_out.json"))
    if metrics := folder.read_if_whole("metrics.json"):
        return replace(checkpoint, max_detections=metrics["max_detections"], threshold=threshold_of(metrics["details"]))
    return checkpoint
