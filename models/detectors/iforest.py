"""Isolation Forest over INSIGHT-HPC's short-term features."""

from collections.abc import Sequence

import numpy as np

from rackwatch.core.times import MINUTE
from rackwatch.models.detectors.interface import Fitted, Indices, Panel, Scorer
from rackwatch.models.detectors.sampling import header, learnable, sample_windows
from rackwatch.models.detectors.short_term import short_term_features
from rackwatch.models.learning.onnx_runtime import Graph
from rackwatch.models.minute import Floats

SPANS_S = (5 * MINUTE, 15 * MINUTE, 60 * MINUTE)
_MAX_WINDOWS = 8192  # each tree sees only 256 of them
_TREES = 100  # path lengths have settled by then, and 200 cost a third more to score


def spans_at(cadence_s: int) -> list[int]:
    """The spans in samples. One sample has no spread, and a coarse cadence merges the rest."""
    return sorted({max(2, round(span / cadence_s)) for span in SPANS_S})


class IsolationForest:
    def fit(self, panels: Sequence[Panel], seed: int) -> Fitted:
        from rackwatch.models.learning.forest import fit_forest

        panels = learnable(panels)
        spans = spans_at(panels[0].cadence_s)
        windows = sample_windows(panels, spans[-1], _MAX_WINDOWS, np.random.default_rng(seed))
        forest = fit_forest(short_term_features(windows, spans), seed, _TREES)
        arrays = header(panels, spans[-1]) | {"spans": np.array(spans)}
        return Fitted("iforest", {"forest": forest}, arrays)

    def load(self, fitted: Fitted) -> Scorer:
        return _ForestScorer(fitted)


class _ForestScorer(Scorer):
    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted)
        self._spans = fitted.arrays["spans"].tolist()
        self._forest = Graph(fitted.graphs["forest"])

    def score_at(self, panel: Panel, steps: Indices, rows: Indices) -> Floats:
        windows = panel.windows(steps, rows, self.window)
        return self._forest.run(short_term_features(windows, self._spans))
