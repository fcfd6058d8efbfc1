"""Scoring detections against a Dataset. Nothing here imports torch."""

from detectors.evaluation.breakdown import details, details_of
from detectors.evaluation.detections import Detections
from detectors.evaluation.matching import Matching
from detectors.evaluation.metrics import detection_limit, score, score_of
from detectors.evaluation.numbering import Numbering
from detectors.evaluation.results import read_results, write_results

__all__ = [
    "Detections",
    "Matching",
    "Numbering",
    "details",
    "details_of",
    "detection_limit",
    "read_results",
    "score",
    "score_of",
    "write_results",
]
