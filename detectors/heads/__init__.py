"""Heads and their parts. Configs, and so checkpoints, may name what is listed here; these names never change.

Shapes: B images, G object slots, N priors (map by map, row by row, A to a cell), C classes, R regions.
"""

from detectors.heads.assigners.base import Assigner
from detectors.heads.assigners.center_box import CenterBoxAssigner
from detectors.heads.assigners.max_iou import MaxIoUAssigner
from detectors.heads.base import Head
from detectors.heads.box_losses import IoULoss, SmoothL1Loss
from detectors.heads.class_losses import FocalLoss, SigmoidLoss, SoftmaxLoss
from detectors.heads.coders import DeltaCoder, DistanceCoder
from detectors.heads.dense import DenseHead
from detectors.heads.predictors import PerLevelConv, SharedConv, Towers
from detectors.heads.priors import Points, ScaleRatioAnchors, SSDAnchors
from detectors.heads.quality import Centerness
from detectors.heads.roi import RoIStage
from detectors.heads.samplers import AllPriors, HardNegatives, RandomSampler
from detectors.heads.two_stage import TwoStageHead

__all__ = [
    "AllPriors",
    "Assigner",
    "CenterBoxAssigner",
    "Centerness",
    "DeltaCoder",
    "DenseHead",
    "DistanceCoder",
    "FocalLoss",
    "HardNegatives",
    "Head",
    "IoULoss",
    "MaxIoUAssigner",
    "PerLevelConv",
    "Points",
    "RandomSampler",
    "RoIStage",
    "SSDAnchors",
    "ScaleRatioAnchors",
    "SharedConv",
    "SigmoidLoss",
    "SmoothL1Loss",
    "SoftmaxLoss",
    "Towers",
    "TwoStageHead",
]
