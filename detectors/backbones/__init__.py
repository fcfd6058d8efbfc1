"""Backbones: images in, feature maps out, keyed by their exact strides. Configs may name what is listed here."""

from detectors.backbones.base import Backbone
from detectors.backbones.dinov2 import DINOv2
from detectors.backbones.resnet import ResNet
from detectors.backbones.timm_model import TimmModel

__all__ = ["Backbone", "DINOv2", "ResNet", "TimmModel"]
