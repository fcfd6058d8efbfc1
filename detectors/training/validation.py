"""Runs a detector over a split, for training's validation, `eval.py` and `predict` alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from detectors.building import bind
from detectors.data import Dataset
from detectors.data.batch import PADDING
from detectors.data.loader import Batches, Plan
from detectors.errors import choose, require
from detectors.evaluation import Detections, Matching, detection_limit, score_of
from detectors.evaluation.coco_backend import EVALUATORS
from detectors.evaluation.matching import COCO_LIMIT
from detectors.evaluation.ranked import RankedDetections
from detectors.heads.base import LossTerm
from detectors.heads.postprocess import TestConfig
from detectors.model import Detector
from detectors.training import processes
from detectors.training.devices import autocast, pick_precision
from detectors.training.recipe import Recipe
from detectors.training.step import quotients, summed

BATCHES_PER_WORKER = 40  # fewer would not repay the seconds that a worker takes to start


@dataclass(frozen=True)
class Validation:
    dataset: Dataset
    detections: Detections
    matching: Matching
    metrics: dict[str, Any]
    losses: dict[str, float]

    @cached_property
    def matches(self) -> RankedDetections:
        return RankedDetections.of(self.matching)


@dataclass(frozen=True)
class Validator:
    """The data set's first classes must be the model's, in its order: see `Dataset.with_classes`."""

    batches: Batches
    test_config: TestConfig
    precision: str = "auto"
    evaluator: str = "ultrafast"
    workers: int = 0
    bfloat16_on_cpu: bool = False

    def __post_init__(self) -> None:
        choose("evaluator", self.evaluator, EVALUATORS)  # now, not after an epoch of training

    @staticmethod
    def from_config(dataset: Dataset, config: Mapping[str, Any], workers: int) -> "Validator":
        recipe, test = Recipe.from_stored(config["recipe"]), config["test"]
        size, test_config = read_test_settings(test, detection_limit(dataset, test["max_detections"]))
        batches = Batches(dataset, recipe.resize, size)
        return Validator(batches, test_config, recipe.precision, config["evaluator"], workers, recipe.bfloat16_on_cpu)

    def autocast(self, device: torch.device) -> torch.autocast:
        return autocast(device, pick_precision(self.precision, device, self.bfloat16_on_cpu))

    def __call__(
        self, model: Detector, with_losses: bool = False, progress: Callable[[int], object] = lambda images: None
    ) -> Validation:
        dataset, limit = self.batches.dataset, self.test_config.max_detections
        plans = self.batches.in_order()[processes.rank() :: processes.world_size()]  # each image in exactly one process
        shares = processes.all_gather(self.run(model, plans, with_losses, progress))
        detections = detections_of(np.concatenate([table for table, _ in shares]))
        matching, losses = Matching.of(dataset, detections, limit), _mean_losses([x for _, own in shares for x in own])
        metrics = score_of(matching, self.evaluator) | {"max_detections": limit}
        return Validation(dataset, detections, matching, metrics, losses)

    @torch.no_grad()
    def run(
        self,
        model: Detector,
        plans: Sequence[Plan],
        with_losses: bool = False,
        progress: Callable[[int], object] = lambda images: None,
    ) -> tuple[np.ndarray, list[dict[str, LossTerm]]]:
        """The planned batches' detections, as the rows that `detections_of` takes, and the sum of their losses."""
        model.eval()
        dataset, device = self.batches.dataset, model.device
        tables, terms = [np.empty((0, 7))], []
        workers = min(self.workers, len(plans) // BATCHES_PER_WORKER)
        for plan, batch in zip(plans, self.batches.load(plans, workers, device.type == "cuda"), strict=True):
            batch = batch.to(device)
            with self.autocast(device):
                outputs = model(batch.images)
                detected = model.head.detect(outputs, batch, self.test_config)
                if with_losses:
                    terms.append(model.head.losses(outputs, batch))
            boxes, scores, labels = (x.cpu().numpy() for x in detected)
            row, slot = np.nonzero(labels != PADDING)
            images = np.array(plan.images, np.int64)[row]
            original = dataset.sizes[images]
            corners = boxes[row, slot] * np.tile(original / self.batches.resize(original), 2)
            tables.append(np.column_stack([images, corners, scores[row, slot], labels[row, slot]]))
            progress(len(plan.images))
        on_host = [{name: LossTerm(x.cpu(), y.cpu()) for name, (x, y) in summed(terms).items()}] if terms else []
        return np.concatenate(tables), on_host


def read_test_settings(test: Mapping[str, Any], limit: int) -> tuple[int, TestConfig]:
    """A config's `test` as a batch size and a TestConfig. `limit` stands in for a `max_detections` that is null."""
    settings = dict(test)
    size, follows_data = settings.pop("batch_size"), settings["max_detections"] is None
    require(isinstance(size, int) and size > 0, f"test.batch_size={size} must be a positive whole number.")
    test_config = bind(TestConfig, settings | ({"max_detections": limit} if follows_data else {}), "test")()
    if follows_data:  # where crowds have raised the limit, the candidates keep pace
        test_config = replace(test_config, candidates=test_config.candidates * limit // COCO_LIMIT)
    return size, test_config


def detections_of(table: np.ndarray) -> Detections:
    """From rows of image, x1, y1, x2, y2, score, label. Rounded before scoring, so that the file scores the same."""
    table = table[np.argsort(table[:, 0], kind="stable")]
    boxes = np.hstack([table[:, 1:3], table[:, 3:5] - table[:, 1:3]]).round(3)
    return Detections(table[:, 0].astype(np.int64), boxes, table[:, 5].round(7), table[:, 6].astype(np.int64))


def _mean_losses(batches: list[dict[str, LossTerm]]) -> dict[str, float]:
    if not batches:
        return {}
    return {name: value.item() for name, value in quotients(summed(batches)).items()}
