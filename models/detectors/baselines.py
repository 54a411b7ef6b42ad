"""Simple detectors that the others must beat: PCA, and RUAD's smoothing and k-means."""

from collections.abc import Sequence

import numpy as np

from rackwatch.models.arrays import zero_filled
from rackwatch.models.detectors.gaps import interpolated, mean_known, since_last_gap
from rackwatch.models.detectors.interface import Fitted, Indices, Panel, Scorer
from rackwatch.models.detectors.sampling import header, learnable, sample_rows
from rackwatch.models.detectors.scaling import Scaling
from rackwatch.models.minute import Floats

_MAX_ROWS = 50_000
_LIMIT = 1e6


def _training_rows(panels: Sequence[Panel], seed: int) -> Floats:
    return sample_rows(panels, _MAX_ROWS, np.random.default_rng(seed))


class _ScaledScorer(Scorer):
    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted)
        self.arrays = fitted.arrays

    def scaled(self, panel: Panel, steps: Indices, rows: Indices) -> Floats:
        return Scaling.load(self.arrays).apply(panel.windows(steps, rows, self.window), _LIMIT)


class Pca:
    """The squared error left by the components that hold 90% of the variance."""

    def fit(self, panels: Sequence[Panel], seed: int) -> Fitted:
        panels = learnable(panels)
        rows = _training_rows(panels, seed)
        centre = mean_known(rows, axis=0)
        deviation: Floats = np.sqrt(mean_known((rows - centre) ** 2, axis=0))
        scaling = Scaling(centre, deviation + np.float32(0.01))
        _, sizes, axes = np.linalg.svd(zero_filled(scaling.apply(rows, _LIMIT)), False)
        variance = np.cumsum(sizes**2)
        kept = axes[: np.searchsorted(variance, 0.9 * variance[-1]) + 1]
        return Fitted("pca", {}, header(panels, 1) | scaling.arrays() | {"axes": kept})

    def load(self, fitted: Fitted) -> Scorer:
        return _PcaScorer(fitted)


class _PcaScorer(_ScaledScorer):
    def score_at(self, panel: Panel, steps: Indices, rows: Indices) -> Floats:
        last, axes = self.scaled(panel, steps, rows)[-1], self.arrays["axes"]
        errors: Floats = zero_filled((last - zero_filled(last) @ axes.T @ axes) ** 2).sum(axis=1)
        return errors


class ExponentialSmoothing:
    """How far each signal lies from its own smoothed past."""

    def fit(self, panels: Sequence[Panel], seed: int) -> Fitted:
        panels = learnable(panels)
        scaling = Scaling.min_max(_training_rows(panels, seed))
        weights = 0.9 ** np.arange(44, dtype=np.float32)[::-1]  # alpha 0.1; 1% is cut off
        arrays = header(panels, len(weights) + 1) | {"weights": weights / weights.sum()}
        return Fitted("smoothing", {}, arrays | scaling.arrays())

    def load(self, fitted: Fitted) -> Scorer:
        return _SmoothingScorer(fitted)


class _SmoothingScorer(_ScaledScorer):
    def score_at(self, panel: Panel, steps: Indices, rows: Indices) -> Floats:
        windows = self.scaled(panel, steps, rows)
        past = interpolated(since_last_gap(windows))[:-1]
        return mean_known(np.abs(windows[-1] - np.tensordot(self.arrays["weights"], past, 1)), 1)


class KMeans:
    """The distance to the nearest centre, with k chosen by silhouette.

    RUAD's version scores a cluster by its share of labelled faults, which needs labels.
    """

    def fit(self, panels: Sequence[Panel], seed: int) -> Fitted:
        from sklearn import cluster, metrics

        panels = learnable(panels)
        raw = sample_rows(panels, 2000, np.random.default_rng(seed))
        scaling = Scaling.min_max(raw)
        rows = zero_filled(scaling.apply(raw, _LIMIT))
        counts = range(2, min(10, len(np.unique(rows, axis=0))))
        fits = [cluster.KMeans(count, random_state=seed).fit(rows) for count in counts]
        best = max(fits, key=lambda fit: metrics.silhouette_score(rows, fit.labels_), default=None)
        centres = best.cluster_centers_ if best else np.unique(rows, axis=0)
        return Fitted("kmeans", {}, header(panels, 1) | scaling.arrays() | {"centres": centres})

    def load(self, fitted: Fitted) -> Scorer:
        return _KMeansScorer(fitted)


class _KMeansScorer(_ScaledScorer):
    def score_at(self, panel: Panel, steps: Indices, rows: Indices) -> Floats:
        offsets = self.scaled(panel, steps, rows) - self.arrays["centres"][:, None]
        distances: Floats = np.sqrt(mean_known(offsets**2, axis=2).min(axis=0))
        return distances
