"""Power and CPU use on one node, against what its jobs and its parts explain."""

from collections.abc import Iterator

import numpy as np

from rackwatch.core import signals
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.models import checks
from rackwatch.models.arrays import Array
from rackwatch.models.checks import Finding, Reading
from rackwatch.models.physics.baselines import LIFETIME, SEGMENT, Baselines
from rackwatch.models.physics.relations import Model
from rackwatch.models.preprocess.allocation import Allocation
from rackwatch.models.preprocess.channels import C, Channels
from rackwatch.models.preprocess.frame import Frame
from rackwatch.models.workload.segments import Segments

_LEAST_W = 25
_NO_USE = 0.01
_OVERUSE = 3  # times the allocation; jobs that spawn too many threads are ordinary up to this
_HABIT_MIN = 20


class Power:
    def __init__(self, settings: DetectionConfig) -> None:
        self._settings = settings

    def check(
        self,
        frame: Frame,
        channels: Channels,
        allocation: Allocation,
        segments: Segments,
        baselines: Baselines,
    ) -> Iterator[Finding]:
        x = channels.values
        idle_w = baselines.expected[Model.IDLE]
        idle_floor = np.maximum(self._settings.idle_power_floor * idle_w, _LEAST_W)
        types_idle_w = idle_w - np.fmax(baselines.fits.biases[Model.IDLE], 0)
        working = (x[C.POWER] - types_idle_w) / idle_floor
        unallocated = self._unallocated(frame, channels, allocation, segments, working)
        yield unallocated

        scores = baselines.scores(Model.IDLE, idle_floor)[LIFETIME]
        scores[allocation.busy] = 0
        yield _finding(checks.IDLE_POWER, frame, scores, baselines, Model.IDLE)
        yield self._job_power(frame, x, allocation, segments, baselines)
        if frame.slow_span_min:
            yield _unused(frame, x, allocation, working)
        if signals.OUTLET_POWER in frame.layout.given:
            floor = np.maximum(1.5 * self._settings.pdu_floor * x[C.POWER], _LEAST_W)
            scores = abs(baselines.scores(Model.OUTLET, floor)[LIFETIME])
            yield _finding(checks.OUTLET, frame, scores, baselines, Model.OUTLET)

    def _unallocated(
        self,
        frame: Frame,
        channels: Channels,
        allocation: Allocation,
        segments: Segments,
        working: Array,
    ) -> Finding:
        use, allowed = channels.values[C.CPU_USE], allocation.recent_share
        # Under a job, use that stays as it began is the job's habit; use that comes later is not.
        habit = np.where(segments.learnt_min >= _HABIT_MIN, segments.profile[C.CPU_USE], np.nan)
        explained = np.fmin(_OVERUSE * allowed, np.maximum(habit, 1.1 * allowed))
        scores = (use - explained) / self._settings.unallocated_cpu_floor
        # Load also counts tasks that wait for I/O, and those draw no power.
        scores[channels.use_lags & (working < 1)] = 0
        scores[~allocation.in_service] = np.nan

        def read(row: int) -> Reading:
            if channels.use_lags[row]:
                load = frame.signal(signals.CPU_LOAD)[row]
                return Reading(signals.CPU_LOAD, load, allocation.share[row] * allocation.cpus[row])
            return Reading(signals.CPU_UTIL, 100 * use[row], 100 * allocation.share[row])

        return Finding(checks.UNALLOCATED, scores, read, frame.span_min)

    def _job_power(
        self,
        frame: Frame,
        x: Array,
        allocation: Allocation,
        segments: Segments,
        baselines: Baselines,
    ) -> Finding:
        floor = np.maximum(self._settings.job_power_floor * x[C.POWER], _LEAST_W)
        views = baselines.scores(Model.POWER, floor)
        # A segment's power must itself have risen: a falling witness proves nothing.
        risen = (x[C.POWER] - segments.profile[C.POWER]) / floor
        views[SEGMENT] = np.minimum(views[SEGMENT], risen)
        scores = np.where(allocation.busy, np.fmax(*views) * segments.damping, np.nan)
        scores = allocation.beyond_peers(scores)
        scores[allocation.idle] = 0

        def read(row: int) -> Reading:
            excess = baselines.residuals[int(np.nanargmax(views[:, row])), Model.POWER, row]
            return Reading(signals.POWER, x[C.POWER, row], x[C.POWER, row] - excess)

        return Finding(checks.JOB_POWER, scores, read, frame.span_min)


def _unused(frame: Frame, x: Array, allocation: Allocation, working: Array) -> Finding:
    still = (x[C.CPU_USE] * allocation.cpus < 0.5) & ~(x[C.GPU_USE] > _NO_USE) & ~(working > 1)
    scores = 2.0 * (still & (allocation.share >= 0.5)) + 0 * x[C.CPU_USE]
    scores[~allocation.in_service] = np.nan

    def read(row: int) -> Reading:
        return Reading(signals.CPU_UTIL, 100 * x[C.CPU_USE, row], 100 * allocation.share[row])

    return Finding(checks.UNUSED, scores, read, frame.slow_span_min)


def _finding(
    check: checks.Check, frame: Frame, scores: Array, baselines: Baselines, model: Model
) -> Finding:
    signal = signals.OUTLET_POWER if model is Model.OUTLET else signals.POWER

    def read(row: int) -> Reading:
        return Reading(signal, baselines.observed[model, row], baselines.expected[model, row])

    return Finding(check, scores, read, frame.span_min)
