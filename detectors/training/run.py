"""One run, from its resolved config to its finished folder."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from detectors.data.checks import box_problems
from detectors.data.fingerprint import image_digests
from detectors.data.loader import Batches
from detectors.errors import Stopped, UserError, require
from detectors.evaluation import details_of
from detectors.evaluation.metrics import limit_problems
from detectors.model import Detector, build_detector
from detectors.ranges import stored_settings
from detectors.runs import provenance
from detectors.runs.checkpoints import Checkpoint, threshold_of
from detectors.runs.run_folder import LAST, FolderRefused, RunFolder
from detectors.runs.settings import with_runtime_keys
from detectors.training import devices, processes
from detectors.training.costs import inference_costs
from detectors.training.feature_cache import CachedBatches, FrozenBackbone
from detectors.training.feature_store import FeatureStore
from detectors.training.finetune import initialise_from
from detectors.training.inputs import check_images, leaks, read_splits, with_fitted_anchors
from detectors.training.loop import fit, shares_of
from detectors.training.monitor import Monitor
from detectors.training.recipe import Recipe
from detectors.training.step import Step
from detectors.training.store import Store
from detectors.training.summary import recipe_summary
from detectors.training.validation import Validation, Validator

LOCK_WAIT = 1  # seconds
MANY_IMAGES = 20_000  # whose files take a while to hash


class Run:
    """Trains, resumes or skips one run. Every process builds one; only the first has monitors and uses the folder."""

    def __init__(self, config: dict[str, Any], device: torch.device, monitors: Sequence[Monitor] = ()) -> None:
        self.device = device
        self.first = processes.rank() == 0
        self.monitors = monitors if self.first else ()
        self.folder = RunFolder(Path(config["output_dir"]))
        self.store = Store(self.folder)
        if stored := processes.from_rank_zero(lambda: self._stored_config(config)):
            config = with_runtime_keys(stored, config)  # so that a key added by an upgrade keeps its old meaning

        self.is_stored = bool(stored)
        self.recipe = (Recipe.from_stored if stored else Recipe.from_config)(config["recipe"])
        seed = config["seed"]
        require(type(seed) is int and 0 <= seed < 2**31, f"seed={seed} must be a whole number from 0 to 2**31 - 1.")
        self.train_set, self.val_set = read_splits(config["data"])
        self.classes = list(self.train_set.classes)
        self.config = processes.from_rank_zero(lambda: with_fitted_anchors(config, self.train_set))
        self.workers = devices.pick_workers(config["workers"], device)
        self.batches = self.recipe.batches(self.train_set, seed)
        self.feature_store = FeatureStore.in_cache(config.get("cache_gb", 0))
        self.plans = self.batches.in_order()  # every epoch has as many batches on each canvas as these
        self.total_steps = self.recipe.total_steps(len(self.plans))
        self.validator = Validator.from_config(self.val_set, config, self.workers)
        self.steps_done = 0
        self.threshold: float | None = None

    def train(self, should_stop: Callable[[], bool] = lambda: False) -> dict[str, Any]:
        """Returns the run's metrics, or raises `Stopped` once it has saved."""
        if metrics := processes.from_rank_zero(self._earlier_metrics):
            return metrics
        processes.from_rank_zero(lambda: check_images([self.train_set, self.val_set], self._fingerprints, self.say))
        model = self._model()  # before the folder is claimed, so that a mistake in the config leaves none behind
        with ExitStack() as stack:
            if self.first:
                stack.enter_context(self.store.locked(LOCK_WAIT))
            if metrics := processes.from_rank_zero(self._earlier_metrics):  # another process may have got there first
                return metrics
            stack.callback(self.feature_store.release)
            for monitor in self.monitors:
                stack.callback(monitor.close)
            try:
                return self._train(model, should_stop)
            except RuntimeError as error:
                if not (isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error)):
                    raise
                raise UserError(
                    f"Out of memory. Add recipe.accumulate={2 * self.recipe.accumulate}, which gives the same gradient "
                    "from smaller parts of each batch; if it happened in validation, lower test.batch_size."
                ) from error

    def say(self, text: str) -> None:
        for monitor in self.monitors:
            monitor.say(text)

    def _stored_config(self, config: dict[str, Any]) -> dict[str, Any] | None:
        self.store.repair(self.say)
        try:
            return self.folder.stored_config(config)
        except FolderRefused:
            # Some settings follow the data, so a wrong path or changed labels would be blamed on one of those.
            train_set, val_set = read_splits(config["data"])
            if (self.folder.read_if_whole("config.yaml") or {}).get("data") == config["data"]:
                self.folder.check_fingerprints(provenance.data_fingerprints(train=train_set, val=val_set))
            raise

    @cached_property
    def _fingerprints(self) -> provenance.Fingerprints:
        config = self.config
        if len(self.train_set) > MANY_IMAGES:
            self.say("Checking the image files. The first time, each is read.")
        source = config["init_from"] and Path(str(config["init_from"])).expanduser()
        files = {"init_from": source / LAST if source and source.is_dir() else source}
        files["backbone.weights"] = config["backbone"].get("weights")
        past_its_start = config.get("resume") and self.folder.resumable
        return provenance.data_fingerprints(train=self.train_set, val=self.val_set) | {
            "starting_weights": {} if past_its_start else provenance.weight_digests(files),
            "modules": provenance.module_digests(config),
        }

    @cached_property
    def _held_out(self) -> dict[str, list[Any]] | None:
        if not self.val_set.held_out or self.val_set.file_names is None:
            return None
        return {"image_ids": self.val_set.image_ids.tolist(), "file_names": self.val_set.file_names.tolist()}

    @cached_property
    def _train_digests(self) -> torch.Tensor:
        return torch.from_numpy(image_digests(self.train_set))

    def _earlier_metrics(self) -> dict[str, Any] | None:
        self.folder.stored_config(self.config)
        self.folder.check_fingerprints(self._fingerprints)
        if not self.folder.finished:
            return None
        same_code = self.folder.record()["code"] == provenance.code_hash()
        remark = "" if same_code else " It was made by other code than this."
        self.say(f"Skipping {self.folder.path}, which is finished.{remark}")
        return self.folder.read("metrics.json")

    def _model(self) -> Detector:
        config = self.config
        resumable = processes.from_rank_zero(lambda: self.folder.resumable)
        backbone = config["backbone"] | ({"weights": None} if resumable or config["init_from"] else {})
        with stored_settings(self.is_stored):
            model = build_detector(backbone, config["neck"], config["head"], len(self.classes), config["seed"])
        if config["init_from"] and not resumable:
            source = processes.from_rank_zero(lambda: Checkpoint.load(config["init_from"]))
            self.say(initialise_from(source, model, config, self.classes))
        return model.to(self.device)

    def _train(self, model: Detector, should_stop: Callable[[], bool]) -> dict[str, Any]:
        checkpoint = processes.from_rank_zero(lambda: self.store.resume(self.say))
        start = self.steps_done = checkpoint.step if checkpoint else 0
        step = self._step(model, start)
        if checkpoint:
            model.load_state_dict(checkpoint.weights)
            step.load_state_dict(checkpoint.training)
            self.threshold = checkpoint.threshold
        if self.first:
            device = self._describe(step)
            self.store.record = self.folder.start(self.config, self._fingerprints, device, self._held_out, start > 0)
        for monitor in self.monitors:
            monitor.start(self.config, start, self.total_steps)

        validation = None
        if self.recipe.validates_after(start, len(self.plans)) and not processes.from_rank_zero(
            lambda: self.store.has_validated(start)
        ):
            validation = self._validate(step)
        validation = self._fit(step, should_stop) or validation
        return self._finish(step, validation or self.validator(model), start)

    def _fit(self, step: Step, should_stop: Callable[[], bool]) -> Validation | None:
        """The remaining steps. Returns the last validation among them."""
        validation = None
        saved = self.steps_done

        batches = self._training_batches(step, should_stop)

        def after_each_step() -> bool:
            self.steps_done += 1
            return should_stop()

        try:
            for progress in fit(step, batches, self.recipe, self.steps_done, self.workers, after_each_step):
                self.store.trained(progress)
                if progress.save:  # before the monitors, so that nothing that fails in them can lose it
                    saved = progress.step
                    self._save(step)
                for monitor in self.monitors:
                    monitor.trained(progress)
                if progress.stop:
                    processes.from_rank_zero(lambda: None)  # the others wait until the first has saved
                    raise Stopped(f"Stopped and saved after step {progress.step:,}. The same command resumes.")
                if progress.validate:
                    validation = self._validate(step)
        except (UserError, OSError):  # these come between steps, as when an image has gone missing
            if saved < self.steps_done < self.total_steps:  # with no step left, a resume would pass for a success
                with suppress(UserError):
                    self._save(step)
                    self.say(f"Saved after step {self.steps_done:,}.")
            raise
        return validation

    def _training_batches(self, step: Step, should_stop: Callable[[], bool]) -> Batches:
        """With a frozen backbone's maps in place of the pixels, if they repeat. A GPU computes them faster than a
        disk reads them."""
        repeat = step.frozen and self.recipe.views and step.model.neck.input_strides
        if not repeat or self.device.type != "cpu" or self.steps_done == self.total_steps:
            return self.batches
        backbone = FrozenBackbone(step.model, step.precision)
        plain = replace(self.batches, static_shapes=step.compiled)
        batches = CachedBatches(**vars(plain), backbone=backbone, store=self.feature_store)
        batches.prepare(shares_of(batches, self.steps_done, self.total_steps), self.say, should_stop)
        return batches

    def _step(self, model: Detector, start: int) -> Step:
        canvases = self.recipe.resize.canvases[[plan.canvas for plan in self.plans]]
        pixels = self.recipe.batch_size * canvases.prod(1).mean() / processes.world_size()
        shapes = len(np.unique(canvases, axis=0))
        compiled = devices.pick_compile(self.config["compile"], self.device, self.total_steps - start, pixels, shapes)
        step = Step(model, self.recipe, compiled)

        train_set = self.train_set
        val_set = self.val_set
        self.say(f"{len(train_set):,} training and {len(val_set):,} validation images, {len(self.classes)} classes.")
        for line in recipe_summary(self.config, self.classes):
            self.say(line)
        problems = [*train_set.problems, *val_set.problems, *box_problems(train_set), *leaks(train_set, val_set)]
        for problem in dict.fromkeys(problems + limit_problems(val_set, self.validator.test_config.max_detections)):
            self.say(f"Note: {problem}")
        how = [self._describe(step)]
        if compiled:
            how.append("compiled")
        if processes.world_size() > 1:
            how.append(f"{processes.world_size()} processes")
        resuming = f" Resuming after step {start:,}." if start else ""
        self.say(f"{self.total_steps:,} steps of {self.recipe.batch_size} images on {', '.join(how)}.{resuming}")
        return step

    def _describe(self, step: Step) -> str:
        return f"{devices.describe(self.device)}, {str(step.precision).removeprefix('torch.')}"

    def _checkpoint(self, step: Step) -> Checkpoint:
        return Checkpoint(
            self.config,
            self.classes,
            self.steps_done,
            step.model.state_dict(),
            step.state_dict(),
            max_detections=self.validator.test_config.max_detections,
            threshold=self.threshold,
            held_out=self._held_out,
            train_digests=self._train_digests,
        )

    def _save(self, step: Step) -> None:
        if self.first:
            self.store.save(self._checkpoint(step))

    def _validate(self, step: Step) -> Validation:
        validation = self.validator(step.model, with_losses=True)
        for monitor in self.monitors:
            monitor.validated(self.steps_done, validation)
        if self.first:
            self.threshold = threshold_of(details_of(validation.matching))
            self.store.validated(self._checkpoint(step), validation)
        return validation

    def _finish(self, step: Step, validation: Validation, start: int) -> dict[str, Any]:
        metrics: dict[str, Any] = validation.metrics | {"processes": processes.world_size(), "resumed_from": start}
        if self.first:
            metrics["details"] = details_of(validation.matching)
            self.threshold = threshold_of(metrics["details"])
            costs = inference_costs(step.model, self.validator)
            self.store.finish(self._checkpoint(step), validation, metrics, costs)
        return processes.from_rank_zero(lambda: metrics)
