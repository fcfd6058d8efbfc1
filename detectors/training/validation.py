"""Runs a detector over a split, for training's validation and for `eval.py` alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from detectors.building import bind
from detectors.data import Dataset
from detectors.data.batch import PADDING
from detectors.data.loader import Batches
from detectors.errors import choose, require
from detectors.evaluation import Detections, detection_limit, score
from detectors.evaluation.evaluators import EVALUATORS
from detectors.evaluation.matches import Matches
from detectors.heads.base import Ratio
from detectors.heads.postprocess import Selection
from detectors.model import Detector
from detectors.training import processes
from detectors.training.devices import autocast, pick_precision
from detectors.training.recipe import Recipe
from detectors.training.step import quotients, summed


@dataclass(frozen=True)
class Validation:
    dataset: Dataset
    detections: Detections
    metrics: dict[str, Any]
    losses: dict[str, float]

    @cached_property
    def matches(self) -> Matches:
        return Matches.of(self.dataset, self.detections, self.metrics["max_detections"])


@dataclass(frozen=True)
class Validator:
    """The data set's first classes must be the model's, in its order: see `Dataset.with_classes`."""

    batches: Batches
    selection: Selection
    precision: str = "auto"
    evaluator: str = "ultrafast"
    workers: int = 0

    def __post_init__(self) -> None:
        choose("evaluator", self.evaluator, EVALUATORS)  # now, not after an epoch of training

    @staticmethod
    def from_config(dataset: Dataset, config: Mapping[str, Any], workers: int) -> "Validator":
        recipe, test = Recipe.from_config(config["recipe"]), dict(config["test"])
        size = test.pop("batch_size")
        require(isinstance(size, int) and size > 0, f"test.batch_size={size} must be a positive whole number.")
        test["max_detections"] = detection_limit(dataset, test["max_detections"])
        selection = bind(Selection, test, "test")()
        if config["test"]["max_detections"] is None:  # where crowds have raised the limit, the candidates keep pace
            selection = replace(selection, candidates=selection.candidates * selection.max_detections // 100)
        return Validator(
            Batches(dataset, recipe.resize, size), selection, recipe.precision, config["evaluator"], workers
        )

    @torch.no_grad()
    def __call__(
        self, model: Detector, with_losses: bool = False, progress: Callable[[int], object] = lambda images: None
    ) -> Validation:
        model.eval()
        dataset, device = self.batches.dataset, model.device
        plans = self.batches.in_order()[processes.rank() :: processes.count()]  # each image in exactly one process
        tables, terms = [np.empty((0, 7))], []
        for plan, batch in zip(plans, self.batches.load(plans, self.workers, device.type == "cuda"), strict=True):
            batch = batch.to(device)
            with autocast(device, pick_precision(self.precision, device)):
                outputs = model(batch.images)
                detected = model.head.detect(outputs, batch, self.selection)
                if with_losses:
                    terms.append(model.head.losses(outputs, batch))
            boxes, scores, labels = (x.cpu().numpy() for x in detected)
            row, slot = np.nonzero(labels != PADDING)
            images = np.array(plan.images, np.int64)[row]
            original = dataset.sizes[images]
            corners = boxes[row, slot] * np.tile(original / self.batches.resize(original), 2)
            tables.append(np.column_stack([images, corners, scores[row, slot], labels[row, slot]]))
            progress(len(plan.images))
        on_host = [{name: Ratio(x.cpu(), y.cpu()) for name, (x, y) in summed(terms).items()}] if terms else []
        shares = processes.gathered((np.concatenate(tables), on_host))
        detections, limit = _detections(np.concatenate([table for table, _ in shares])), self.selection.max_detections
        metrics = score(dataset, detections, limit, self.evaluator) | {"max_detections": limit}
        return Validation(dataset, detections, metrics, _mean_losses([terms for _, own in shares for terms in own]))


def _detections(table: np.ndarray) -> Detections:
    """From rows of image, x1, y1, x2, y2, score, label. Rounded before scoring, so that the file scores the same."""
    table = table[np.argsort(table[:, 0], kind="stable")]
    boxes = np.hstack([table[:, 1:3], table[:, 3:5] - table[:, 1:3]]).round(3)
    return Detections(table[:, 0].astype(np.int64), boxes, table[:, 5].round(7), table[:, 6].astype(np.int64))


def _mean_losses(batches: list[dict[str, Ratio]]) -> dict[str, float]:
    if not batches:
        return {}
    return {name: value.item() for name, value in quotients(summed(batches)).items()}
