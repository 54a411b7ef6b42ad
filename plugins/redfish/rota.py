"""Spreads the resources that are read less often than sensors over the polls."""

import math
import time
from collections.abc import Iterator

from rackwatch.core.clock import Clock


class Rota:
    def __init__(self, periods_s: dict[str, int], interval_s: float, clock: Clock) -> None:
        """Each URL falls due once in each of its periods, and they take turns to."""
        self._interval_s = interval_s
        self._clock = clock
        self._timing = {
            url: (period_s, turn * interval_s % period_s)
            for turn, (url, period_s) in enumerate(periods_s.items())
        }
        self._done = {url: self._round(url) for url in periods_s}

    def hasten(self, *urls: str) -> None:
        self._done = {url: math.nan for url in urls if url in self._timing} | {
            url: done for url, done in self._done.items() if url not in urls
        }

    def due(self, began: float) -> Iterator[str]:
        """Longest waiting first. A poll that `began` long ago gets just one: sensors come first."""
        for url in [url for url, done in self._done.items() if done != self._round(url)]:
            del self._done[url]
            self._done[url] = self._round(url)
            yield url
            if time.monotonic() - began > self._interval_s:
                return

    def _round(self, url: str) -> float:
        period_s, phase_s = self._timing[url]
        return (self._clock.now() - phase_s) // period_s
