"""INSIGHT-HPC's LSTM autoencoder: how badly the last half hour can be rebuilt from a summary."""

from collections.abc import Sequence

import numpy as np

from rackwatch.core.times import MINUTE
from rackwatch.models.arrays import zero_filled
from rackwatch.models.detectors.gaps import mean_known
from rackwatch.models.detectors.interface import Fitted, Indices, Panel, Scorer
from rackwatch.models.detectors.sampling import header, learnable, sample_windows
from rackwatch.models.detectors.scaling import Scaling
from rackwatch.models.detectors.short_term import short_term_features
from rackwatch.models.learning.onnx_runtime import Graph
from rackwatch.models.minute import Floats

WINDOW_S = 30 * MINUTE
_MIN_STEPS, _MAX_STEPS = 6, 10  # finer samples are averaged into steps: cost grows with steps
_HIDDEN = 16
_LIMIT = 10.0
_MAX_WINDOWS = 8192
_MAX_UPDATES = 600  # in each of two passes
_FOREST_DROPS = 0.005  # the forest's contamination in the paper
_ERROR_DROPS = 0.01


class LstmAutoencoder:
    def fit(self, panels: Sequence[Panel], seed: int) -> Fitted:
        from rackwatch.models.learning.forest import fit_forest
        from rackwatch.models.learning.layers import Dense, LastStep, Lstm, Repeat
        from rackwatch.models.learning.network import Network

        panels = learnable(panels)
        random = np.random.default_rng(seed)
        samples = max(_MIN_STEPS, round(WINDOW_S / panels[0].cadence_s))
        steps = min(samples, _MAX_STEPS)
        window = samples // steps * steps
        raw = _pooled(sample_windows(panels, window, _MAX_WINDOWS, random), steps)
        scaling = Scaling.standard(raw[-1])
        windows = scaling.apply(raw, _LIMIT)

        width = windows.shape[2]
        encoder = Lstm(random, width, _HIDDEN), LastStep()
        decoder = Lstm(random, _HIDDEN, _HIDDEN), Dense(random, _HIDDEN, width)
        network = Network(*encoder, Repeat(steps), *decoder)  # rebuilds the window, latest first
        updates = min(_MAX_UPDATES, 50 + windows.shape[1] // 4)

        # Faults in the history must not be learnt as normal: drop what a forest finds strangest,
        # train, drop what is then rebuilt worst, and train on.
        features = short_term_features(windows, [steps])
        strangeness = Graph(fit_forest(features, seed, trees=50)).run(features)
        windows = _without_top(windows, strangeness, _FOREST_DROPS)
        network.train(zero_filled(windows), windows[::-1], random, updates)
        errors = np.abs(network.forward(zero_filled(windows)) - windows[::-1])
        windows = _without_top(windows, mean_known(errors, (0, 2)), _ERROR_DROPS)
        network.train(zero_filled(windows), windows[::-1], random, updates, rate=0.005)

        # Only the latest step is scored, so the exported decoder stops after it.
        graph = Network(*encoder, *decoder).export(zero_filled(windows[:, :64]))
        arrays = header(panels, window) | scaling.arrays() | {"steps": np.array(steps)}
        return Fitted("lstm-ae", {"autoencoder": graph}, arrays)

    def load(self, fitted: Fitted) -> Scorer:
        return _AutoencoderScorer(fitted)


class _AutoencoderScorer(Scorer):
    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted)
        self._steps = int(fitted.arrays["steps"])
        self._scaling = Scaling.load(fitted.arrays)
        self._autoencoder = Graph(fitted.graphs["autoencoder"])

    def score_at(self, panel: Panel, steps: Indices, rows: Indices) -> Floats:
        raw = _pooled(panel.windows(steps, rows, self.window), self._steps)
        windows = self._scaling.apply(raw, _LIMIT)
        rebuilt = self._autoencoder.run(zero_filled(windows))
        return mean_known(np.abs(rebuilt[0] - windows[-1]), axis=1)


def _pooled(windows: Floats, steps: int) -> Floats:
    if len(windows) == steps:
        return windows
    groups = windows.reshape(steps, -1, *windows.shape[1:])
    count = (~np.isnan(groups)).sum(axis=1, dtype=np.uint16)
    with np.errstate(invalid="ignore"):
        means: Floats = zero_filled(groups).sum(axis=1) / count
    return means


def _without_top(windows: Floats, scores: Floats, share: float) -> Floats:
    return windows[:, scores <= np.quantile(scores, 1 - share)]
