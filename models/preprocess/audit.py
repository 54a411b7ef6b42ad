"""Range, gap and flatline audit of the sensors."""

import numpy as np

from rackwatch.core.signals import unit_of
from rackwatch.models.arrays import Array, follow, quantile, smoothing
from rackwatch.models.preprocess.frame import Frame
from rackwatch.models.preprocess.layout import Layout
from rackwatch.models.state import State

# What a working sensor can say. Collectors write 0, -128 or 255 for "no reading".
_RANGES = {"C": (0.5, 126.0), "W": (0.5, 1e5), "rpm": (0.0, 5e4), "%": (0.0, 100.5), "": (0.0, 1e6)}
_ESTABLISHED_MIN = 30  # a sensor seen for less may be a fluke of discovery
_SPIKE_SIGMAS = 5
_SPIKE_SHARE = 0.2  # a nearly flat signal makes any step many sigmas
_SPIKE_MEMORY_MIN = 120
_RATE_MEMORY_MIN = 180
RECORD_MEMORY_MIN = 7 * 1440
_LONGEST_ORDINARY_GAP_MIN = 60  # a longer one was a dropout, and excuses no other
_REFRESH_S = 1800


class Ranges:
    def __init__(self, layout: Layout) -> None:
        bounds = np.array([_RANGES[unit_of(signal)] for signal in layout.signals], np.float32)
        self._low, self._high = bounds.T[:, :, None]
        self._layout = layout

    def mask(self, values: Array) -> None:
        values[(values < self._low) | (values > self._high)] = np.nan
        sensors = values[self._layout.sensors]
        # Fans at zero beside no other reading are a collector's zeros, not a node's.
        sensors[:, np.fmax.reduce(sensors) == 0] = np.nan


class Audit:
    """Per sensor and node: how long it has been missing, or the same, and how usual that is."""

    def __init__(self, layout: Layout, state: State) -> None:
        def minutes(name: str, of_regime: bool = True) -> Array:
            return state.array(name, "sensor", "node", fill=0, of_regime=of_regime)

        self._layout = layout
        self.seen_min = minutes("seen_min")
        self.missing_min = minutes("missing_min")
        self.longest_gap_min = minutes("longest_gap_min")
        self.flat_min = minutes("flat_min", of_regime=False)
        self.longest_flat_min = minutes("longest_flat_min")
        self.changes = minutes("changes", of_regime=False)
        self.change_rate = minutes("change_rate")  # per sample, as it stood at the last change
        self.last = state.array("last", "sensor", "node", of_regime=False)
        self.usual_flat_min = state.array("usual_flat_min", "sensor", "node")
        self.usual_gap_min = state.array("usual_gap_min", "sensor", "node")
        self.usual_rate = state.array("usual_change_rate", "sensor", "node")

    @property
    def established(self) -> Array:
        return self.seen_min >= _ESTABLISHED_MIN

    @property
    def fitted(self) -> Array:
        """The sensors that a node has. An empty fan bay reads 0 for ever; a dead fan once ran."""
        return (self.seen_min > 0) & ((self.last > 0) | (self.changes > 0))

    def update(self, frame: Frame, unwatched: Array) -> None:
        """`unwatched` nodes have a reason to be silent, so their gaps do not count."""
        values, span = frame.values[self._layout.sensors], frame.span_min
        present = (values == values) & frame.awake
        self.seen_min += present * np.float32(span)
        self._follow_gaps(present, ~present & (self.seen_min > 0) & ~unwatched, span)
        self._follow_flatlines(values, present, span)
        if frame.slow_span_min:
            fading = 1 - frame.slow_span_min / RECORD_MEMORY_MIN
            self.longest_gap_min *= fading
            self.longest_flat_min *= fading
            if frame.time % _REFRESH_S < frame.slow_span_min * 60:
                self._learn_what_is_usual()

    def _learn_what_is_usual(self) -> None:
        """From the nodes of each type, so that a few faults in the past excuse nothing."""
        has, gaps = self.established, self.longest_gap_min
        flat = np.maximum(self.longest_flat_min, self.flat_min)
        for usual, values, known, share in (
            (self.usual_flat_min, flat, has & (self.changes > 1), 0.8),
            (self.usual_gap_min, gaps, has & (gaps <= _LONGEST_ORDINARY_GAP_MIN), 0.9),
            (self.usual_rate, self.change_rate, has, 0.3),
        ):
            by_node = np.where(known, values, np.nan).T
            for code in range(len(self._layout.types)):
                nodes = self._layout.type_of == code
                usual[:, nodes] = quantile(by_node[nodes], share)[:, None]

    def _follow_gaps(self, present: Array, missing: Array, span: float) -> None:
        np.maximum(self.longest_gap_min, self.missing_min * present, out=self.longest_gap_min)
        self.missing_min += missing * np.float32(span)
        self.missing_min *= ~present

    def _follow_flatlines(self, values: Array, present: Array, span: float) -> None:
        same = values == self.last
        changed = present & ~same & (self.last == self.last)
        ended_min = (self.flat_min + span) * changed
        self.changes += changed
        weight = np.maximum(ended_min / _RATE_MEMORY_MIN, changed / (self.changes + 1e-6))
        self.change_rate += (span / (self.flat_min + span) - self.change_rate) * weight.clip(max=1)
        np.maximum(self.longest_flat_min, ended_min, out=self.longest_flat_min)
        self.flat_min += (present & same) * np.float32(span)
        self.flat_min *= ~changed
        np.copyto(self.last, values, where=present)


class Spikes:
    """A spike on an idle node is kept out of baselines. Under a job it may be the job's own."""

    def __init__(self, layout: Layout, state: State) -> None:
        self._sensors = layout.sensors
        self._mean = state.array("spike_mean", "sensor", "node")
        self._variance = state.array("spike_variance", "sensor", "node")

    def find(self, frame: Frame, busy: Array) -> Array:
        values = frame.values[self._sensors]
        squares = (values - self._mean) ** 2
        least = np.maximum(_SPIKE_SIGMAS**2 * self._variance, (_SPIKE_SHARE * self._mean) ** 2)
        rate = smoothing(frame.slow_span_min, _SPIKE_MEMORY_MIN)
        follow(self._mean, values, rate)
        follow(self._variance, squares, rate)
        spiking: Array = (squares > least).any(0) & ~busy
        return spiking
