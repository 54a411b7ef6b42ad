"""Time charts, as geometry for the SVG in templates/parts.html.

Positions are percentages of the plot, so a chart fits any screen with no script.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rackwatch.core.times import DAY, HOUR, MINUTE

Array = NDArray[Any]

MAX_POINTS = 800
_MAX_TIME_TICKS = 7
_TIME_STEPS = (
    *(count * MINUTE for count in (1, 2, 5, 10, 15, 30)),
    *(count * HOUR for count in (1, 2, 3, 4, 6, 12)),
    *(count * DAY for count in (1, 2, 7, 14, 30, 365)),
)
# An axis spans at least this much, so that one step of a sensor does not look like an event.
_LEAST_RANGE = {"W": 40.0, "C": 6.0, "rpm": 800.0, "%": 10.0}


@dataclass(frozen=True)
class Window:
    start: int
    end: int

    @property
    def length(self) -> int:
        return max(self.end - self.start, 1)

    def x(self, time: float) -> float:
        return round(min(max(100 * (time - self.start) / self.length, 0), 100), 2)

    def from_first(self, times: Array) -> "Window":
        """Without the empty beginning that a young site has, down to an hour."""
        first = int(times[0]) if len(times) else self.start
        return Window(max(self.start, min(first, self.end - HOUR)), self.end)

    def overlaps(self, start: int, end: int | None) -> bool:
        return start <= self.end and (end is None or end >= self.start)

    def ticks(self) -> list[tuple[float, str]]:
        fitting = (step for step in _TIME_STEPS if self.length / step <= _MAX_TIME_TICKS)
        step = next(fitting, self.length)
        times = range(math.ceil(self.start / step) * step, self.end + 1, step)
        return [(self.x(time), _time_label(time)) for time in times]


@dataclass(frozen=True)
class Line:
    label: str  # lines that share a label share one entry of the legend
    times: Array
    values: Array
    style: str  # a class of static/page.css


@dataclass(frozen=True)
class Span:
    """A stretch of time behind the lines, or in a lane beneath them."""

    start: int
    end: int | None
    label: str
    style: str
    page: tuple[str, str] | None = None  # what it links to, such as ("job", "4711")


@dataclass(frozen=True)
class Chart:
    title: str
    unit: str
    window: Window
    lines: Sequence[Line]
    low: float
    high: float
    step: float
    spans: Sequence[Span] = ()

    def ticks(self) -> list[tuple[float, str]]:
        values = np.arange(self.low, self.high + self.step / 2, self.step)
        return [(round(float(self._y(value)), 2), _tick_label(value)) for value in values]

    def legend(self) -> dict[str, str]:
        return {line.label: line.style for line in reversed(self.lines)}

    def path(self, line: Line) -> str:
        """The line in a box of 1000 by 1000, broken wherever readings are missing."""
        times, values = _thinned(line.times, line.values)
        present = np.isfinite(values)
        if not present.any():
            return ""
        usual_gap = np.median(np.diff(times)) if len(times) > 1 else 0
        joined = np.r_[False, present[:-1] & (np.diff(times) <= 2.5 * usual_gap)][present]
        xs = 1000 * (times[present] - self.window.start) / self.window.length
        ys = 10 * self._y(values[present])
        points = zip(
            np.rint(xs).astype(int).tolist(), np.rint(ys).astype(int).tolist(), strict=True
        )
        return "".join(
            f" {x} {y}" if join else f"M{x} {y}l0 0L{x} {y}"
            for (x, y), join in zip(points, joined.tolist(), strict=True)
        )

    def _y(self, values: Any) -> Any:
        return 100 * (self.high - values) / (self.high - self.low)


def chart(
    title: str,
    unit: str,
    window: Window,
    lines: Sequence[Line],
    spans: Sequence[Span] = (),
    include: Sequence[float] = (),
) -> Chart | None:
    """Later lines lie on top. The axis reaches `include`. None if there is nothing to draw."""
    drawn = [line for line in lines if np.isfinite(line.values).any()]
    if not drawn:
        return None
    values = np.concatenate([*(line.values for line in drawn), include])
    values = values[np.isfinite(values)]
    axis = _axis(float(values.min()), float(values.max()), unit)
    return Chart(title, unit, window, drawn, *axis, spans=spans)


def lanes(spans: Sequence[Span], window: Window, most: int = 4) -> list[list[Span]]:
    """Pack the spans into rows in which none overlap; the last row takes what is left."""
    rows: list[list[Span]] = []
    for span in sorted(spans, key=lambda span: span.start):
        free = next((row for row in rows if (row[-1].end or window.end) <= span.start), None)
        if free is None and len(rows) < most:
            rows.append([])
        (rows[-1] if free is None else free).append(span)
    return rows


def _axis(low: float, high: float, unit: str) -> tuple[float, float, float]:
    least_range = max(_LEAST_RANGE.get(unit, abs(high) / 4), abs(high) / 100, 0.001)
    missing = max(least_range - (high - low), 0)
    wider_low = low - missing / 2 if low < 0 else max(low - missing / 2, 0)
    low, high = wider_low, high + missing - (low - wider_low)
    power = 10.0 ** math.floor(math.log10((high - low) / 4))
    step = next(size * power for size in (1, 2, 5, 10) if size * power * 4.5 >= high - low)
    return math.floor(low / step) * step, math.ceil(high / step) * step, step


def _thinned(times: Array, values: Array) -> tuple[Array, Array]:
    """Keep each stretch's lowest and highest reading, so that a spike survives at any zoom."""
    if len(times) <= MAX_POINTS:
        return times, values
    starts = np.linspace(0, len(times), MAX_POINTS // 2, endpoint=False).astype(int)
    middles = (starts + np.r_[starts[1:], len(times)]) // 2
    extremes = np.c_[np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)]
    return np.c_[times[starts], times[middles]].ravel(), extremes.ravel()


def _time_label(time: int) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%H:%M" if time % DAY else "%d %b")


def _tick_label(value: float) -> str:
    return f"{value:.4g}" if abs(value) >= 1e6 else f"{round(value, 9) + 0.0:,g}"
