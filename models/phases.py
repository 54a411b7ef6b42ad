"""Preprocessing and phases I to III for one fleet: a minute in, each check's findings out."""

import numpy as np

from rackwatch.core import signals
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.core.jobs import NodeState
from rackwatch.models.arrays import Array
from rackwatch.models.bundle import Bundle
from rackwatch.models.checks import Finding
from rackwatch.models.minute import Minute
from rackwatch.models.physics.baselines import LIFETIME, Baselines
from rackwatch.models.physics.fans import Fans
from rackwatch.models.physics.fleet import check_fleet
from rackwatch.models.physics.heat import check_heat
from rackwatch.models.physics.power import Power
from rackwatch.models.physics.racks import RackAir, RackPower
from rackwatch.models.physics.relations import Model
from rackwatch.models.preprocess.allocation import Allocation
from rackwatch.models.preprocess.audit import Audit, Ranges, Spikes
from rackwatch.models.preprocess.channels import Channels
from rackwatch.models.preprocess.frame import SLOW_S, Frame
from rackwatch.models.preprocess.layout import Layout
from rackwatch.models.preprocess.regimes import Regimes
from rackwatch.models.state import State
from rackwatch.models.statistics.dropouts import check_dropouts
from rackwatch.models.statistics.flatlines import Flatlines
from rackwatch.models.statistics.limits import Limits
from rackwatch.models.statistics.memory import MemoryTrend
from rackwatch.models.statistics.screening import Screening
from rackwatch.models.workload.archetypes import ArchetypeCheck
from rackwatch.models.workload.peers import Peers
from rackwatch.models.workload.segments import Segments

_GLARING = 1.5  # a score that keeps a sample out of the baselines before any episode has formed


class Phases:
    def __init__(
        self, layout: Layout, earlier: State | None, bundle: Bundle, settings: DetectionConfig
    ) -> None:
        self.layout, self._bundle, self._settings = layout, bundle, settings
        state = self.state = State(layout.labels() | {"detector": tuple(bundle.detectors)}, earlier)
        self._time = state.array("time", fill=0, dtype=np.int64)
        self._ranges, self._regimes = Ranges(layout), Regimes(layout, state)
        self.audit, self._spikes = Audit(layout, state), Spikes(layout, state)
        self.allocation, self.channels = Allocation(layout, state), Channels(layout, state)

        self.limits = Limits(layout, state, settings)
        self._flatlines = Flatlines(layout, state, settings)
        self._memory, self.screening = MemoryTrend(state, settings), Screening(state, settings)

        self.segments, self._peers = Segments(state), Peers(state, settings)
        self.archetypes = ArchetypeCheck(state)

        self.baselines = Baselines(layout, state, settings)
        self._fans, self._power = Fans(layout, state, settings), Power(settings)
        self._air = RackAir(layout, state, settings)
        self._pdus = RackPower(layout, state, settings)

    def examine(self, minute: Minute, healthy: Array, healthy_racks: Array) -> list[Finding]:
        """Judge the minute, then learn from its `healthy` nodes and racks."""
        frame = self.frame = self._prepare(minute, healthy)
        self.healthy = healthy
        allocation, segments, baselines = self.allocation, self.segments, self.baselines
        channels, x = self.channels, self.channels.values
        baselines.judge(frame, x, allocation, segments)
        self.screening.observe(frame, x, self.audit.missing_min, allocation, segments, baselines)
        metered = self.audit.last[self.layout.row[signals.POWER]] > 0
        doubtful_w = np.fmax.reduce(abs(baselines.residuals[LIFETIME, : Model.OUTLET]), initial=0)
        findings = [
            *self.limits.check(frame, allocation),
            check_dropouts(frame, self.audit, self._unwatched, self._settings),
            *self._flatlines.check(frame, self.audit, channels, segments, baselines),
            *self._memory.check(
                frame,
                allocation.in_service | allocation.no_scheduler,
                segments.age_min * allocation.in_service,
            ),
            *self.screening.check(frame, self._bundle.screens),
            *self._peers.check(frame, channels, allocation, segments, healthy),
            *self.archetypes.check(frame, self._bundle.archetypes, allocation, segments),
            self._fans.check(frame, channels, baselines, healthy),
            *check_heat(frame, allocation, segments, baselines, self._settings),
            *self._power.check(frame, channels, allocation, segments, baselines),
            *check_fleet(frame, baselines),
            *self._air.check(frame, channels, healthy_racks),
            *self._pdus.check(frame, self._power_w, metered, doubtful_w * ~healthy, healthy_racks),
        ]
        if frame.slow_span_min:
            healthy = healthy & ~self._spikes.find(frame, allocation.busy)
            for finding in findings:
                if finding.check.taints and not finding.check.of_rack:
                    healthy &= ~(finding.scores > _GLARING)
            segments.learn(frame, x, healthy)
            baselines.learn(frame, x, allocation, segments, healthy)
        return findings

    def _prepare(self, minute: Minute, healthy: Array) -> Frame:
        layout = self.layout
        values = layout.arrange(minute.values)
        self._ranges.mask(values)
        off, awake = self._regimes.update(minute, values, healthy)
        slow = minute.time // SLOW_S != self._time // SLOW_S
        self._time[...] = minute.time
        span_min, slow_span_min = minute.span_s / 60, max(minute.span_s, SLOW_S) / 60 * bool(slow)
        frame = Frame(minute, layout, minute.time, span_min, slow_span_min, values, off, awake)

        self._unwatched = ~awake | (minute.states == NodeState.DOWN.value)
        for spot in minute.blind_spots:
            self._unwatched |= layout.mask(spot.nodes)
        self.audit.update(frame, self._unwatched)
        self.allocation.update(frame)
        self.segments.update(frame, self.allocation)

        trusted = values.copy()
        trusted[layout.sensors][self._flatlines.suspect] = np.nan
        self._power_w = trusted[layout.row[signals.POWER]].copy()
        trusted[:, ~awake] = np.nan
        self.channels.update(frame, trusted, self.audit.fitted, self.allocation)
        return frame
