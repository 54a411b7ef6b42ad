"""Matches each node's running job to a pattern, and scores it with that pattern's model."""

import numpy as np
from numpy.typing import NDArray

from rackwatch.models.arrays import zero_filled
from rackwatch.models.detectors.gaps import interpolated, mean_known
from rackwatch.models.detectors.interface import Fitted, Indices, Panel, Scorer
from rackwatch.models.detectors.nodesentry.features import describe
from rackwatch.models.detectors.nodesentry.reduction import LIMIT, Reduction
from rackwatch.models.detectors.nodesentry.tokens import TOKENS, batch_first, positions
from rackwatch.models.detectors.scaling import Scaling
from rackwatch.models.learning.onnx_runtime import Graph
from rackwatch.models.minute import Floats


class PatternScorer(Scorer):
    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted)
        arrays = fitted.arrays
        self._reduction = Reduction(arrays)
        self._feature_scaling = Scaling.load(arrays, "feature_")
        self._signatures = arrays["signature"]
        self._weights = arrays["weights"] / arrays["usual_errors"]  # one scale for all patterns
        self._models = [Graph(fitted.graphs[f"pattern{n}"]) for n in range(len(self._weights))]

    def score_at(self, panel: Panel, steps: Indices, rows: Indices) -> Floats:
        """The weighted squared error of the last token."""
        windows, ids = self._read(panel, steps, rows)
        filled = zero_filled(interpolated(windows))
        patterns = self._match(filled, ids)
        tokens, places = batch_first(filled[-TOKENS:]), positions(ids[-TOKENS:])
        rebuilt = np.empty_like(windows[-1])
        for pattern in np.unique(patterns):
            own = patterns == pattern
            rebuilt[own] = self._models[pattern].run(tokens[own], places[own])[:, -1]
        return mean_known(self._weights[patterns] * (rebuilt - windows[-1]) ** 2, axis=1)

    def patterns_at(self, panel: Panel, steps: Indices, rows: Indices) -> Indices:
        """The pattern whose model scores each pair of step and row."""
        windows, ids = self._read(panel.with_signals(self.signals), steps, rows)
        return self._match(zero_filled(interpolated(windows)), ids)

    def _read(
        self, panel: Panel, steps: Indices, rows: Indices
    ) -> tuple[Floats, NDArray[np.integer]]:
        windows = self._reduction.apply(panel.windows(steps, rows, self.window), panel, rows)
        times = (steps + np.arange(1 - self.window, 1)[:, None]).clip(min=0)
        return windows, times * 0 if panel.segments is None else panel.segments[times, rows]

    def _match(self, windows: Floats, ids: NDArray[np.integer]) -> Indices:
        """By as much of the current segment as the window holds."""
        patterns = np.zeros(ids.shape[1], np.intp)
        if len(self._models) == 1:
            return patterns
        lengths = np.logical_and.accumulate((ids == ids[-1])[::-1]).sum(axis=0)
        for length in np.unique(lengths):
            own = lengths == length
            features = self._feature_scaling.apply(describe(windows[-length:, own]), LIMIT)
            offsets = features[:, None] - self._signatures
            patterns[own] = np.einsum("wpf,wpf->wp", offsets, offsets).argmin(axis=1)
        return patterns
