"""Runs the bundle's detectors over the last hour of each node's scaled features."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from rackwatch.core.times import DAY
from rackwatch.models import checks
from rackwatch.models.arrays import Array, follow, mean, smoothing
from rackwatch.models.checks import Finding, Reading
from rackwatch.models.detectors.interface import Panel, Scorer
from rackwatch.models.physics.baselines import LIFETIME, Baselines
from rackwatch.models.physics.relations import Model
from rackwatch.models.preprocess.allocation import Allocation
from rackwatch.models.preprocess.channels import C
from rackwatch.models.preprocess.frame import Frame
from rackwatch.models.preprocess.layout import Layout
from rackwatch.models.state import State
from rackwatch.models.workload.segments import Segments

_READINGS = np.array([C.POWER, C.CPU_RISE, C.LOG_FAN, C.CPU_USE])
_LEAST_SPREAD = np.array([[10], [1], [0.05], [0.05]], np.float32)
_MODELS = np.array([Model.POWER, Model.INLET, Model.CPU, Model.GPU])
_LEAST_EDGE = np.array([[20], [1.5], [1.5], [3]], np.float32)
FEATURES = (
    *("power", "cpu_heat", "fan_speed", "cpu_use"),  # scaled for each host
    *("power_residual", "inlet_residual", "cpu_residual", "gpu_residual"),  # these hold the drift
    *("missing_streak", "job_change", "hour_sin", "hour_cos"),
)
_CAP = 8
_WINDOW = 60
_SCALE_MEMORY_MIN = 2880
_RANKED = 144  # scores in a host's trailing rank: twelve hours


class Screen(NamedTuple):
    scorer: Scorer
    usual: float  # its median and 99.5th percentile in training
    rare: float


class Screening:
    def __init__(self, layout: Layout, state: State) -> None:
        self._layout = layout
        self._window = state.array("screen_window", len(FEATURES), _WINDOW, "node")
        self._context = state.array("screen_jobs", 2, _WINDOW, "node", fill=-1, dtype=np.int64)
        self._steps = state.array("screen_steps", 2, fill=0, dtype=np.int64)
        self._moments = state.array("screen_moments", 2, len(_READINGS), "node")
        self._learnt_min = state.array("screen_learnt_min", "node", fill=0)
        self._past = state.array("screen_past", _RANKED, "node")
        self.rank = state.array("screen_rank", "node")
        self.excess = state.array("screen_excess", "node")  # 1 is as rare as 1 in 200
        self.by_detector = state.array("screen_by_detector", "detector", "node")
        self.names = tuple(state.labels["detector"])

    def observe(
        self,
        frame: Frame,
        x: Array,
        missing_min: Array,
        allocation: Allocation,
        segments: Segments,
        baselines: Baselines,
    ) -> None:
        readings = x[_READINGS]
        if frame.slow_span_min:
            self._learnt_min += frame.slow_span_min
            rate = np.maximum(
                frame.slow_span_min / self._learnt_min,
                smoothing(frame.slow_span_min, _SCALE_MEMORY_MIN),
            )
            follow(self._moments[0], readings, rate)
            follow(self._moments[1], abs(readings - self._moments[0]), rate)
        slot = self._steps[0] % _WINDOW
        self._steps[0] += 1
        row = self.features = self._window[:, slot]
        row[:4] = (readings - self._moments[0]) / (self._moments[1] + _LEAST_SPREAD)
        edges = np.maximum(baselines.edges[LIFETIME, _MODELS], _LEAST_EDGE)
        row[4:8] = 4 * baselines.residuals[LIFETIME, _MODELS] / edges
        row[8] = missing_min.max(0) / 10
        row[9] = 1 - segments.damping
        hour = 2 * np.pi * (frame.time % DAY) / DAY
        row[10], row[11] = np.sin(hour), np.cos(hour)
        row.clip(-_CAP, _CAP, out=row)
        self.context = self._context[:, slot]
        self.context[0] = segments.number
        self.context[1] = np.where(allocation.busy, allocation.main_key, -1)

    def check(self, frame: Frame, screens: Mapping[str, Screen]) -> Iterator[Finding]:
        if not (frame.slow_span_min and screens):
            return
        panel, rows = self._panel(frame, screens), np.flatnonzero(frame.awake)
        self.by_detector[:] = np.nan
        for name, (scorer, usual, rare) in screens.items():
            scores = scorer.score_last(panel, rows)
            self.by_detector[self.names.index(name), rows] = (scores - usual) / (rare - usual)
        self.excess[:] = mean(self.by_detector)
        known = np.count_nonzero(self._past == self._past, axis=0)
        self.rank[:] = np.count_nonzero(self._past < self.excess, axis=0) / known + 0 * self.excess
        self._past[self._steps[1] % _RANKED] = self.excess
        self._steps[1] += 1

        def read(row: int) -> Reading:
            strangest = int(np.argmax(np.nan_to_num(abs(self.features[:8, row]))))
            return Reading("strangeness", self.excess[row], 0, FEATURES[strangest])

        # Only a fresh departure that every detector sees counts; plateaus are for the physics.
        agreed = np.fmin.reduce(self.by_detector) / 1.5 * (self.rank > 0.75)
        yield Finding(checks.STRANGE, agreed, read, frame.slow_span_min)

    def _panel(self, frame: Frame, screens: Mapping[str, Screen]) -> Panel:
        length = min(max(screen.scorer.window for screen in screens.values()), _WINDOW)
        slots = (self._steps[0] + np.arange(-length, 0)) % _WINDOW
        values = np.ascontiguousarray(self._window[:, slots].transpose(1, 2, 0))
        return make_panel(frame, values, self._context[:, slots])


def make_panel(last: Frame, values: Array, context: Array) -> Panel:
    fleet = last.layout.fleet
    return Panel(
        values=values,
        cadence_s=last.minute.span_s,
        signals=FEATURES,
        nodes=fleet.nodes,
        racks=fleet.racks,
        types=fleet.types,
        end=last.time,
        segments=context[0],
        jobs=context[1],
    )
