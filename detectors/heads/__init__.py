"""Heads and their parts. Configs, and so checkpoints, may name what is listed here; these names never change.

Shapes: B images, G object slots, N priors (map by map, row by row, A to a cell), C classes, R regions.
"""

from detectors.heads.assigners.atss import ATSSAssigner
from detectors.heads.assigners.base import Assigner
from detectors.heads.assigners.center_box import CenterBoxAssigner
from detectors.heads.assigners.max_iou import MaxIoUAssigner
from detectors.heads.assigners.yolo import BestAnchorAssigner, RatioAssigner
from detectors.heads.base import Head
from detectors.heads.box_losses import DarknetLoss, IoULoss, SmoothL1Loss
from detectors.heads.class_losses import FocalLoss, ObjectSoftmaxLoss, SigmoidLoss, SoftmaxLoss
from detectors.heads.coders import CellCoder, DeltaCoder, DistanceCoder
from detectors.heads.dense import DenseHead
from detectors.heads.guided import GuidedHead
from detectors.heads.predictors import PerLevelConv, SharedConv, Towers
from detectors.heads.priors import FittedAnchors, ListedAnchors, Points, ScaleRatioAnchors, SSDAnchors
from detectors.heads.quality import Centerness, Objectness
from detectors.heads.roi import RoIStage
from detectors.heads.samplers import AllPriors, HardNegatives, Positives, RandomSampler
from detectors.heads.two_stage import TwoStageHead
from detectors.heads.yolov1 import YOLOv1Head

__all__ = [
    "ATSSAssigner",
    "AllPriors",
    "Assigner",
    "BestAnchorAssigner",
    "CellCoder",
    "CenterBoxAssigner",
    "Centerness",
    "DarknetLoss",
    "DeltaCoder",
    "DenseHead",
    "DistanceCoder",
    "FittedAnchors",
    "FocalLoss",
    "GuidedHead",
    "HardNegatives",
    "Head",
    "IoULoss",
    "ListedAnchors",
    "MaxIoUAssigner",
    "ObjectSoftmaxLoss",
    "Objectness",
    "PerLevelConv",
    "Points",
    "Positives",
    "RandomSampler",
    "RatioAssigner",
    "RoIStage",
    "SSDAnchors",
    "ScaleRatioAnchors",
    "SharedConv",
    "SigmoidLoss",
    "SmoothL1Loss",
    "SoftmaxLoss",
    "Towers",
    "TwoStageHead",
    "YOLOv1Head",
]
