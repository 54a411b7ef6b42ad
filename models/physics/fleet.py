"""Nodes that were bad all along: their own baseline is far from their type's."""

from collections.abc import Iterator

import numpy as np

from rackwatch.core import signals
from rackwatch.models import checks
from rackwatch.models.checks import CERTAIN, Finding, Reading
from rackwatch.models.physics.baselines import LIFETIME, Baselines
from rackwatch.models.physics.relations import Model
from rackwatch.models.preprocess.frame import Frame

_SIGMAS = 5
_FEWEST_SAMPLES = 10
_MODELS = np.array([Model.FAN, Model.FAN, Model.CPU, Model.GPU, Model.IDLE])
_SEEN_IN = np.where(_MODELS == Model.IDLE, Model.POWER, _MODELS)
_DIRECTIONS = np.array([[1], [-1], [1], [1], [1]], np.float32)
# Worth a visit: fans 80% faster or 45% slower, chips this many C hotter, idle this many W more.
_FLOORS = np.array([[0.6], [0.6], [10], [12], [100]], np.float32)


def check_fleet(frame: Frame, baselines: Baselines) -> Iterator[Finding]:
    if not frame.slow_span_min:
        return
    biases = baselines.fits.biases[_MODELS] * (baselines.fits.support[_MODELS] >= _FEWEST_SAMPLES)
    ratios = (
        biases * _DIRECTIONS / np.maximum(_SIGMAS * baselines.fits.bias_sigma[_MODELS], _FLOORS)
    )
    ratios += 0 * baselines.observed[_SEEN_IN]
    # A baseline that the node has since left says nothing about it now.
    ratios[baselines.residuals[LIFETIME, _MODELS] / biases < -0.5] = 0
    worst = np.fmax.reduce(ratios)

    def read(row: int) -> Reading:
        which = int(np.nanargmax(ratios[:, row]))
        model, bias, layout = _MODELS[which], biases[which, row], frame.layout
        if model == Model.IDLE:
            usual = baselines.expected[model, row]
            return Reading(signals.POWER, usual, usual - bias, "idle power")
        parts = {Model.FAN: layout.fans, Model.CPU: layout.cpu_temps, Model.GPU: layout.gpu_temps}
        values = frame.values[parts[model], row]
        part = int(np.argmax(np.nan_to_num(values)))
        signal, value = layout.signals[parts[model]][part], values[part]
        if model == Model.FAN:
            return Reading(signal, value, value / np.exp(bias), "fan speed")
        return Reading(signal, value, value - bias, f"{Model(model).name} temperature")

    yield Finding(checks.OUTLIER, np.where(worst >= 1, CERTAIN, worst), read, frame.slow_span_min)
