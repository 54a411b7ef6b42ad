"""Adds faults to series of unknown meaning, so that settings can be chosen without a test file."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from rackwatch.models.detectors.scaling import Scaling, correlations
from rackwatch.models.minute import Floats

_SPACING = 200  # samples: one fault in each such stretch
_SHORTEST, _LONGEST = 2, 48


def with_faults(values: Floats, seed: int) -> tuple[Floats, NDArray[np.bool_]]:
    """A copy of `[time, signal]` with faults of every kind, and where they are."""
    random = np.random.default_rng(seed)
    faulty, labels = values.copy(), np.zeros(len(values), bool)
    injector = _Injector(values, random)
    spacing = min(_SPACING, len(values) // 3)
    for first in range(0, len(values) - spacing + 1, spacing):
        longest = max(_SHORTEST, min(_LONGEST, spacing // 4))
        length = round(np.exp(random.uniform(np.log(_SHORTEST), np.log(longest))))
        start = first + random.integers(spacing - length)
        span = slice(start, start + length)
        change = injector.kinds[random.integers(len(injector.kinds))](span)
        if random.random() < 0.5:  # it comes and goes gradually
            change = change * np.sin(np.linspace(0, np.pi, length + 2)[1:-1, None])
        faulty[span] += change
        labels[span] = np.nan_to_num(faulty[span] - values[span]).any()
    return faulty, labels


class _Injector:
    """Each kind gives what to add to a span of the series."""

    def __init__(self, values: Floats, random: np.random.Generator) -> None:
        self._values, self._random = values, random
        self._spread = Scaling.standard(values).spread
        self._correlations = correlations(values)
        self._moving = np.flatnonzero(self._correlations.diagonal() > 0.5)
        self.kinds: list[Callable[[slice], NDArray[np.floating]]] = [
            self._shift, self._ramp, self._load, self._noise, self._freeze, self._swap, self._hour
        ]  # fmt: skip

    def _some(self) -> NDArray[np.bool_]:
        count = self._random.integers(1, max(2, len(self._moving) // 3) + 1)
        return np.isin(np.arange(len(self._spread)), self._random.choice(self._moving, count))

    def _size(self) -> float:
        return float(self._random.choice([-1, 1]) * 3 ** self._random.uniform(-1, 1))

    def _shift(self, span: slice) -> NDArray[np.floating]:
        return self._some() * self._spread * self._size()

    def _ramp(self, span: slice) -> NDArray[np.floating]:
        return self._shift(span) * np.linspace(0.3, 1.5, span.stop - span.start)[:, None]

    def _load(self, span: slice) -> NDArray[np.floating]:
        """A surge or an outage: all that goes with one signal moves with it."""
        related: Floats = self._correlations[self._random.choice(self._moving)]
        return related * self._spread * self._size()

    def _noise(self, span: slice) -> NDArray[np.floating]:
        return self._shift(span) * self._random.normal(0, 0.7, (span.stop - span.start, 1))

    def _freeze(self, span: slice) -> NDArray[np.floating]:
        held: Floats = self._values[span.start] - self._values[span]
        return (self._shift(span) / 2 + held) * self._some()

    def _swap(self, span: slice) -> NDArray[np.floating]:
        """Some signals show another time's readings: each is usual alone, but not with the rest."""
        return self._hour(span) * self._some()

    def _hour(self, span: slice) -> NDArray[np.floating]:
        """All signals show another time's readings."""
        length = span.stop - span.start
        start = self._random.integers(len(self._values) - length)
        change: Floats = self._values[start : start + length] - self._values[span]
        return change
