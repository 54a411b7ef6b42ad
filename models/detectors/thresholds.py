"""Turns a series of scores into alarms."""

import numpy as np
from numpy.typing import NDArray

from rackwatch.models.minute import Floats

_SIGMAS = 3
_WINDOW = 80  # NodeSentry's 20 minutes at its 15 s; in samples, since a deviation needs many
_MIN_SAMPLES = 10


def k_sigma(scores: Floats) -> NDArray[np.bool_]:
    """NodeSentry's rule: above the mean of the scores just before by three of their deviations."""
    known = ~np.isnan(scores)
    values = np.where(known, scores, 0).astype(np.float64)
    count, total, squares = (_sums_before(part) for part in (known, values, values**2))
    mean = total / np.maximum(count, 1)
    deviation = np.sqrt((squares / np.maximum(count, 1) - mean**2).clip(min=0))
    limit = mean + _SIGMAS * deviation + 1e-5 * np.abs(mean)  # a level score raises nothing
    raised: NDArray[np.bool_] = (count >= _MIN_SAMPLES) & (scores > limit)
    return raised


def _sums_before(values: NDArray[np.bool_ | np.float64]) -> NDArray[np.float64]:
    sums = np.zeros(values.shape)
    for lag in range(1, _WINDOW + 1):
        sums[lag:] += values[:-lag]
    return sums
