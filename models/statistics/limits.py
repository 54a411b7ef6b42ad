"""Rules that need no history: hard temperature limits, failed parts, power lost under a job."""

from collections.abc import Iterator

import numpy as np

from rackwatch.core import signals
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.core.jobs import NodeState
from rackwatch.models import checks
from rackwatch.models.checks import CERTAIN, HOLDING, Finding, Reading
from rackwatch.models.preprocess.allocation import Allocation
from rackwatch.models.preprocess.frame import Frame
from rackwatch.models.preprocess.layout import Layout
from rackwatch.models.state import State

_NEAR_C = 3  # this close to a limit, a part has not yet recovered
_ORDERED_OFF = np.isin(np.arange(len(NodeState)), (NodeState.BOOTING, NodeState.POWER_SAVING))


class Limits:
    def __init__(self, layout: Layout, state: State, settings: DetectionConfig) -> None:
        self._layout = layout
        rows = range(len(layout.signals))
        limits = [(layout.row[signals.INLET], signals.INLET_LIMIT, settings.inlet_limit_c)]
        limits += [(r, signals.CPU_LIMIT, settings.chip_limit_c) for r in rows[layout.cpu_temps]]
        limits += [(r, signals.GPU_LIMIT, settings.chip_limit_c) for r in rows[layout.gpu_temps]]
        self._temps = np.array([row for row, _, _ in limits])
        self._stated = np.array([layout.row[name] for _, name, _ in limits])
        self._defaults = np.array([[default] for _, _, default in limits], np.float32)
        self._was_working = state.array("was_working", "node", fill=0, dtype=bool)
        self._lost = state.array("lost_power", "node", fill=0, dtype=bool)

    def check(self, frame: Frame, allocation: Allocation) -> Iterator[Finding]:
        yield self._heat(frame)
        yield self._parts(frame)
        yield self._power_loss(frame, allocation)

    def _heat(self, frame: Frame) -> Finding:
        temps, stated = frame.values[self._temps], frame.values[self._stated]
        limits = np.where(stated == stated, stated, self._defaults)
        margins = temps - limits
        self.margin_c = np.fmax.reduce(margins)
        scores = (self.margin_c > -_NEAR_C) * HOLDING + 0 * self.margin_c
        scores[self.margin_c >= 0] = CERTAIN

        def read(row: int) -> Reading:
            part = int(np.nanargmax(margins[:, row]))
            signal = self._layout.signals[self._temps[part]]
            return Reading(signal, temps[part, row], limits[part, row])

        return Finding(checks.HARD_LIMIT, scores, read, frame.span_min)

    def _parts(self, frame: Frame) -> Finding:
        failed = frame.minute.failed_parts
        scores = 0 * np.fmax.reduce(frame.values[self._layout.sensors])
        if failed:
            scores[self._layout.mask(node for node, parts in failed.items() if parts)] = CERTAIN

        def read(row: int) -> Reading:
            parts = failed.get(self._layout.fleet.nodes[row], ())
            return Reading("failed_parts", len(parts), 0, ", ".join(parts))

        return Finding(checks.FAILED_PART, scores, read, frame.span_min)

    def _power_loss(self, frame: Frame, allocation: Allocation) -> Finding:
        has_job = allocation.job_count > 0
        self._lost |= self._was_working & has_job
        self._lost &= frame.off & ~_ORDERED_OFF[frame.minute.states]
        self._was_working[:] = allocation.busy
        return Finding(
            checks.POWER_LOSS,
            self._lost * CERTAIN,
            lambda _: Reading(signals.POWER_ON, 0, 1),
            frame.span_min,
        )
