"""Fills the holes in windows, `[time, ...]`, from readings inside the same window."""

import numpy as np
from numpy.typing import NDArray

from rackwatch.models.minute import Floats


def interpolated(windows: Floats) -> Floats:
    """Linear between readings, level before the first and after the last. NaN if there are none."""
    series = windows.reshape(len(windows), -1)
    missing = np.isnan(series)
    holed = np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0))
    if not len(holed):
        return windows
    part, missing = series[:, holed], missing[:, holed]
    steps = _steps(part)
    before = np.maximum.accumulate(np.where(missing, -1, steps))
    after = np.minimum.accumulate(np.where(missing, len(part), steps)[::-1])[::-1]
    before, after = np.where(before < 0, after, before), np.where(after == len(part), before, after)
    low, high = np.take_along_axis(part, before, 0), np.take_along_axis(part, after, 0)
    filled = series.copy()
    filled[:, holed] = low + (high - low) * (steps - before) / np.maximum(after - before, 1)
    return filled.reshape(windows.shape)


def since_last_gap(windows: Floats) -> Floats:
    """Blank each `[time, window, signal]` window up to its last step without any reading."""
    silent = np.isnan(windows).all(axis=2)
    cut_off = np.logical_or.accumulate(silent[::-1])[::-1]
    return np.where(cut_off[..., None], np.float32(np.nan), windows)


def _steps(series: Floats) -> NDArray[np.int32]:
    return np.arange(len(series), dtype=np.int32)[:, None]
