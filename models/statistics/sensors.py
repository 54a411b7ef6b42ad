"""Rules on the sensors themselves: gone silent, or frozen where they should move."""

from collections.abc import Iterator

import numpy as np

from rackwatch.core import signals
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.models import checks
from rackwatch.models.arrays import Array, quantile
from rackwatch.models.checks import CERTAIN, Finding, Reading
from rackwatch.models.preprocess.audit import Audit
from rackwatch.models.preprocess.frame import Frame
from rackwatch.models.preprocess.layout import Layout
from rackwatch.models.state import State

_LONGEST_ORDINARY_GAP_MIN = 60  # a longer one was a dropout, and excuses no other
_FEWEST_GAP_SAMPLES = 3
_SURPRISE = 30.0  # in nats; far beyond chance, because repeats come in runs
_RECORD_MARGIN = 2.0  # times the longest run that is usual on nodes of the type
_FROZEN_MIN = 120
_REFRESH_S = 1800


class SensorRules:
    def __init__(self, layout: Layout, state: State, settings: DetectionConfig) -> None:
        self._layout, self._settings = layout, settings
        self._usual_flat_min = state.array("usual_flat_min", "sensor", "node", fill=np.inf)
        self._usual_gap_min = state.array("usual_gap_min", "sensor", "node", fill=0)
        self._usual_rate = state.array("usual_change_rate", "sensor", "node", fill=0)
        self.suspect = state.array("suspect", "sensor", "node", fill=0, dtype=bool)
        self._lively = np.zeros((layout.sensors.stop, 1), bool)  # these move on any working node
        self._lively[layout.row[signals.POWER]] = self._lively[layout.cpu_temps] = True

    def check(self, frame: Frame, audit: Audit, unwatched: Array) -> Iterator[Finding]:
        yield self._dropout(frame, audit, unwatched)
        if frame.slow_span_min:
            if frame.time % _REFRESH_S < frame.slow_span_min * 60:
                self._learn_what_is_usual(audit)
            yield from self._flatlines(frame, audit)

    def _learn_what_is_usual(self, audit: Audit) -> None:
        """From the nodes of each type, so that a few faults in the past excuse nothing."""
        for code in range(len(self._layout.types)):
            nodes = self._layout.type_of == code
            has, gaps = audit.established[:, nodes], audit.longest_gap_min[:, nodes]
            moves = has & (audit.changes[:, nodes] > 0)
            for usual, values, known, share in (
                (self._usual_flat_min, audit.longest_flat_min[:, nodes], moves, 0.8),
                (self._usual_gap_min, gaps, has & (gaps <= _LONGEST_ORDINARY_GAP_MIN), 0.9),
                (self._usual_rate, audit.change_rate[:, nodes], has, 0.3),
            ):
                usual[:, nodes] = quantile(np.where(known, values, np.nan).T, share)[:, None]

    def _dropout(self, frame: Frame, audit: Audit, unwatched: Array) -> Finding:
        least = max(self._settings.dropout_minutes, _FEWEST_GAP_SAMPLES * frame.span_min)
        missing_min = audit.missing_min * audit.established
        gone = missing_min >= np.fmax(1.5 * self._usual_gap_min, least)
        scores = np.where(unwatched, np.nan, gone.any(0) * CERTAIN)

        def read(row: int) -> Reading:
            lost = [self._layout.signals[sensor] for sensor in np.flatnonzero(gone[:, row])]
            everything = len(lost) == audit.established[:, row].sum() > 1
            since = frame.time - int(missing_min[:, row].max() - frame.span_min) * 60
            detail = "any reading" if everything else ", ".join(lost)
            return Reading(lost[0] if lost else signals.POWER, np.nan, np.nan, detail, since)

        return Finding(checks.DROPOUT, scores, read, frame.span_min)

    def _flatlines(self, frame: Frame, audit: Audit) -> Iterator[Finding]:
        samples = audit.flat_min / frame.span_min
        moved = audit.changes > 1
        surprise = -samples * np.log1p(-0.95 * audit.change_rate) * moved
        # Sensors that stop together share one cause, so their surprises add up.
        long = audit.flat_min >= self._settings.stuck_minutes
        together = (surprise * (long & self._lively)).sum(0)
        surprise = np.where(self._lively, together, surprise) * long
        record = audit.flat_min / (_RECORD_MARGIN * self._usual_flat_min)
        stuck = np.fmin(surprise / _SURPRISE, record) * (audit.last > 0)

        expected_changes = samples * np.nan_to_num(self._usual_rate)
        frozen = np.fmin(expected_changes / _SURPRISE, audit.flat_min / _FROZEN_MIN)
        frozen *= self._lively & ~moved
        self.suspect[:] = (stuck >= 1) | (frozen >= 0.3)
        seen = np.where(frame.awake, 0 * np.fmax.reduce(frame.values[self._layout.sensors]), np.nan)
        for check, ratios in ((checks.STUCK, stuck), (checks.FROZEN, frozen)):
            yield self._finding(check, frame, audit, ratios >= 1, seen)

    def _finding(
        self, check: checks.Check, frame: Frame, audit: Audit, flat: Array, seen: Array
    ) -> Finding:
        def read(row: int) -> Reading:
            sensors = np.flatnonzero(flat[:, row])
            first = sensors[0] if len(sensors) else 0
            names = ", ".join(self._layout.signals[sensor] for sensor in sensors)
            since = frame.time - int(audit.flat_min[first, row] * 60)
            return Reading(
                self._layout.signals[first], audit.last[first, row], np.nan, names, since
            )

        return Finding(check, flat.any(0) * CERTAIN + seen, read, frame.slow_span_min)
