"""torchvision's detectors, sized like ours and dressed as a `Detector`, so that one step and one validator run both."""

from collections.abc import Mapping
from typing import Any

import torch
import torchvision
from torch import Tensor, nn
from torchvision.models import detection
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.ops import FrozenBatchNorm2d
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool, LastLevelP6P7

from detectors.backbones import Backbone
from detectors.data.batch import PADDING, Batch
from detectors.heads.base import Head, Ratio
from detectors.heads.postprocess import Detected, Selection
from detectors.model import Detector
from detectors.necks import Neck

PEERS = ("fcos", "faster_rcnn")


def resnet(depth: int) -> nn.Module:
    """With frozen BatchNorm, stem and first stage, as ours."""
    network = torchvision.models.get_model(f"resnet{depth}", norm_layer=FrozenBatchNorm2d)
    network.conv1.requires_grad_(False)
    network.layer1.requires_grad_(False)
    return network


class Peer(Detector):
    """torchvision's version of the head in `config`, with that config's widths, image size and test settings."""

    def __init__(self, config: Mapping[str, Any], body: Any, num_classes: int) -> None:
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
        kept["detections_per_img"] = test["max_detections"] or Selection.max_detections
        if name == "faster_rcnn":
            proposals, hidden = config["head"]["proposals"], config["head"]["roi"]["hidden"]
            model = detection.FasterRCNN(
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
        else:
            model = detection.FCOS(backbone, num_classes, **size, **kept)
        super().__init__(Backbone(), Neck(), PeerHead(model, first_label=int(name == "faster_rcnn")))
        self.to(memory_format=torch.contiguous_format)

    def forward(self, images: Tensor) -> None:
        """torchvision's models are one piece, so all the work happens in the head."""


class PeerHead(Head):
    def __init__(self, model: Any, first_label: int) -> None:
        super().__init__()
        self.model, self.first_label = model, first_label
        self.batch: Batch | None = None

    def lists(self, batch: Batch) -> tuple[list[Tensor], list[dict[str, Tensor]]]:
        """The batch in torchvision's form. It is kept, so that a benchmark does not charge the peer for converting."""
        if batch is not self.batch:
            self.batch, self.images, self.targets = batch, [], []
            for row, (width, height) in enumerate(batch.sizes.long().tolist()):
                if width:
                    boxes, labels, real = (x[row] for x in (*batch.targets[:2], batch.targets.is_object))
                    self.images.append(batch.images[row, :, :height, :width].contiguous() / 255)
                    self.targets.append({"boxes": boxes[real], "labels": labels[real] + self.first_label})
        return self.images, self.targets

    def losses(self, outputs: None, batch: Batch) -> dict[str, Ratio]:
        losses = self.model(*self.lists(batch))
        return {f"loss/{name}": Ratio(loss.float(), torch.ones_like(loss)) for name, loss in losses.items()}

    def detect(self, outputs: None, batch: Batch, selection: Selection) -> Detected:
        shape = len(batch.sizes), selection.max_detections
        boxes, scores = batch.sizes.new_zeros(*shape, 4), batch.sizes.new_zeros(shape)
        labels = batch.targets.labels.new_full(shape, PADDING)
        for row, found in enumerate(self.model(self.lists(batch)[0])):
            count = len(found["scores"])
            boxes[row, :count], scores[row, :count] = found["boxes"], found["scores"]
            labels[row, :count] = found["labels"] - self.first_label
        return Detected(boxes, scores, labels)

    @torch.no_grad()
    def limit_candidates(self, batch: Batch, candidates: int) -> None:
        """Let about this many (box, class) pairs an image reach NMS, as in ours, whatever the weights are."""
        if not isinstance(self.model, detection.FasterRCNN):
            self.model.score_thresh, self.model.topk_candidates = 0, candidates // 5  # from each level
            return
        stage, logits = self.model.roi_heads, []
        stage.score_thresh = 1
        with stage.box_predictor.register_forward_hook(lambda module, inputs, outputs: logits.append(outputs[0])):
            self.model.eval()(self.lists(batch)[0])
        scores = logits[0].softmax(1)[:, 1:].flatten()
        stage.score_thresh = scores.topk(min(len(scores), candidates * len(batch.sizes))).values[-1].item()
