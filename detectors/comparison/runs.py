from detectors.tools.compare.runs import text

__all__ = ["text"]
