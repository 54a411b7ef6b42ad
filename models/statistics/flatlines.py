"""A sensor is stuck when it repeats itself beyond chance, or while others say it must move."""

from collections.abc import Iterator

import numpy as np

from rackwatch.core import signals
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.models import checks
from rackwatch.models.arrays import Array, group_quantile, zero_filled
from rackwatch.models.checks import CERTAIN, Check, Finding, Reading
from rackwatch.models.physics.baselines import FAMILIAR, LIFETIME, Baselines
from rackwatch.models.physics.relations import Model
from rackwatch.models.preprocess.audit import RECORD_MEMORY_MIN, Audit
from rackwatch.models.preprocess.channels import C, Channels
from rackwatch.models.preprocess.frame import Frame
from rackwatch.models.preprocess.layout import Layout
from rackwatch.models.state import State
from rackwatch.models.workload.segments import Segments

_SURPRISE = 30.0  # in nats; far beyond chance, because repeats come in runs
_ALONE_MARGIN, _JOINT_MARGIN = 4.0, 2.5  # times the longest run that is usual for the type
_FEWEST_JOINT_SAMPLES = 8
_RESTING = 2.5  # times as long on an idle node, whose readings do rest
_LIVELY_RATE = 0.3  # a sensor that changes in fewer samples is too coarse to judge by chance
_FROZEN_MIN = 120
_WITNESS_MIN = 20
_POWER_SWING = 0.25  # how far the witnesses must move: a share of power, and degrees
_CPU_SWING_C, _INLET_SWING_C = 8, 3.5


class Flatlines:
    def __init__(self, layout: Layout, state: State, settings: DetectionConfig) -> None:
        self._layout, self._least_min = layout, settings.stuck_minutes
        self.suspect = state.array("suspect", "sensor", "node", fill=0, dtype=bool)
        self._witnessed = state.array("witnessed", 2, "sensor", "node")  # lowest and highest
        self._longest_joint_min = state.array("longest_joint_min", "node", fill=0)
        self._core = np.zeros((layout.sensors.stop, 1), bool)  # these move on any working node
        self._core[layout.row[signals.POWER]] = self._core[layout.cpu_temps] = True
        self._alone = np.ones_like(self._core)  # a fan rests at the ends of its range
        self._alone[layout.fans] = False

    def check(
        self,
        frame: Frame,
        audit: Audit,
        channels: Channels,
        segments: Segments,
        baselines: Baselines,
    ) -> Iterator[Finding]:
        if not frame.slow_span_min:
            return
        moved = audit.changes > 1
        samples = audit.flat_min / frame.span_min
        contradicted = self._contradicted(audit, channels, segments, baselines) & (samples >= 3)
        stuck = (
            self._alone_too_long(audit, samples)
            | self._jointly_too_long(frame, audit, baselines.heavy)
            | contradicted
        )
        stuck &= moved & (audit.last > 0)

        expected_changes = samples * zero_filled(audit.usual_rate)
        frozen = np.fmin(expected_changes / _SURPRISE, audit.flat_min / _FROZEN_MIN)
        frozen *= self._core & ~moved
        self.suspect[:] = stuck | (frozen >= 0.3)
        seen = np.where(frame.awake, 0 * np.fmax.reduce(frame.values[self._layout.sensors]), np.nan)
        yield self._finding(checks.STUCK, frame, audit, stuck, seen)
        yield self._finding(checks.FROZEN, frame, audit, frozen >= 1, seen)

    def _alone_too_long(self, audit: Audit, samples: Array) -> Array:
        long = audit.flat_min >= np.maximum(_ALONE_MARGIN * audit.usual_flat_min, self._least_min)
        if long.any():
            long &= self._alone & (np.fmin(audit.usual_rate, audit.change_rate) >= _LIVELY_RATE)
            long &= -samples * np.log1p(-0.95 * audit.change_rate) >= 2 * _SURPRISE
        return long

    def _jointly_too_long(self, frame: Frame, audit: Audit, heavy: Array) -> Array:
        """Each may rest by chance; power and every CPU at once hardly ever do."""
        layout, core = self._layout, self._core & (audit.changes > 1) & (audit.missing_min == 0)
        joint_min = np.where(core, audit.flat_min, np.inf).min(0)
        joint_min[core.sum(0) < 2] = np.nan
        record = self._longest_joint_min
        np.fmax(record * (1 - frame.slow_span_min / RECORD_MEMORY_MIN), joint_min, out=record)
        least_min = max(self._least_min, _FEWEST_JOINT_SAMPLES * frame.span_min)
        long: Array = joint_min >= np.where(heavy, least_min, _RESTING * least_min)
        if long.any():
            others = np.where(joint_min == joint_min, record, np.nan)
            usual, _ = group_quantile(others, layout.type_of, len(layout.types), 0.85)
            long &= joint_min >= _JOINT_MARGIN * usual[layout.type_of]
        stuck: Array = core & long
        return stuck

    def _contradicted(
        self, audit: Audit, channels: Channels, segments: Segments, baselines: Baselines
    ) -> Array:
        layout = self._layout
        power, inlet = layout.row[signals.POWER], layout.row[signals.INLET]
        settled = segments.age_min >= _WITNESS_MIN  # load and heat lag behind a new job
        trusted = np.where(settled & (baselines.novelty < FAMILIAR), baselines.expected, np.nan)
        witness = np.full(audit.last.shape, np.nan, np.float32)
        witness[power] = trusted[Model.POWER] / (_POWER_SWING * audit.last[power])
        witness[layout.cpu_temps] = (trusted[Model.CPU] + channels.inlet) / _CPU_SWING_C
        witness[inlet] = channels.rack_shift[layout.rack_of] / _INLET_SWING_C
        low, high = self._witnessed
        np.fmin(low, witness, out=low)
        np.fmax(high, witness, out=high)
        self._witnessed[:, audit.flat_min < _WITNESS_MIN / 2] = np.nan
        # One socket may idle while the other works, so the CPUs are contradicted only together.
        swung: Array = (high - low >= 1) & (audit.flat_min >= _WITNESS_MIN)
        # Witnesses that lagged, and have now come round to the reading, contradict nothing.
        swung[power] &= (abs(witness[power] - 1 / _POWER_SWING) >= 0.7) | self.suspect[power]
        # Power that stays at a job's level, to the watt, after the job has gone.
        outlived = audit.flat_min[power] >= segments.age_min + _WITNESS_MIN / 2
        swung[power] |= outlived & (
            baselines.residuals[LIFETIME, Model.IDLE] + 0 * channels.values[C.IDLE_POWER]
            > _POWER_SWING * audit.last[power]
        )
        swung[power] |= outlived & self.suspect[power]
        swung[layout.cpu_temps] &= (swung | ~audit.fitted)[layout.cpu_temps].all(0)
        return swung

    def _finding(
        self, check: Check, frame: Frame, audit: Audit, flat: Array, seen: Array
    ) -> Finding:
        def read(row: int) -> Reading:
            sensors = np.flatnonzero(flat[:, row])
            first = sensors[0] if len(sensors) else 0
            names = ", ".join(self._layout.signals[sensor] for sensor in sensors[1:])
            names = names and f", along with {names}"
            since = frame.time - int(audit.flat_min[first, row] * 60)
            return Reading(
                self._layout.signals[first], audit.last[first, row], np.nan, names, since
            )

        return Finding(check, flat.any(0) * CERTAIN + seen, read, frame.slow_span_min)
