"""Spreads the resources that are read less often than sensors over the polls."""

import math
import time
from collections.abc import Iterator

from rackwatch.core.clock import Clock

Errand = tuple[str, ...]  # URLs that are of use only together, as the parts of a sum are


class Rota:
    def __init__(self, periods_s: dict[Errand, int], interval_s: float, clock: Clock) -> None:
        """Each errand falls due once in each of its periods, and they take turns to."""
        self._interval_s = interval_s
        self._clock = clock
        self._timing = {
            errand: (period_s, turn * interval_s % period_s)
            for turn, (errand, period_s) in enumerate(periods_s.items())
        }
        self._done = {errand: self._round(errand) for errand in periods_s}

    def hasten(self, *urls: str) -> None:
        first = {errand: math.nan for errand in self._done if errand[0] in urls}
        self._done = first | self._done | first

    def due(self, began: float) -> Iterator[str]:
        """Longest waiting first. A poll that `began` long ago gets just one: sensors come first."""
        for errand in [it for it, done in self._done.items() if done != self._round(it)]:
            del self._done[errand]
            self._done[errand] = self._round(errand)
            yield from errand
            if time.monotonic() - began > self._interval_s:
                return

    def _round(self, errand: Errand) -> float:
        period_s, phase_s = self._timing[errand]
        return (self._clock.now() - phase_s) // period_s
