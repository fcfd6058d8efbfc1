from detectors.evaluation.ranked import RECALLS
from detectors.evaluation.ranked import RankedDetections as Matches

__all__ = ["RECALLS", "Matches"]
