"""Runs the bundle's detectors over the last hour of each node's scaled features."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from rackwatch.core.config.detection import DetectionConfig
from rackwatch.core.times import DAY, MINUTE
from rackwatch.models import checks
from rackwatch.models.arrays import Array, follow, mean, smoothing, zero_filled
from rackwatch.models.checks import Finding, Reading
from rackwatch.models.detectors.interface import Panel, Scorer
from rackwatch.models.physics.baselines import LIFETIME, Baselines
from rackwatch.models.physics.relations import Model
from rackwatch.models.preprocess.allocation import Allocation
from rackwatch.models.preprocess.channels import C
from rackwatch.models.preprocess.frame import Frame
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
_NODES_IN_TURN = 700
_STRANGE, _FRESH_RANK = 1.5, 0.75
_SCALE_MEMORY_MIN = 2880
_RANKED = 96  # scores in a host's trailing rank: a day


class Screen(NamedTuple):
    scorer: Scorer
    usual: float  # its median and 99.5th percentile in training
    rare: float


class Screening:
    def __init__(self, state: State, settings: DetectionConfig) -> None:
        self._every_s = settings.detector_minutes * MINUTE
        self._window = state.array("screen_window", len(FEATURES), _WINDOW, "node")
        self._context = state.array("screen_jobs", 2, _WINDOW, "node", fill=-1, dtype=np.int64)
        self._steps = state.array("screen_steps", fill=0, dtype=np.int64)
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
        slot = self._steps % _WINDOW
        self._steps += 1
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
        """A large fleet takes turns, so that no minute pays for all of it."""
        size, steps = frame.layout.size, max(self._every_s // frame.minute.span_s, 1)
        turns, turn = min(-(-size // _NODES_IN_TURN), steps), self._steps % steps
        if turn >= turns or not screens:
            return
        nodes = slice(size * turn // turns, size * (turn + 1) // turns)
        self._score(frame, screens, nodes)

        def read(row: int) -> Reading:
            strangest = int(np.argmax(zero_filled(abs(self.features[:8, row]))))
            return Reading(
                "strangeness", self.excess[row], 0, FEATURES[strangest].replace("_", " ")
            )

        # Only a fresh departure that several detectors all see counts: one alone pages falsely.
        agreed = np.fmin.reduce(self.by_detector) / _STRANGE * (self.rank > _FRESH_RANK)
        scores = np.full(size, np.nan, np.float32)
        scores[nodes] = agreed[nodes] * (len(screens) > 1)
        yield Finding(checks.STRANGE, scores, read, steps * frame.span_min)

    def _score(self, frame: Frame, screens: Mapping[str, Screen], nodes: slice) -> None:
        length = min(max(screen.scorer.window for screen in screens.values()), _WINDOW)
        slots = (self._steps + np.arange(-length, 0)) % _WINDOW
        values = np.ascontiguousarray(self._window[:, slots, nodes].transpose(1, 2, 0))
        panel = make_panel(frame, values, self._context[:, slots, nodes], nodes)
        rows, by_detector = np.flatnonzero(frame.awake[nodes]), self.by_detector[:, nodes]
        by_detector[:] = np.nan
        for name, (scorer, usual, rare) in screens.items():
            scores = scorer.score_last(panel, rows)
            by_detector[self.names.index(name), rows] = (scores - usual) / (rare - usual)
        excess = self.excess[nodes] = mean(by_detector)
        past = self._past[:, nodes]
        self.rank[nodes] = (past < excess).sum(0) / (past == past).sum(0) + 0 * excess
        past[frame.time // self._every_s % _RANKED] = excess


def make_panel(last: Frame, values: Array, context: Array, nodes: slice = slice(None)) -> Panel:
    fleet = last.layout.fleet
    return Panel(
        values=values,
        cadence_s=last.minute.span_s,
        signals=FEATURES,
        nodes=fleet.nodes[nodes],
        racks=fleet.racks[nodes],
        types=fleet.types[nodes],
        end=last.time,
        segments=context[0],
        jobs=context[1],
    )
