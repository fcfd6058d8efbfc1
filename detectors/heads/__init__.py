"""Heads and their parts. Configs, and so checkpoints, may name what is listed here; these names never change.

Shapes: B images, G object slots, N priors (map by map, row by row, A to a cell), C classes, R RoIs.
"""

from detectors.heads.anchors import FittedAnchors, ListedAnchors, ScaleRatioAnchors, SSDAnchors
from detectors.heads.assigners.atss import ATSSAssigner
from detectors.heads.assigners.base import Assigner, Assignment, Predictions
from detectors.heads.assigners.center_box import CenterBoxAssigner
from detectors.heads.assigners.max_iou import MaxIoUAssigner
from detectors.heads.assigners.yolo import BestAnchorAssigner, RatioAssigner
from detectors.heads.base import Head
from detectors.heads.coders import CellCoder, Coder, DeltaCoder, DistanceCoder
from detectors.heads.dense import DenseHead
from detectors.heads.guided import GuidedHead
from detectors.heads.losses.classification import ClassLoss, FocalLoss, ObjectSoftmaxLoss, SigmoidLoss, SoftmaxLoss
from detectors.heads.losses.localization import (
    BoxLoss,
    Centerness,
    DarknetLoss,
    IoULoss,
    Objectness,
    Quality,
    SmoothL1Loss,
)
from detectors.heads.postprocess import NMS, PostProcessor, TopK
from detectors.heads.predictors import PerLevelConv, Predictor, SharedConv, Towers
from detectors.heads.priors import Points, Prior, Priors
from detectors.heads.roi import RoIStage
from detectors.heads.samplers import AllPriors, HardNegatives, Positives, RandomSampler, Sampler
from detectors.heads.two_stage import TwoStageHead
from detectors.heads.yolov1 import YOLOv1Head

__all__ = [
    "NMS",
    "ATSSAssigner",
    "AllPriors",
    "Assigner",
    "Assignment",
    "BestAnchorAssigner",
    "BoxLoss",
    "CellCoder",
    "CenterBoxAssigner",
    "Centerness",
    "ClassLoss",
    "Coder",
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
    "PostProcessor",
    "Predictions",
    "Predictor",
    "Prior",
    "Priors",
    "Quality",
    "RandomSampler",
    "RatioAssigner",
    "RoIStage",
    "SSDAnchors",
    "Sampler",
    "ScaleRatioAnchors",
    "SharedConv",
    "SigmoidLoss",
    "SmoothL1Loss",
    "SoftmaxLoss",
    "TopK",
    "Towers",
    "TwoStageHead",
    "YOLOv1Head",
]
