"""Necks: a backbone's maps in, the maps that a head reads out. Configs may name what is listed here."""

from detectors.necks.base import FeatureMap, Neck
from detectors.necks.fpn import FPN

__all__ = ["FPN", "FeatureMap", "Neck"]
