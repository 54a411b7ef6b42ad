"""What every detector takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rackwatch.core import registry
from rackwatch.core.alerts import Label
from rackwatch.models.minute import Floats

Indices = NDArray[np.intp]

PIN_PREFIX = "pattern:"  # a label of such a kind names a workload pattern, and is no fault


@dataclass(frozen=True, kw_only=True)
class Panel:
    """A stretch of readings at one regular cadence."""

    values: Floats  # [time, node, signal]; NaN where missing
    cadence_s: int
    signals: tuple[str, ...]
    nodes: tuple[str, ...]
    racks: tuple[str, ...] = ()  # by node, like the next two; empty or "" where unknown
    types: tuple[str, ...] = ()
    pdus: tuple[str, ...] = ()
    end: int = 0  # the time of the last step
    segments: NDArray[np.integer] | None = None  # [time, node]; changes when the node's jobs do
    jobs: NDArray[np.integer] | None = None  # [time, node]; equal within a job, negative for none
    exclude: NDArray[np.bool_] | None = None  # [time, node]; known faults, not to be learnt
    pins: Sequence[Label] = ()  # those whose kind starts with PIN_PREFIX say where a segment goes

    @property
    def times(self) -> NDArray[np.int64]:
        return self.end + self.cadence_s * np.arange(1 - len(self.values), 1)

    def with_signals(self, signals: tuple[str, ...]) -> "Panel":
        """These signals in this order, with NaN for those that the panel lacks."""
        if signals == self.signals:
            return replace(self, values=np.ascontiguousarray(self.values, np.float32))
        known = {signal: column for column, signal in enumerate(self.signals)}
        columns = np.array([known.get(signal, -1) for signal in signals])
        values = np.full((*self.values.shape[:2], len(signals)), np.nan, np.float32)
        values[..., columns >= 0] = self.values[..., columns[columns >= 0]]
        return replace(self, values=values, signals=signals)

    def windows(self, steps: Indices, rows: Indices, length: int) -> Floats:
        """`[length, pair, signal]`: what leads up to each step and row; NaN before the start."""
        times = steps + np.arange(1 - length, 1)[:, None]
        _, nodes, width = self.values.shape
        cells = times.clip(min=0) * nodes + rows
        windows: Floats = self.values.reshape(-1, width).take(cells, axis=0)
        windows[times < 0] = np.nan
        return windows


@dataclass(frozen=True)
class Fitted:
    """A trained detector as plain data. Keys are fit to be file names; no array holds objects."""

    name: str
    graphs: Mapping[str, bytes]
    arrays: Mapping[str, NDArray[Any]]


class Scorer(ABC):
    """Higher is stranger. A score depends on no later step, and is NaN if its step has no reading.

    Signals and nodes are matched by name. Unknown signals are ignored; unknown nodes are scored.
    """

    window: int  # the samples that a score depends on; fewer will do
    chunk = 256  # pairs scored at once: few enough to stay in the processor's cache
    threshold: float | None = None  # for a detector that decides by a fixed score

    def __init__(self, fitted: Fitted) -> None:
        self.signals: tuple[str, ...] = tuple(fitted.arrays["signals"].tolist())
        self.window = int(fitted.arrays["window"])

    @abstractmethod
    def score_at(self, panel: Panel, steps: Indices, rows: Indices) -> Floats:
        """Score these pairs of step and row. The panel has just this scorer's signals."""

    def score_last(self, panel: Panel, rows: ArrayLike) -> Floats:
        """Score the last step of the given node rows."""
        chosen = np.asarray(rows, np.intp)
        return self.score_pairs(panel, np.full_like(chosen, len(panel.values) - 1), chosen)

    def score_series(self, panel: Panel) -> Floats:
        """`[time, node]`: what `score_last` would have given at each step."""
        shape = panel.values.shape[:2]
        steps, rows = np.indices(shape).reshape(2, -1)
        return self.score_pairs(panel, steps, rows).reshape(shape)

    def score_pairs(self, panel: Panel, steps: Indices, rows: Indices) -> Floats:
        panel = panel.with_signals(self.signals)
        scores = np.full(len(rows), np.nan, np.float32)
        present = np.flatnonzero(~np.isnan(panel.values[steps, rows]).all(axis=1))
        for start in range(0, len(present), self.chunk):
            part = present[start : start + self.chunk]
            scores[part] = self.score_at(panel, steps[part], rows[part])
        return scores


class Detector(Protocol):
    """Registered under `rackwatch.detectors` as a class that takes no arguments."""

    def fit(self, panels: Sequence[Panel], seed: int) -> Fitted:
        """Learn from stretches of one cadence. Raises `InputError` if they hold no readings."""

    def load(self, fitted: Fitted) -> Scorer: ...


@runtime_checkable
class Incremental(Protocol):
    """A detector that can build on an earlier model of its own."""

    def update(self, fitted: Fitted, panels: Sequence[Panel], seed: int) -> Fitted: ...


def refit(detector: Detector, panels: Sequence[Panel], seed: int, last: Fitted | None) -> Fitted:
    if last is not None and isinstance(detector, Incremental):
        return detector.update(last, panels, seed)
    return detector.fit(panels, seed)


def find_detector(name: str) -> Detector:
    detector: Detector = registry.load("detectors", name)()
    return detector
