"""Twelve members: two residuals, over three spans, against training and against the last day."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rackwatch.core.times import DAY, HOUR
from rackwatch.models.arrays import zero_filled
from rackwatch.models.detectors.ensemble.expectation import Expectation
from rackwatch.models.detectors.ensemble.surprise import fit_knots, surprise
from rackwatch.models.detectors.gaps import mean_known
from rackwatch.models.detectors.interface import Fitted, Indices, Panel, Scorer
from rackwatch.models.detectors.sampling import NodeSlots, by_node, header, learnable, sample_pairs
from rackwatch.models.detectors.scaling import Scaling
from rackwatch.models.minute import Floats

_SPANS = (1, 3, 9)  # samples: a longer mean shows a fainter fault
_LOOKBACKS = 23  # an hour apart; their median is the recent normal
_MAX_STRIDE = 60
_FOLDS = 4
_MAX_SAMPLES = 12_000
_MAX_CELLS = 1 << 21  # samples by signals
_OWN_MODEL_S = 2 * DAY  # a node with less history is better served by the model of all nodes
_MAX_OWN_MODELS = 64
_LIMIT = 1e4


class _Model(NamedTuple):
    centre: Floats
    spread: Floats
    cycle: Floats
    precision: Floats
    knots: Floats


class Ensemble:
    def fit(self, panels: Sequence[Panel], seed: int) -> Fitted:
        panels = learnable(panels)
        random = np.random.default_rng(seed)
        stride = min(_MAX_STRIDE, max(1, HOUR // panels[0].cadence_s))
        nodes = by_node(panels)
        own = {
            node: stretches
            for node, stretches in nodes.items()
            if 1 < len(nodes) <= _MAX_OWN_MODELS and _observed_s(stretches) >= _OWN_MODEL_S
        }
        models = [_fit(stretches, stride, random) for stretches in (panels, *own.values())]
        arrays = header(panels, _LOOKBACKS * stride + 1)
        arrays |= {"stride": np.array(stride), "nodes": np.array(list(own), str)}
        arrays |= {name: np.array([getattr(m, name) for m in models]) for name in _Model._fields}
        return Fitted("ensemble", {}, arrays)

    def load(self, fitted: Fitted) -> Scorer:
        return _EnsembleScorer(fitted)


class _EnsembleScorer(Scorer):
    def __init__(self, fitted: Fitted) -> None:
        super().__init__(fitted)
        arrays = fitted.arrays
        self._stride = int(arrays["stride"])
        self._slots = NodeSlots(arrays["nodes"])
        columns = (arrays[name] for name in _Model._fields)
        self._models = [_Model(*fields) for fields in zip(*columns, strict=True)]
        self.chunk = max(256, (1 << 15) // len(self.signals))

    def score_pairs(self, panel: Panel, steps: Indices, rows: Indices) -> Floats:
        order = np.lexsort((steps, rows))  # one node's steps share most of their residuals
        return super().score_pairs(panel, steps[order], rows[order])[np.argsort(order)]

    def score_at(self, panel: Panel, steps: Indices, rows: Indices) -> Floats:
        slots = self._slots.of(panel, rows)
        scores = np.empty(len(rows), np.float32)
        for slot in np.unique(slots):
            own, model = slots == slot, self._models[slot]
            scaling = Scaling(model.centre, model.spread)
            expectation = Expectation(model.cycle, model.precision)
            members = _members(scaling, expectation, self._stride, panel, steps[own], rows[own])
            # A fault may show in one signal and one residual, so the fourth power lets the worst
            # lead. Spans and baselines are averaged: what lasts and is new ranks highest.
            squares = surprise(members, model.knots) ** 2
            scores[own] = ((squares * squares).mean(axis=(3, 4)) ** 0.25).mean(axis=(1, 2))
        return scores


def _members(
    scaling: Scaling,
    expectation: Expectation,
    stride: int,
    panel: Panel,
    steps: Indices,
    rows: Indices,
) -> Floats:
    """`[pair, baseline, span, residual, signal]`."""
    lags = np.r_[: _SPANS[-1], stride * np.arange(1, _LOOKBACKS + 1)]
    cells, where = np.unique((steps - lags[:, None]) * len(panel.nodes) + rows, return_inverse=True)
    cell_steps, cell_rows = np.divmod(cells, len(panel.nodes))
    values = scaling.apply(panel.windows(cell_steps, cell_rows, 1)[0], _LIMIT)
    residuals = expectation.residuals(values, panel.times[cell_steps.clip(min=0)])

    latest = residuals[where[: _SPANS[-1]]]
    means = np.stack([mean_known(latest[:span], axis=0) for span in _SPANS], axis=1)
    earlier = np.moveaxis(zero_filled(residuals)[where[_SPANS[-1] :]], 0, -1).copy()
    earlier.sort()
    members = np.stack([means, means - earlier[:, None, ..., _LOOKBACKS // 2]], axis=1)
    # Just after a gap a mean has fewer readings, and so is noisier than its span suggests.
    known = ~np.isnan(latest)
    shares = np.stack([known[:span].mean(axis=0, dtype=np.float32) for span in _SPANS], axis=1)
    trust = np.where(known[0, :, None], np.sqrt(shares), np.float32(np.nan))
    weighted: Floats = members * trust[:, None]
    return weighted


def _fit(panels: Sequence[Panel], stride: int, random: np.random.Generator) -> _Model:
    limit = min(_MAX_SAMPLES, _MAX_CELLS // len(panels[0].signals))
    pairs = sample_pairs(panels, 1, limit, random)
    raw = np.concatenate([panel.values[steps, rows] for panel, steps, rows in pairs])
    times = np.concatenate([panel.times[steps] for panel, steps, _ in pairs])
    scaling = Scaling.standard(raw)
    scaled = scaling.apply(raw, _LIMIT)
    resolution = _resolution(scaled)

    # Rarity is measured on time that the expectation was not fitted on, as scoring will be.
    members = []
    for fold in np.array_split(np.unique(times), _FOLDS):
        held_out = np.isin(times, fold)
        rest = ~held_out | held_out.all()
        expectation = Expectation.fit(scaled[rest], times[rest], resolution)
        for panel, steps, rows in pairs:
            if (own := np.isin(panel.times[steps], fold)).any():
                members.append(_members(scaling, expectation, stride, panel, steps[own], rows[own]))
    knots = fit_knots(np.concatenate(members), resolution)
    return _Model(
        scaling.centre, scaling.spread, *Expectation.fit(scaled, times, resolution), knots
    )


def _resolution(rows: Floats) -> Floats:
    """The smallest step between a signal's values, and at most one unit of its scale."""
    gaps = np.diff(np.sort(rows, axis=0), axis=0)
    smallest: Floats = np.where(gaps > 0, gaps, np.float32(1)).min(axis=0, initial=1)
    return smallest


def _observed_s(stretches: Sequence[Panel]) -> int:
    return sum(one.cadence_s * int((~np.isnan(one.values).all(axis=2)).sum()) for one in stretches)
