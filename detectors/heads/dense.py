"""The dense head: a prediction at every prior. FCOS, SSD, RetinaNet, YOLO and the RPN are presets of its parts."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from torch import Tensor

from detectors.data.batch import Batch
from detectors.errors import choose
from detectors.heads.assigners.base import Assigner, Assignment, Predictions
from detectors.heads.base import Head, LossTerm
from detectors.heads.coders import Coder
from detectors.heads.compatibility import check_parts
from detectors.heads.losses.classification import ClassLoss
from detectors.heads.losses.localization import BoxLoss, Quality
from detectors.heads.postprocess import NMS, Detected, PostProcessor, TestConfig
from detectors.heads.predictors import BiasInit, DenseOutputs, Predictor
from detectors.heads.priors import Prior, PriorGrid, Priors
from detectors.heads.samplers import Sampler
from detectors.necks import FeatureMap
from detectors.ops.boxes import cat_coordinates, take


class DenseHead(Head):
    """A one-stage head, made of parts.

    Args:
        predictor: a predictor's class, with any settings of its own already bound.
        densify: how many times each way the smallest anchors, the next smallest and so on are repeated in a cell.
        normalise_by: what the class and quality losses are divided by: the number of `positives`, so that one learning
            rate means the same to every head; the number of `samples`, as in the Faster R-CNN paper; or the sum of the
            box loss's `weights`, as in TOOD. The box loss is divided by that sum, except under `samples`.
    """

    predicts_anchors: ClassVar[bool] = False

    def __init__(
        self,
        num_classes: int,
        channels: int,
        maps: Sequence[FeatureMap],
        prior: Prior,
        predictor: Callable[[int, Sequence[int], BiasInit], Predictor],
        assigner: Assigner,
        coder: Coder,
        sampler: Sampler,
        class_loss: ClassLoss,
        box_loss: BoxLoss,
        quality: Quality | None = None,
        densify: Sequence[int] = (),
        normalise_by: str = "positives",
        postprocess: PostProcessor | None = None,
    ) -> None:
        super().__init__()
        check_parts(prior, assigner, coder, sampler, class_loss, box_loss, quality, densify)
        choose("head.normalise_by", normalise_by, dict.fromkeys(["positives", "samples", "weights"]))
        self.num_classes = num_classes
        self.assigner = assigner
        self.coder = coder
        self.sampler = sampler
        self.class_loss = class_loss
        self.box_loss = box_loss
        self.quality = quality
        self.normalise_by = normalise_by
        self.postprocess = postprocess or NMS()
        self.grid = PriorGrid(prior, maps, densify)
        class_bias = class_loss.bias_init(num_classes, sampler.positive_fraction)
        self.bias_init = BiasInit(class_bias, [0.0] * coder.code_size, [quality.bias_init] if quality else [])
        self.predictor = predictor(channels, self.grid.per_cell, self.bias_init)

    def forward(self, features: list[Tensor]) -> DenseOutputs:
        return self.predictor([features[index] for index in self.grid.used])

    def priors(self, outputs: DenseOutputs | None, batch: Batch) -> Priors:
        return self.grid(batch.images.shape[2:], batch.sizes)

    def assign(self, outputs: DenseOutputs | None, batch: Batch, priors: Priors | None = None) -> Assignment:
        priors = priors or self.priors(outputs, batch)
        return self.assigner(priors, batch.targets, self.predictions(outputs, priors))

    def losses(self, outputs: DenseOutputs, batch: Batch) -> dict[str, LossTerm]:
        outputs = outputs._replace(codes=cat_coordinates(outputs.codes.float()))
        priors = self.priors(outputs, batch)
        assignment = self.assign(outputs, batch, priors)

        class_losses = self.class_loss(outputs.logits.float(), assignment)
        sampled = self.sampler(assignment.positive, assignment.negative, class_losses.detach(), batch.targets.keys)
        positive = assignment.positive & sampled
        box_losses = self.box_loss(outputs.codes, assignment.boxes, priors, self.coder)
        weights = positive.float() if assignment.weights is None else assignment.weights.where(positive, 0)
        if self.quality:
            weights = weights * self.quality.box_weights(assignment, priors)

        normalizer = {"positives": positive, "samples": sampled, "weights": weights}[self.normalise_by].sum()
        box_normalizer = normalizer if self.normalise_by == "samples" else weights.sum()
        terms = {
            "loss/class": LossTerm((class_losses * sampled).sum(), normalizer),
            "loss/box": LossTerm((box_losses * weights).sum(), box_normalizer),
        }
        if self.quality:
            predictions = self.predictions(outputs, priors)
            losses = self.quality(outputs.quality[..., 0].float(), assignment, priors, predictions)
            terms["loss/quality"] = LossTerm(losses.sum(), normalizer)
        return terms | {
            "assignment/positives_per_object": LossTerm(assignment.positive.sum(), batch.targets.is_object.sum()),
            "assignment/sampled_negatives_per_positive": LossTerm(
                (assignment.negative & sampled).sum(), positive.sum()
            ),
        }

    def detect(self, outputs: DenseOutputs, batch: Batch, test_config: TestConfig) -> Detected:
        priors = self.priors(outputs, batch)
        scores = self.scores(outputs, priors)
        return self.postprocess(scores, lambda i, _: self.boxes(outputs, priors, i), priors, batch.sizes, test_config)

    def scores(self, outputs: DenseOutputs, priors: Priors) -> Tensor:
        """[B, N, C], zero for priors that may give no detection."""
        scores = self.class_loss.probabilities(outputs.logits.float())
        if self.quality:
            scores = self.quality.scores(scores, outputs.quality[..., 0].float())
        return scores * self.active(priors)[..., None]

    def boxes(self, outputs: DenseOutputs, priors: Priors, index: Tensor) -> Tensor:
        """The boxes [B, K, 4] that the priors at `index` [B, K] predict."""
        return self.coder.decode(take(outputs.codes, index).float(), take(priors.boxes, index), priors.strides[index])

    def active(self, priors: Priors) -> Tensor:
        """[B, N] the priors that may give a detection."""
        return priors.valid

    def predictions(self, outputs: DenseOutputs | None, priors: Priors) -> Predictions:
        """Without `outputs`, every prior predicts the output layers' initial bias."""
        initial = (priors.strides.new_tensor(bias).expand(*priors.valid.shape, -1) for bias in self.bias_init)
        detached = DenseOutputs(*(x.detach() for x in (outputs[:3] if outputs else initial)))
        return Predictions(
            boxes=lambda: self.coder.decode(detached.codes.float(), priors.boxes, priors.strides),
            scores=lambda: self.scores(detached, priors),
        )
