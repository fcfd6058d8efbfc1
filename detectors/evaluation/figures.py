from detectors.evaluation.names import METRICS as FIGURES

__all__ = ["FIGURES"]
