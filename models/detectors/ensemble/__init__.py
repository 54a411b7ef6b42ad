"""Our own detector: several simple views of each signal, each judged by its own history."""

from rackwatch.models.detectors.ensemble.detector import Ensemble

__all__ = ["Ensemble"]
