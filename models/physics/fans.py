"""Fans that run far too slowly for the node's load, or beside its other fans."""

import numpy as np

from rackwatch.core.config.detection import DetectionConfig
from rackwatch.core.signals import part_name
from rackwatch.models import checks
from rackwatch.models.arrays import Array, follow
from rackwatch.models.checks import Finding, Reading
from rackwatch.models.physics.baselines import LIFETIME, Baselines
from rackwatch.models.physics.relations import Model
from rackwatch.models.preprocess.channels import Channels
from rackwatch.models.preprocess.frame import Frame
from rackwatch.models.preprocess.layout import Layout
from rackwatch.models.state import State

_FAN_MEMORY_MIN = 720
_AT_ZERO = 1.55  # a flat 0 may be a restarting BMC or a collector's filler, so it must last longer


class Fans:
    def __init__(self, layout: Layout, state: State, settings: DetectionConfig) -> None:
        self._layout = layout
        self._fan_floor = -float(np.log(1 - settings.fan_floor))
        self._fan_place = state.array("fan_place", "fan", "node")  # log over the node's fastest
        self._fan_min = state.array("fan_learnt_min", "node", fill=0)

    def check(
        self, frame: Frame, channels: Channels, baselines: Baselines, healthy: Array
    ) -> Finding:
        """All fans against the model, and each against the node's others."""
        fans = self._layout.fans
        speeds = np.log(np.maximum(channels.fans, 0.01))
        places = speeds - np.fmax.reduce(speeds, initial=np.nan)
        lags = self._fan_place - places
        # Fans that always raced have not failed by slowing to the speed of their type.
        racing = np.fmax(baselines.fits.biases[Model.FAN] - self._fan_floor / 2, 0)
        all_lag = -baselines.residuals[LIFETIME, Model.FAN] - racing
        edge = np.minimum(baselines.edges[LIFETIME, Model.FAN] / 2, self._fan_floor)
        edge = (self._fan_floor + edge / 2) * np.sqrt(baselines.novelty[Model.FAN])
        together = all_lag / (edge + baselines.doubt[LIFETIME, Model.FAN])
        alone = np.fmax.reduce(lags, initial=np.nan) / (1.3 * self._fan_floor)
        if frame.slow_span_min:
            self._fan_min += frame.slow_span_min * healthy
            rate = frame.slow_span_min / np.minimum(self._fan_min, _FAN_MEMORY_MIN)
            follow(self._fan_place, np.where(healthy & ~(alone > 1), places, np.nan), rate)

        def read(row: int) -> Reading:
            one = not together[row] > alone[row] and alone[row] == alone[row]
            fan = int(np.nanargmax(lags[:, row] if one else speeds[:, row]))
            observed = frame.values[fans][fan, row]
            lag = lags[fan, row] if one else all_lag[row]
            expected = np.exp(speeds[fan, row] + lag) * channels.full_speed[fan, 0]
            signal = self._layout.signals[fans][fan]
            return Reading(signal, observed, expected, part_name(signal) if one else "every fan")

        scores = np.fmax(together, alone)
        np.minimum(scores, _AT_ZERO, out=scores, where=(channels.fans == 0).any(0))
        return Finding(checks.FAN, scores, read, frame.span_min)
