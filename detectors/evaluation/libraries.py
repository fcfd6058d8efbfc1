from detectors.evaluation.coco_backend import EVALUATORS

__all__ = ["EVALUATORS"]
