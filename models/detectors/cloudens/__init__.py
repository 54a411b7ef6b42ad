"""ClouDens: forecasts over a graph of shared context, with a vote for each subset of signals."""

from rackwatch.models.detectors.cloudens.detector import ClouDens

__all__ = ["ClouDens"]
