"""What each signal should be, given the time of day and given the other signals."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rackwatch.core.times import DAY
from rackwatch.models.arrays import zero_filled
from rackwatch.models.detectors.gaps import median_known, quantiles_known
from rackwatch.models.minute import Floats

_SLOTS = 96  # quarters of an hour
_MIN_DAYS = 5  # with fewer, one long job looks like a daily habit
_RIDGE = 0.01
_WINSORISED = 0.005
_REFILLS = 3
_FILL_ITERATIONS = 10


class Expectation(NamedTuple):
    """Over scaled signals."""

    cycle: Floats  # [slot of the day, signal]
    precision: Floats  # the inverse covariance of departures from the cycle

    @classmethod
    def fit(cls, rows: Floats, times: NDArray[np.int64], resolution: Floats) -> "Expectation":
        cycle = _fit_cycle(rows, times)
        return cls(cycle, _fit_precision(rows - _at(cycle, times), resolution))

    def residuals(self, rows: Floats, times: NDArray[np.int64]) -> Floats:
        """`[row, 2, signal]`: departures from the cycle, and what the others leave unexplained.

        A row of the precision matrix holds the regression of one signal on all the others.
        """
        departures = rows - _at(self.cycle, times)
        unexplained = _completed(departures, self.precision) @ self.precision
        unexplained /= self.precision.diagonal()
        unexplained[np.isnan(departures)] = np.nan
        return np.stack([departures, unexplained], axis=1)


def _at(cycle: Floats, times: NDArray[np.int64]) -> Floats:
    """Linear between the middles of slots."""
    slots, beyond = np.divmod(times % DAY * (_SLOTS / DAY) - 0.5, 1)
    before, after = (cycle[(slots.astype(int) + shift) % _SLOTS] for shift in (0, 1))
    between: Floats = before + (after - before) * beyond[:, None].astype(np.float32)
    return between


def _fit_cycle(rows: Floats, times: NDArray[np.int64]) -> Floats:
    """Medians by time of day, trusted as far as odd and even days agree on them."""
    level = median_known(rows)
    days, slots = np.unique(times // DAY, return_inverse=True)[1], times % DAY * _SLOTS // DAY
    if days.max() + 1 < _MIN_DAYS or np.ptp(times) < (_MIN_DAYS - 1) * DAY:
        return np.tile(level, (_SLOTS, 1))

    def medians(chosen: NDArray[np.bool_]) -> Floats:
        return np.array([median_known(rows[chosen & (slots == s)] - level) for s in range(_SLOTS)])

    odd, even = medians(days % 2 == 1), medians(days % 2 == 0)
    agreement = 2 * (odd * even).sum(axis=0) / (odd * odd + even * even).sum(axis=0).clip(min=1e-9)
    agreement = agreement.clip(min=0)
    cycle: Floats = level + medians(days >= 0) * 2 * agreement / (1 + agreement)
    return cycle


def _fit_precision(departures: Floats, resolution: Floats) -> Floats:
    low, high = quantiles_known(departures, np.array([_WINSORISED, 1 - _WINSORISED]))
    rows = departures.clip(low, high)  # faults in the history must not shape the relations
    filled = zero_filled(rows)
    for _ in range(_REFILLS if np.isnan(rows).any() else 1):
        covariance = (filled.T @ filled).astype(np.float64) / len(filled)
        ridge = _RIDGE * np.median(covariance.diagonal()) + resolution**2 / 12 + 1e-4
        precision: Floats = np.linalg.inv(covariance + np.diag(ridge)).astype(np.float32)
        filled = _completed(rows, precision)
    return precision


def _completed(rows: Floats, precision: Floats) -> Floats:
    """Fill holes with what the other signals predict, so that a hole breaks no relation.

    Conjugate gradients solve for all rows at once, whatever each one lacks.
    """
    missing = np.isnan(rows)
    filled = zero_filled(rows)
    holed = np.flatnonzero(missing.any(axis=1))
    guess, free = filled[holed], missing[holed]
    slope = -(guess @ precision) * free
    direction, size = slope.copy(), (slope * slope).sum(axis=1, keepdims=True)
    for _ in range(min(_FILL_ITERATIONS, free.sum(axis=1).max(initial=0))):
        curved = direction @ precision * free
        stride = size / ((direction * curved).sum(axis=1, keepdims=True) + 1e-12)
        guess += stride * direction
        slope -= stride * curved
        size, last_size = (slope * slope).sum(axis=1, keepdims=True), size
        direction = slope + size / (last_size + 1e-12) * direction
    filled[holed] = guess
    return filled
