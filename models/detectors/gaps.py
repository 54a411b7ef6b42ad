"""Statistics that skip missing values, and ways to fill them in."""

import numpy as np
from numpy.typing import NDArray

from rackwatch.models.arrays import zero_filled
from rackwatch.models.minute import Floats


def mean_known(values: Floats, axis: int | tuple[int, ...]) -> Floats:
    """The mean of what is not missing; 0 where all is."""
    count = (~np.isnan(values)).sum(axis, dtype=np.float32)
    mean: Floats = zero_filled(values).sum(axis) / np.maximum(count, 1)
    return mean


def median_known(rows: Floats) -> Floats:
    """Along the first axis; 0 where nothing is known."""
    return zero_filled(quantiles_known(rows, np.array([0.5]))[0])


def quantiles_known(rows: Floats, shares: NDArray[np.float64]) -> Floats:
    if not len(rows):
        return np.full((len(shares), *rows.shape[1:]), np.nan, np.float32)
    ranks = np.multiply.outer(shares, np.maximum((~np.isnan(rows)).sum(axis=0) - 1, 0))
    ordered = np.sort(rows, axis=0)
    low, high = (np.take_along_axis(ordered, r(ranks).astype(int), 0) for r in (np.floor, np.ceil))
    result: Floats = (low + (high - low) * (ranks % 1)).astype(np.float32)
    return result


def interpolated(windows: Floats) -> Floats:
    """Along the first axis: linear between readings, level beyond them, NaN if there are none."""
    series = windows.reshape(len(windows), -1)
    missing = np.isnan(series)
    holed = np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0))
    if not len(holed):
        return windows
    part, missing = series[:, holed], missing[:, holed]
    steps = np.arange(len(part), dtype=np.int32)[:, None]
    before = np.maximum.accumulate(np.where(missing, -1, steps))
    after = np.minimum.accumulate(np.where(missing, len(part), steps)[::-1])[::-1]
    before, after = np.where(before < 0, after, before), np.where(after == len(part), before, after)
    low, high = np.take_along_axis(part, before, 0), np.take_along_axis(part, after, 0)
    filled = series.copy()
    filled[:, holed] = low + (high - low) * (steps - before) / np.maximum(after - before, 1)
    return filled.reshape(windows.shape)


def since_last_gap(windows: Floats) -> Floats:
    """Blank each `[time, window, signal]` window up to its last step without any reading."""
    cut_off = np.logical_or.accumulate(np.isnan(windows[::-1]).all(axis=2))[::-1]
    return np.where(cut_off[..., None], np.float32(np.nan), windows)
