"""What a run writes as it goes, in an order that leaves a folder to resume from wherever it is killed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from filelock import FileLock, Timeout

from detectors.errors import UserError
from detectors.evaluation import write_results
from detectors.files import write_json
from detectors.runs.checkpoints import Checkpoint, DamagedCheckpoint
from detectors.runs.run_folder import BEST, LAST, PREVIOUS, FolderRefused, RunFolder
from detectors.training.costs import peak_memory
from detectors.training.loop import Progress
from detectors.training.validation import Validation


class Store:
    """Writes a run's checkpoints, history and results."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.path = folder.path
        self.record: dict[str, Any] = {}
        self.history: dict[str, list[dict[str, Any]]] = {"training": [], "validation": []}

    @contextmanager
    def locked(self, wait: float) -> Iterator[None]:
        """The operating system's lock, which ends with its process however that ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=wait)
        except Timeout:
            raise FolderRefused(
                f"Another process is training in {self.path}. Wait, or choose another output_dir."
            ) from None
        with lock:
            yield

    def repair(self, say: Callable[[str], None]) -> None:
        """Restores damaged files from the last checkpoint. Without its metrics.json, a run is scored again."""
        names = ("config.yaml", "run.json", "history.json", "metrics.json")
        damaged = [name for name in names if (self.path / name).exists() and self.folder.read_if_whole(name) is None]
        if not damaged:
            return
        with suppress(UserError):  # with no whole checkpoint, whatever needs the file names it
            checkpoint = Checkpoint.load(self.path)
            for name in damaged:
                if name == "config.yaml":
                    self.folder.write_config(checkpoint.config)
                elif name == "metrics.json":
                    (self.path / name).unlink()
                elif name in checkpoint.copies:
                    write_json(self.path / name, checkpoint.copies[name])
                else:
                    continue
                say(f"{self.path / name} is damaged, and is made again from the checkpoint.")

    def resume(self, say: Callable[[str], None]) -> Checkpoint | None:
        """The newest whole checkpoint, with the history cut back to it."""
        if not self.folder.resumable:
            return None
        last = self.path / LAST
        previous = self.path / PREVIOUS
        try:
            checkpoint = Checkpoint.load(last if last.exists() else previous)
        except DamagedCheckpoint as error:
            if not (last.exists() and previous.exists()):
                raise UserError(f"{error}\nDelete it to start this run again.") from error
            checkpoint = Checkpoint.load(previous)
            last.replace(last.with_suffix(".damaged"))  # or the next save would push it over the good one
            say(f"{error}\nGoing back to {previous.name}.")
        history = self.folder.read_if_whole("history.json") or checkpoint.copies.get("history.json")
        if history is None:
            say(f"{self.path / 'history.json'} is lost, so the curves and the training time start from here.")
        for kind, entries in (history or {}).items():
            self.history[kind] = [entry for entry in entries if entry["step"] <= checkpoint.step]
        return checkpoint

    def has_validated(self, step: int) -> bool:
        return any(entry["step"] == step for entry in self.history["validation"])

    def trained(self, progress: Progress) -> None:
        entry = {"step": progress.step, "loss": progress.values["loss/total"], "seconds": progress.seconds}
        if (imbalance := progress.values.get("assignment/sampled_negatives_per_positive")) is not None:
            entry["negatives_per_positive"] = imbalance
        self.history["training"].append(entry | ({"peak_memory": peak_memory()} if progress.save else {}))

    def save(self, checkpoint: Checkpoint) -> None:
        if not all(weight.isfinite().all() for weight in checkpoint.weights.values()):
            raise UserError(f"Training diverged: weights are not finite at step {checkpoint.step}. Lower recipe.lr.")
        write_json(self.path / "history.json", self.history)
        self._with_copies(checkpoint).save(self.path / LAST, keep_old_as=self.path / PREVIOUS)

    def _with_copies(self, checkpoint: Checkpoint) -> Checkpoint:
        return replace(checkpoint, copies={"run.json": self.record, "history.json": self.history})

    def validated(self, checkpoint: Checkpoint, validation: Validation) -> None:
        figures = {name: validation.metrics[name] for name in ("AP", "AP50")}
        if all((figures["AP"] or 0) > (entry["AP"] or 0) for entry in self.history["validation"]):
            replace(checkpoint, training={}).save(self.path / BEST)
        self.history["validation"].append({"step": checkpoint.step, **figures})
        write_json(self.path / "history.json", self.history)

    def finish(
        self, checkpoint: Checkpoint, validation: Validation, metrics: dict[str, Any], costs: dict[str, Any]
    ) -> None:
        training = self.history["training"]
        costs = costs | {
            "training_seconds": sum(entry["seconds"] for entry in training),
            "peak_memory": max((entry.get("peak_memory") or 0 for entry in training), default=0) or None,
        }
        self._with_copies(checkpoint).save(self.path / LAST)  # again, now with its own threshold
        write_results(self.path / "detections.json", validation.detections, validation.dataset)
        validation.matches.save(self.path / "matches.npz")
        write_json(self.path / "costs.json", costs)
        write_json(self.path / "metrics.json", metrics)
        (self.path / PREVIOUS).unlink(missing_ok=True)
