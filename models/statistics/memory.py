"""A leak climbs evenly towards exhaustion. Page cache and a job's start-up level off."""

from collections.abc import Iterator

import numpy as np

from rackwatch.core import signals
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.core.times import HOUR, format_duration
from rackwatch.models import checks
from rackwatch.models.arrays import Array, group_quantile, mean
from rackwatch.models.checks import CERTAIN, HOLDING, Finding, Reading
from rackwatch.models.preprocess.frame import SLOW_S, Frame
from rackwatch.models.state import State

_SLOTS = 60  # five hours
_BLOCKS = 5
_HORIZON_H = 10  # exhaustion that is further off can wait
_SLOWEST_PCT_H = 2.5  # a nearly full node wanders by less
_FULL_PCT = 90  # a leak that has filled the node has not recovered
_START_UP_MIN, _JUMP_PCT = 15, 5
_PLATEAU_MIN, _PLATEAU_PCT = 120, 2  # a climb that ends flat for so long was page cache
_PLATEAU_MEMORY_MIN = 14 * 1440
_EVEN = 0.5  # each block's rise, against the mean rise
_UNSLOWED = 0.7  # the last rise, against the greatest


class MemoryTrend:
    def __init__(self, state: State, settings: DetectionConfig) -> None:
        self._level_pct = settings.leak_level_pct
        self._used = state.array("memory_used", _SLOTS, "node")
        self._climbed_min = state.array("memory_climbed_min", "node")  # since it last climbed
        self._plateau_pct = state.array("memory_plateau_pct", "node", of_regime=False)
        self._plateau_min = state.array("memory_plateau_min", "node", of_regime=False)

    def check(self, frame: Frame, judged: Array, segment_age_min: Array) -> Iterator[Finding]:
        if not frame.slow_span_min:
            return
        used = frame.signal(signals.MEM_USED)
        steps = min(max(round(frame.slow_span_min * 60 / SLOW_S), 1), _SLOTS)
        # A jump as jobs change means that the memory changed hands: no trend runs through it.
        jumped = (abs(used - self._used[-1]) > _JUMP_PCT) & (segment_age_min < _START_UP_MIN)
        self._used[:, jumped] = np.nan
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
        climbing = (hours_left < _HORIZON_H) & (rates > _SLOWEST_PCT_H)
        climbing &= ~(used < self._cache_pct(frame, climbing) + _PLATEAU_PCT)
        scores = np.where(climbing, CERTAIN, (used >= _FULL_PCT) * HOLDING) + 0 * used

        def read(row: int) -> Reading:
            past = self._used[:, row]
            lowest = int(np.argmin(np.nan_to_num(past, nan=np.inf)))
            left = format_duration(hours_left[row] * HOUR)
            detail = f"{rates[row]:.1f} points an hour, so it will be full in about {left}"
            since = frame.time - (_SLOTS - 1 - lowest) * SLOW_S
            return Reading(signals.MEM_USED, used[row], past[lowest], detail, since)

        yield Finding(checks.MEMORY, scores, read, frame.slow_span_min)

    def _cache_pct(self, frame: Frame, climbing: Array) -> Array:
        """The level at which climbs on two or more nodes of the type have come to rest, if any."""
        self._climbed_min += frame.slow_span_min
        self._plateau_min += frame.slow_span_min
        self._climbed_min[climbing] = 0
        recent = self._used[-_PLATEAU_MIN * 60 // SLOW_S :]
        flat = np.fmax.reduce(recent) - np.fmin.reduce(recent) < _PLATEAU_PCT
        rested = flat & (self._climbed_min < 2 * _PLATEAU_MIN) & (recent[-1] >= self._level_pct)
        self._plateau_pct[rested], self._plateau_min[rested] = recent[-1, rested], 0
        known = np.where(self._plateau_min < _PLATEAU_MEMORY_MIN, self._plateau_pct, np.nan)
        layout = frame.layout
        levels, counts = group_quantile(known, layout.type_of, len(layout.types), 0.8)
        cache: Array = np.where(counts > 1, levels, np.nan)[layout.type_of]
        return cache


def _even_rate(used: Array) -> Array:
    """Points an hour where the rise is even and not slowing; else 0."""
    blocks = mean(used.reshape(_BLOCKS, -1, used.shape[1]).swapaxes(0, 1))
    rises = np.diff(blocks, axis=0)
    rise = rises.mean(0)
    even = (rises.min(0) > _EVEN * rise) & (rises[-1] > _UNSLOWED * rises.max(0))
    return np.where(even & (rise > 0), rise * HOUR / (len(used) / _BLOCKS * SLOW_S), 0)
