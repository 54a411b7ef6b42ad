"""Whole racks: the air that their nodes share, and their PDUs against their BMCs."""

from collections.abc import Iterator

import numpy as np

from rackwatch.core import signals
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.models import checks
from rackwatch.models.arrays import Array, follow, quantile, smoothing
from rackwatch.models.checks import Finding, Reading
from rackwatch.models.preprocess.channels import C, Channels
from rackwatch.models.preprocess.frame import Frame
from rackwatch.models.preprocess.layout import Layout
from rackwatch.models.state import State

_AIR_MEMORIES_MIN = np.array([[120.0], [1440.0]])
_SWING_MEMORY_MIN = 1440
_SWING_SIGMAS = 3.5
_PDU_MEMORY_MIN = 4 * 1440
_PDU_WARM_UP_MIN = 30
_MOST_PDU_W = 2e6
_PDU_SIGMAS = 4.5
_GAIN_DOUBT = 0.15  # of a change in load, until the rack has shown its gain


class RackAir:
    def __init__(self, layout: Layout, state: State, settings: DetectionConfig) -> None:
        self._layout, self._settings = layout, settings
        self._usual = state.array("air_usual", 2, "rack")
        self._variance = state.array("air_variance", 2, "rack", fill=0)
        self._learnt_min = state.array("air_learnt_min", "rack", fill=0)

    def check(self, frame: Frame, channels: Channels, healthy: Array) -> Iterator[Finding]:
        shift, settings = channels.rack_shift, self._settings
        # Above both the last hours and the last day: coming back from a cool spell is no rise.
        rise = shift - self._usual.max(0)
        # A rack that warms alone stands out sooner than the whole room does.
        alone = np.minimum(rise - quantile(rise, 0.3), rise)
        rises = np.array([rise, alone])
        floors = [[settings.room_floor_c], [settings.inlet_floor_c]]
        scores = np.fmax(*(rises / np.maximum(_SWING_SIGMAS * np.sqrt(self._variance), floors)))

        learning = healthy & (shift == shift)
        self._learnt_min += learning * np.float32(frame.span_min)
        start = frame.span_min / self._learnt_min
        rates = np.maximum(smoothing(frame.span_min, _AIR_MEMORIES_MIN), start)
        follow(self._usual, np.where(learning, shift, np.nan), rates)
        swing = np.where(learning, rises.clip(0, 2 * settings.room_floor_c) ** 2, np.nan)
        follow(self._variance, swing, np.maximum(frame.span_min / _SWING_MEMORY_MIN, start / 4))

        def read(rack: int) -> Reading:
            inlet = quantile(channels.values[C.INLET, self._layout.rack_of == rack], 0.5)
            return Reading(signals.INLET, float(inlet), float(inlet - rise[rack]))

        yield Finding(checks.RACK_AIR, scores, read, frame.span_min)


class RackPower:
    """Learns each rack's offset, for switches and storage, and its gain, for supply losses."""

    def __init__(self, layout: Layout, state: State, settings: DetectionConfig) -> None:
        self._layout, self._floor = layout, settings.pdu_floor
        self._moments = state.array("pdu_moments", 4, "rack", dtype=np.float64)
        self._variance = state.array("pdu_variance", "rack", fill=0)
        self._learnt_min = state.array("pdu_learnt_min", "rack", fill=0)
        self._members = state.array("pdu_members", "rack", fill=0)

    def check(
        self, frame: Frame, power: Array, metered: Array, doubtful_w: Array, healthy: Array
    ) -> Iterator[Finding]:
        """`doubtful_w` is node power that other checks already question."""
        if not frame.minute.pdu_power_w:
            return
        rack_of = self._layout.rack_of
        pdu = np.array([frame.minute.pdu_power_w.get(rack, np.nan) for rack in self._layout.racks])
        nodes = np.bincount(rack_of, np.where(metered, power, 0))  # NaN while a member is missing
        members = np.bincount(rack_of, metered)
        changed = members != self._members
        self._members[:], self._learnt_min[changed] = members, 0
        pdu[(pdu <= 0) | (pdu > _MOST_PDU_W) | (members == 0)] = np.nan

        mean_nodes, mean_pdu, mean_square, mean_product = self._moments
        spread = np.maximum(mean_square - mean_nodes**2, 0)
        prior = (0.03 * mean_nodes) ** 2
        gain = (mean_product - mean_nodes * mean_pdu + prior) / (spread + prior)
        expected = mean_pdu + gain * (nodes - mean_nodes)
        error = pdu / expected - 1
        doubt = _GAIN_DOUBT * abs(nodes - mean_nodes) * prior / (spread + prior)
        doubt += np.bincount(rack_of, doubtful_w)
        edge = np.maximum(_PDU_SIGMAS * np.sqrt(self._variance), self._floor) + doubt / expected
        scores = np.where(self._learnt_min >= _PDU_WARM_UP_MIN, abs(error) / edge, np.nan)

        learning = healthy & (pdu + nodes == pdu + nodes) & ~(scores > 1.5)
        self._learnt_min += learning * np.float32(frame.span_min)
        rate = frame.span_min / np.minimum(self._learnt_min, _PDU_MEMORY_MIN)
        moments = np.array([nodes, pdu, nodes * nodes, nodes * pdu])
        follow(self._moments, np.where(learning, moments, np.nan), rate)
        follow(self._variance, np.where(learning, error.clip(-0.2, 0.2) ** 2, np.nan), rate)
        yield Finding(
            checks.RACK_POWER,
            scores,
            lambda rack: Reading("pdu_power_w", pdu[rack], expected[rack]),
            frame.span_min,
        )
