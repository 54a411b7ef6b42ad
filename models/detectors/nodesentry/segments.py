"""Cuts the training stretches into job segments."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rackwatch.core.times import DAY
from rackwatch.models.detectors.interface import PIN_PREFIX, Panel
from rackwatch.models.detectors.nodesentry.reduction import Reduction
from rackwatch.models.minute import Floats

_MAX_SEGMENTS = 1000
_MIN_READINGS = 4
_FIXED_SEGMENTS = 24  # without jobs, a stretch is cut into this many, each of a day at most


class Segment(NamedTuple):
    values: Floats  # [time, metric], scaled; NaN where missing
    pinned: str | None


class _Span(NamedTuple):
    panel: Panel
    row: int
    start: int
    stop: int


def cut_segments(
    panels: Sequence[Panel], reduction: Reduction, window: int, random: np.random.Generator
) -> list[Segment]:
    """A bounded sample, in which pinned segments come first."""
    spans = [span for panel in panels for span in _spans(panel, window)]
    readings = [int((~np.isnan(_values(span)).all(axis=2)).sum()) for span in spans]
    least = min(_MIN_READINGS, max(readings))
    order = [index for index in random.permutation(len(spans)) if readings[index] >= least]
    pinned = [(spans[index], _pin(spans[index])) for index in order]
    pinned.sort(key=lambda pair: pair[1] is None)
    return [
        Segment(reduction.apply(_values(span), span.panel, np.array([span.row]))[:, 0], name)
        for span, name in pinned[:_MAX_SEGMENTS]
    ]


def _spans(panel: Panel, window: int) -> Iterator[_Span]:
    steps = len(panel.values)
    length = max(window, min(steps // _FIXED_SEGMENTS, DAY // panel.cadence_s))
    for row in range(len(panel.nodes)):
        ids = np.arange(steps) // length if panel.segments is None else panel.segments[:, row]
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(ids)) + 1), steps]):
            yield _Span(panel, row, start, stop)


def _values(span: _Span) -> Floats:
    return span.panel.values[span.start : span.stop, span.row, None]


def _pin(span: _Span) -> str | None:
    """The name of the latest pin that covers more than half of the span."""
    panel = span.panel
    for label in reversed(panel.pins):
        if label.kind.startswith(PIN_PREFIX) and label.target == panel.nodes[span.row]:
            times = panel.times[span.start : span.stop]
            if ((times >= label.start) & (times <= label.end)).mean() > 0.5:
                return label.kind.removeprefix(PIN_PREFIX)
    return None
