"""torchvision's detectors, sized like ours and dressed as a `Detector`, so that one step and one validator run both."""

from collections.abc import Mapping
from typing import Any

import torch
import torchvision
from torch import Tensor, nn
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import DefaultBoxGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.ssd import SSD, SSDHead
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.ops import FrozenBatchNorm2d
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool, LastLevelP6P7

from detectors.backbones import Backbone
from detectors.backbones.base import IMAGENET_MEAN, IMAGENET_STD
from detectors.data.batch import PADDING, Batch
from detectors.heads.base import Head, LossTerm
from detectors.heads.postprocess import Detected, TestConfig
from detectors.model import Detector
from detectors.necks import Neck

PEERS = ("fcos", "retinanet", "faster_rcnn", "ssd")
DEPTHS = (18, 34, 50, 101)
SSD_RATIOS = [[2], [2, 3], [2, 3], [2], [2]]  # with their inverses and two squares: 4, 6, 6, 4 and 4 boxes a cell


def has_peer(config: Mapping[str, Any]) -> bool:
    return config["choices"]["head"] in PEERS and config["choices"]["neck"] == "fpn"


def resnet(depth: int) -> nn.Module:
    """With frozen BatchNorm, stem and first stage, as ours."""
    network = torchvision.models.get_model(f"resnet{depth}", norm_layer=FrozenBatchNorm2d)
    network.conv1.requires_grad_(False)
    network.layer1.requires_grad_(False)
    return network


class Peer(Detector):
    """torchvision's version of the head in `config`, with that config's widths, image size and test settings."""

    head: "PeerHead"

    def __init__(self, config: Mapping[str, Any], body: nn.Module, num_classes: int) -> None:
        super().__init__(Backbone(), Neck(), PeerHead(_torchvision_model(config, body, num_classes)))
        self.to(memory_format=torch.contiguous_format)

    def forward(self, images: Tensor, features: Any = None, dropout: Any = None) -> None:
        """torchvision's models are one piece, so all the work happens in the head."""


class PeerHead(Head):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.two_stage = model, isinstance(model, detection.FasterRCNN)
        self.first_label = int(self.two_stage or isinstance(model, SSD))  # under softmax, 0 is the background
        self.pixels: Tensor | None = None

    @property
    def networks(self) -> list[nn.Module]:
        """The parts that have weights. They compile; the loops over images between them do not."""
        if not self.two_stage:
            return [self.model.backbone, self.model.head]
        stage = self.model.roi_heads
        return [self.model.backbone, self.model.rpn.head, stage.box_head, stage.box_predictor]

    def admit(self, floor: float, most: int) -> None:
        """Candidates reach NMS with a score above `floor`; in one stage, `most` of them from each level or class."""
        if self.two_stage:
            self.model.roi_heads.score_thresh = floor
        else:
            self.model.score_thresh, self.model.topk_candidates = floor, most

    def lists(self, batch: Batch) -> tuple[list[Tensor], list[dict[str, Tensor]]]:
        """The batch in torchvision's form. It is kept, so that a benchmark does not charge the peer for converting.
        A step makes new views of its batch, so the batch is known by its memory."""
        known, given = self.pixels, batch.images
        if known is None or (known.data_ptr(), known.shape) != (given.data_ptr(), given.shape):
            self.pixels, self.images, self.targets = given, [], []
            for row, (width, height) in enumerate(batch.sizes.long().tolist()):
                if width:
                    boxes, labels, real = (x[row] for x in (*batch.targets[:2], batch.targets.is_object))
                    self.images.append(given[row, :, :height, :width].contiguous() / 255)
                    self.targets.append({"boxes": boxes[real], "labels": labels[real] + self.first_label})
        return self.images, self.targets

    def losses(self, outputs: None, batch: Batch) -> dict[str, LossTerm]:
        losses = self.model(*self.lists(batch))
        return {f"loss/{name}": LossTerm(loss.float(), torch.ones_like(loss)) for name, loss in losses.items()}

    def detect(self, outputs: None, batch: Batch, test_config: TestConfig) -> Detected:
        shape = len(batch.sizes), test_config.max_detections
        boxes, scores = batch.sizes.new_zeros(*shape, 4), batch.sizes.new_zeros(shape)
        labels = batch.targets.labels.new_full(shape, PADDING)
        for row, found in enumerate(self.model(self.lists(batch)[0])):
            count = len(found["scores"])
            boxes[row, :count], scores[row, :count] = found["boxes"], found["scores"]
            labels[row, :count] = found["labels"] - self.first_label
        return Detected(boxes, scores, labels)


def _torchvision_model(config: Mapping[str, Any], body: Any, num_classes: int) -> nn.Module:
    name, channels, test = config["choices"]["head"], config["neck"]["channels"], config["test"]
    stages = [1, 2, 3, 4] if name == "faster_rcnn" else [2, 3, 4]
    backbone = BackboneWithFPN(
        body,
        {f"layer{stage}": str(index) for index, stage in enumerate(stages)},
        [body.fc.in_features >> (4 - stage) for stage in stages],
        channels,
        LastLevelMaxPool() if name == "faster_rcnn" else LastLevelP6P7(channels, channels),
    )
    size = {"min_size": config["recipe"]["short_side"], "max_size": config["recipe"]["image_size"]}
    kept = {"score_thresh": test["score_floor"], "nms_thresh": test["nms_iou"]}
    kept["detections_per_img"] = test["max_detections"] or TestConfig.max_detections
    if name == "faster_rcnn":
        proposals, hidden = config["head"]["proposals"], config["head"]["roi"]["hidden"]
        return detection.FasterRCNN(
            backbone,
            box_head=TwoMLPHead(7 * 7 * channels, hidden),
            box_predictor=FastRCNNPredictor(hidden, num_classes + 1),
            box_batch_size_per_image=config["head"]["roi"]["samples"],
            rpn_pre_nms_top_n_train=2 * proposals,
            rpn_post_nms_top_n_train=proposals,
            rpn_pre_nms_top_n_test=proposals,
            rpn_post_nms_top_n_test=proposals,
            **size,
            **{f"box_{key}": value for key, value in kept.items()},
        )
    if name == "ssd":
        prior = config["head"]["prior"]
        anchors = DefaultBoxGenerator(SSD_RATIOS, prior["min_scale"], prior["max_scale"])
        head = SSDHead([channels] * len(SSD_RATIOS), anchors.num_anchors_per_location(), num_classes + 1)
        model = SSD(backbone, anchors, tuple(size.values()), num_classes + 1, head=head, **kept)
        # Its own transform would stretch every image to one shape.
        model.transform = GeneralizedRCNNTransform(**size, image_mean=IMAGENET_MEAN, image_std=IMAGENET_STD)
        return model
    return (detection.FCOS if name == "fcos" else detection.RetinaNet)(backbone, num_classes, **size, **kept)
