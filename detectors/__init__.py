"""Anchorlab: interchangeable detection heads on one backbone and one recipe."""

__version__ = "0.1.0"
