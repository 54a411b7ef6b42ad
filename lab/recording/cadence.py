"""Lays a recording's times, regular or not, on a grid of steps."""

from dataclasses import dataclass

import numpy as np

from rackwatch.core.times import HOUR, MINUTE
from rackwatch.models.arrays import Array


@dataclass(frozen=True)
class Grid:
    """Step `n` ends at `offset_s + n * span_s`, and holds the readings since the step before."""

    span_s: int
    offset_s: int

    def step(self, times: Array) -> Array:
        steps: Array = np.ceil((times - self.offset_s) / self.span_s).astype(np.int64)
        return steps

    def time(self, step: int) -> int:
        return self.offset_s + step * self.span_s


def find_grid(times: Array, intervals: Array) -> Grid:
    """From the first readings only, so that cutting a recording short does not move its steps."""
    interval = float(np.median(intervals)) if len(intervals) else MINUTE
    span_s = int(np.clip(round(interval / MINUTE) * MINUTE, MINUTE, HOUR))
    # End each step where a round of polling ends: just before the longest quiet stretch.
    minutes = np.unique(np.ceil(times / MINUTE).astype(np.int64) % (span_s // MINUTE))
    quiet = np.diff(minutes, append=minutes[0] + span_s // MINUTE)
    return Grid(span_s, int(minutes[quiet.argmax()]) * MINUTE)
