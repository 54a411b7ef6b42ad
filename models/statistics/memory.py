"""A leak climbs evenly towards exhaustion. Page cache and a job's start-up level off."""

from collections.abc import Iterator

import numpy as np

from rackwatch.core import signals
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.core.times import HOUR, format_duration
from rackwatch.models import checks
from rackwatch.models.arrays import Array, mean
from rackwatch.models.checks import CERTAIN, Finding, Reading
from rackwatch.models.preprocess.frame import SLOW_S, Frame
from rackwatch.models.state import State

_SLOTS = 60  # five hours
_BLOCKS = 5
_HORIZON_H = 10  # exhaustion that is further off can wait
_FULL_PCT = 90  # a leak that has filled the node has not recovered
_JUMP_PCT = 5  # further above the trend is a new job, not more of the leak
_EVEN = 0.5  # each block's rise, against the mean rise
_UNSLOWED = 0.7  # the last rise, against the greatest


class MemoryTrend:
    def __init__(self, state: State, settings: DetectionConfig) -> None:
        self._level_pct = settings.leak_level_pct
        self._used = state.array("memory_used", _SLOTS, "node")

    def check(self, frame: Frame, judged: Array) -> Iterator[Finding]:
        if not frame.slow_span_min:
            return
        used = frame.signal(signals.MEM_USED)
        steps = min(max(round(frame.slow_span_min * 60 / SLOW_S), 1), _SLOTS)
        self._used[:-steps] = self._used[steps:]
        self._used[-steps:] = np.nan
        self._used[-1] = used
        rows = np.flatnonzero(judged & (used >= self._level_pct))
        rates = np.zeros_like(used)
        if len(rows):
            # A fast leak is seen over 100 minutes, but only once little room is left.
            slow, fast = (_even_rate(self._used[-slots:, rows]) for slots in (_SLOTS, _SLOTS // 3))
            rates[rows] = np.fmax(slow, fast * (100 - used[rows] < fast * 1.5))
        hours_left = (100 - used).clip(0) / rates
        scores = np.where(hours_left < _HORIZON_H, CERTAIN, (used >= _FULL_PCT) * 0.85) + 0 * used

        def read(row: int) -> Reading:
            past = self._used[:, row]
            lowest = int(np.nanargmin(past))
            left = format_duration(hours_left[row] * HOUR)
            detail = f"{rates[row]:.1f} points an hour, so it will be full in about {left}"
            since = frame.time - (_SLOTS - 1 - lowest) * SLOW_S
            return Reading(signals.MEM_USED, used[row], past[lowest], detail, since)

        yield Finding(checks.MEMORY, scores, read, frame.slow_span_min)


def _even_rate(used: Array) -> Array:
    """Points an hour where the rise is even and not slowing; else 0."""
    blocks = mean(used.reshape(_BLOCKS, -1, used.shape[1]).swapaxes(0, 1))
    rises = np.diff(blocks, axis=0)
    rise = rises.mean(0)
    even = (rises.min(0) > _EVEN * rise) & (rises[-1] > _UNSLOWED * rises.max(0))
    even &= used[-1] < blocks[-1] + rise + _JUMP_PCT
    return np.where(even & (rise > 0), rise * HOUR / (len(used) / _BLOCKS * SLOW_S), 0)
