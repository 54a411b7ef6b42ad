"""Heat and air on one node: fans, inlet, and chips against the power that warms them."""

from collections.abc import Iterator

import numpy as np

from rackwatch.core import signals
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.models import checks
from rackwatch.models.arrays import Array, follow
from rackwatch.models.checks import Check, Finding, Reading
from rackwatch.models.physics.baselines import LIFETIME, Baselines
from rackwatch.models.physics.relations import Model
from rackwatch.models.preprocess.allocation import Allocation
from rackwatch.models.preprocess.channels import C, Channels
from rackwatch.models.preprocess.frame import Frame
from rackwatch.models.preprocess.layout import Layout
from rackwatch.models.state import State

_AIR_EXPONENT = 0.6  # a heat sink's resistance goes as air speed to about minus this power
_CORROBORATION = 1.3
_SLOW_SHARE = 0.5  # of the floor, for heat that lasts many hours
_FAN_MEMORY_MIN = 720


class Heat:
    def __init__(self, layout: Layout, state: State, settings: DetectionConfig) -> None:
        self._layout, self._settings = layout, settings
        self._fan_floor = -float(np.log(1 - settings.fan_floor))
        self._fan_place = state.array("fan_place", "fan", "node")  # log over the node's fastest
        self._fan_min = state.array("fan_learnt_min", "node", fill=0)

    def check(
        self,
        frame: Frame,
        channels: Channels,
        allocation: Allocation,
        baselines: Baselines,
        healthy: Array,
    ) -> Iterator[Finding]:
        settings, layout = self._settings, self._layout
        yield self._fans(frame, channels, baselines, healthy)
        yield self._inlet(frame, channels, baselines)
        # Slower air explains some heat: that is the fans' finding, or a new fan curve.
        slowed = np.fmax(-baselines.residuals[LIFETIME, Model.FAN], 0) * _AIR_EXPONENT
        chips = [(checks.GPU_HEAT, Model.GPU, layout.gpu_temps, settings.gpu_heat_floor_c)]
        if frame.slow_span_min:
            chips += [(checks.CPU_HEAT, Model.CPU, layout.cpu_temps, settings.cpu_heat_floor_c)]
        for check, model, parts, floor in chips:
            if parts.stop > parts.start:
                slack = slowed * abs(baselines.expected[model])
                finding = self._chips(frame, baselines, check, model, parts, floor, slack)
                yield finding._replace(scores=allocation.beyond_peers(finding.scores))

    def _chips(
        self,
        frame: Frame,
        baselines: Baselines,
        check: Check,
        model: Model,
        parts: slice,
        floor: float,
        slack: Array,
    ) -> Finding:
        hottest = Model(model + 1)
        # Work gathered on one part makes it hot, but only a fault also lifts the mean of all.
        count = parts.stop - parts.start
        lifted = baselines.scores(model, floor / count, slack) * _CORROBORATION
        alone = np.minimum(baselines.scores(hottest, 1.3 * floor, slack), lifted)
        views = {
            model: baselines.scores(model, floor / count**0.5 if count > 2 else floor, slack),
            hottest: alone,
        }
        if model is Model.CPU:
            slow = baselines.scores(Model.SLOW_CPU, _SLOW_SHARE * floor, slack / 2)
            views[Model.SLOW_CPU] = slow[:1]
        else:  # one GPU leaves the other working ones, and it is the one that moved
            risen = baselines.residuals[:, hottest] / floor
            views[Model.GPU_GAP] = np.minimum(
                baselines.scores(Model.GPU_GAP, floor), np.fmax(*risen)
            )
        scores = np.concatenate(list(views.values()))

        def read(row: int) -> Reading:
            part = parts.start + int(np.argmax(np.nan_to_num(frame.values[parts, row])))
            which, view = divmod(int(np.nanargmax(scores[:, row])), 2)
            observed = frame.values[part, row]
            excess = baselines.residuals[view, list(views)[which], row]
            return Reading(self._layout.signals[part], observed, observed - excess)

        span = frame.span_min if check is checks.GPU_HEAT else frame.slow_span_min
        return Finding(check, np.fmax.reduce(scores), read, span)

    def _inlet(self, frame: Frame, channels: Channels, baselines: Baselines) -> Finding:
        def read(row: int) -> Reading:
            inlet = channels.values[C.INLET, row]
            excess = np.fmax(*baselines.residuals[:, Model.INLET, row])
            return Reading(signals.INLET, inlet, inlet - excess)

        scores = np.fmax(*baselines.scores(Model.INLET, self._settings.inlet_floor_c))
        return Finding(checks.INLET, scores, read, frame.span_min)

    def _fans(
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
            return Reading(signal, observed, expected, signal if one else "every fan")

        return Finding(checks.FAN, np.fmax(together, alone), read, frame.span_min)
