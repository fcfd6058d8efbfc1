"""Necks: a backbone's maps in, the maps that a head reads out. Configs may name what is listed here."""

from detectors.necks.base import FeatureMap, Neck
from detectors.necks.fpn import FPN
from detectors.necks.image_pyramid import ImagePyramid
from detectors.necks.single import Passthrough, Single, Trident

__all__ = ["FPN", "FeatureMap", "ImagePyramid", "Neck", "Passthrough", "Single", "Trident"]
