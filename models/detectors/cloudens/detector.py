"""Trains a forecaster for each subset, and lets any one of them raise the alarm."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rackwatch.models.detectors.cloudens import context
from rackwatch.models.detectors.cloudens.subset import (
    LONG_WINDOW,
    PAST,
    Subset,
    fit_mahalanobis,
    likelihood_sigmas,
    mahalanobis,
)
from rackwatch.models.detectors.gaps import mean_known, median_known
from rackwatch.models.detectors.interface import Fitted, Indices, Panel, Scorer
from rackwatch.models.detectors.sampling import header, learnable, sample_pairs, sample_rows
from rackwatch.models.detectors.scaling import Scaling
from rackwatch.models.learning.onnx_runtime import Graph
from rackwatch.models.minute import Floats

_MAX_EXAMPLES = 8192
_VERTICES_AT_ONCE = 1024
_DISTANCE_QUANTILE = 0.998
_LIKELIHOOD = 0.999


class ClouDens(Struct, frozen=True, forbid_unknown_fields=True):
    forecaster: Literal["a3t-gcn", "gru"] = "a3t-gcn"
    scoring: Literal["mahalanobis", "likelihood"] = "mahalanobis"
    fill: Literal["usual", "zero", "mean", "median"] = "usual"  # usual: by each signal's name

    def fit(self, panels: Sequence[Panel], seed: int) -> Fitted:
        from rackwatch.models.detectors.cloudens.forecasters import train_forecaster

        panels = learnable(panels)
        random = np.random.default_rng(seed)
        readings = sample_rows(panels, 4 * _MAX_EXAMPLES, random)
        pairs = sample_pairs(panels, PAST + 1, _MAX_EXAMPLES, random)
        arrays = header(panels, PAST + (1 if self.scoring == "mahalanobis" else LONG_WINDOW))
        graphs = {}
        for number, columns in enumerate(context.subsets(panels[0].signals)):
            name = f"subset{number}"
            subset = self._subset(panels[0].signals, columns, readings[:, columns])
            examples = [subset.examples(*pair) for pair in pairs]
            inputs, targets = (np.concatenate(part) for part in zip(*examples, strict=True))
            fitting = np.arange(len(inputs)) * 10 // len(inputs) % 3 != 2  # 3 tenths are held out
            graphs[name] = train_forecaster(
                inputs[fitting], targets[fitting], graph=self.forecaster == "a3t-gcn", seed=seed
            )
            arrays |= subset.arrays(f"{name}_")
            if self.scoring == "mahalanobis":
                errors = _errors(Graph(graphs[name]), inputs, targets)
                arrays[f"{name}_mean"], arrays[f"{name}_whitener"] = _calibrated(errors, fitting)
        return Fitted("cloudens", graphs, arrays | {"scoring": np.array(self.scoring)})

    def load(self, fitted: Fitted) -> Scorer:
        return _VoteScorer(fitted)

    def _subset(self, signals: Sequence[str], columns: Indices, rows: Floats) -> Subset:
        names = [signals[column] for column in columns]
        fills = np.array(
            [context.usual_fill(name) if self.fill == "usual" else self.fill for name in names]
        )
        median = median_known(rows)
        filler = np.select([fills == "zero", fills == "mean"], [0, mean_known(rows, 0)], median)
        filled = np.where(np.isnan(rows), filler, rows).astype(np.float32)
        scaling = Scaling.min_max(filled)
        scaled_filler = scaling.apply(filler.astype(np.float32), np.inf)
        adjacency = context.normalised(context.signal_edges(names, filled))
        return Subset(
            columns, scaling.centre, scaling.spread, scaled_filler, fills == "zero", adjacency
        )


class _VoteScorer(Scorer):
    """Each subset's score is a share of its threshold, so the highest passes 1 on one vote."""

    threshold = 1.0

    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted)
        self._arrays = fitted.arrays
        self._subsets = {name: Subset.load(fitted.arrays, f"{name}_") for name in fitted.graphs}
        self._forecasters = {name: Graph(graph) for name, graph in fitted.graphs.items()}
        self.chunk = max(64, (1 << 17) // len(self.signals))  # each chunk sums over the fleet

    def score_at(self, panel: Panel, steps: Indices, rows: Indices) -> Floats:
        vote = self._distance if self._arrays["scoring"] == "mahalanobis" else self._likelihood
        scores: Floats = np.max([vote(name, panel, steps, rows) for name in self._subsets], axis=0)
        return scores

    def _distance(self, name: str, panel: Panel, steps: Indices, rows: Indices) -> Floats:
        errors = _errors(self._forecasters[name], *self._subsets[name].examples(panel, steps, rows))
        return mahalanobis(errors, self._arrays[f"{name}_mean"], self._arrays[f"{name}_whitener"])

    def _likelihood(self, name: str, panel: Panel, steps: Indices, rows: Indices) -> Floats:
        times = steps + np.arange(1 - LONG_WINDOW, 1)[:, None]
        pairs, where = np.unique(times * len(panel.nodes) + rows, return_inverse=True)
        examples = self._subsets[name].examples(panel, *np.divmod(pairs, len(panel.nodes)))
        errors = _errors(self._forecasters[name], *examples)
        unknown = np.isnan(errors).all(axis=1) | (pairs < 0)
        means = np.where(unknown, np.float32(np.nan), mean_known(errors, axis=1))
        return likelihood_sigmas(means[where]) / np.float32(NormalDist().inv_cdf(_LIKELIHOOD))


def _calibrated(errors: Floats, fitting: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """Put the threshold at 1. It comes from held-out errors, since fitted ones are too small."""
    mean, whitener = fit_mahalanobis(errors[fitting])
    distances = mahalanobis(errors[~fitting | fitting.all()], mean, whitener)
    return mean, whitener / max(float(np.quantile(distances, _DISTANCE_QUANTILE)), 1)


def _errors(forecaster: Graph, inputs: Floats, targets: Floats) -> Floats:
    size = max(1, _VERTICES_AT_ONCE // inputs.shape[2])
    parts = [forecaster.run(inputs[start : start + size]) for start in range(0, len(inputs), size)]
    errors: Floats = np.abs(np.concatenate(parts) - targets)
    return errors
