"""Fits every node's models, and the edges of normal, from its samples. It starts within minutes."""

import numpy as np

from rackwatch.models.arrays import Array, codes, quantile
from rackwatch.models.physics.regression import Fit, fit_nodes
from rackwatch.models.physics.relations import RELATIONS, Model, choose_features
from rackwatch.models.physics.samples import RING, Samples
from rackwatch.models.preprocess.channels import C, Channel
from rackwatch.models.preprocess.frame import Frame
from rackwatch.models.preprocess.layout import Layout
from rackwatch.models.state import State

QUORUM = 5  # fewer nodes say nothing about their type
MOST_FEATURES = 10

# Nodes are fitted together if they share a type, a CPU count, and which of these they report.
_TRAITS = [C.POWER, C.CPU_POWER, C.GPU_POWER, C.MEM_POWER, C.OUTLET_POWER, C.GPU_USE, C.CPU_USE]
_TRAITS += [C.CPU_RISE, C.GPU_RISE, C.LOG_FAN]
_SOONEST_MIN, _FOR_A_FEW_MIN, _LATEST_MIN = 10, 60, 360  # between fits, as nodes grow older
_FEWEST_SAMPLES = 12
_MOST_POOLED_NODES = 256
_FEW_JOBS = 8  # with this many seen, the lifetime view allows twice its edge


class Fits:
    def __init__(self, layout: Layout, state: State, spread: float) -> None:
        models, channels = len(Model), len(C)
        self._layout, self._state, self._spread = layout, state, spread
        self._samples = Samples(state, channels + 2 * models + 1)
        self.learnt_min = state.array("learnt_min", "node", fill=0)
        self._fitted_at = state.array("fitted_at", fill=0, dtype=np.int64)
        state.table("whitening", np.zeros((0, models, MOST_FEATURES, channels), np.float32))
        self.group = state.array("group", "node", fill=0, dtype=np.intp, of_regime=False)
        self.slopes = state.array("slopes", models, channels, "node")
        self.uses = state.array("uses", models, channels, "node", fill=0, dtype=bool)
        self.reach = state.array("reach", 2, models, "node")  # of the node's own predictions
        self.biases = state.array("biases", models, "node")
        self.bias_sigma = state.array("bias_sigma", models, "node")
        self.edges = state.array("edges", 2, 2, models, "node")  # [ring, view, model]
        self.inexperience = state.array("inexperience", "node", fill=1 + _FEW_JOBS)
        self.own_jobs = state.array("own_jobs", "node", fill=0)  # in its samples of heavy load
        self.support = state.array("support", models, "node", fill=0)  # samples behind its bias
        self.heavy_w = state.array("heavy_w", "node")  # parts light from heavy load without jobs

    @property
    def whitening(self) -> Array:
        """`[group, model, direction, channel]`"""
        return self._state.arrays["whitening"]

    def learn(
        self, frame: Frame, x: Array, residuals: Array, jobs: Array, heavy: Array, usable: Array
    ) -> None:
        row = np.concatenate([x, residuals.reshape(-1, x.shape[1]), jobs[None]], dtype=np.float32)
        self._samples.offer(row, heavy, usable, frame.slow_span_min)
        self.learnt_min += frame.slow_span_min * usable
        ages = self.learnt_min[usable]
        if len(ages):
            most = max(float(quantile(ages, 0.1)) / 8, _SOONEST_MIN)
            wait_min = min(most, max(ages.min() / 2, _FOR_A_FEW_MIN), _LATEST_MIN)
            if frame.time >= self._fitted_at + wait_min * 60:
                self._fitted_at[...] = frame.time
                self._refit(x)

    def _refit(self, now: Array) -> None:
        x = self._samples.values[: len(C)]
        counts = np.add.reduce(x == x, axis=1, dtype=np.int16)
        has = np.where(counts[C.ONE] > 0, counts * 2 > counts[C.ONE], now == now)
        has[C.IDLE_POWER], has[C.GPU_GAP] = has[C.POWER], has[C.GPU_RISE]
        traits = (has[_TRAITS] << np.arange(len(_TRAITS))[:, None]).sum(0)
        hardware = codes(self._layout.fleet.cpus)[0] * self._layout.size + self._layout.type_of
        self.group[:], size = codes(hardware << len(_TRAITS) | traits)
        self._state.arrays["whitening"] = np.zeros((size, *self.whitening.shape[1:]), np.float32)
        self.slopes[:], self.uses[:] = 0, False
        for group in range(size):
            rows = np.flatnonzero(self.group == group)
            available = set(np.flatnonzero(has[:, rows].all(1)).tolist())
            samples = self._samples.values.take(rows, axis=2)
            self._fit_models(samples[: len(C)], rows, group, available)
            self._fit_edges(samples[len(C) : -1], rows)
            jobs = samples[-1, RING:]
            self.own_jobs[rows] = (np.diff(np.sort(jobs, axis=0), axis=0, prepend=-1) > 0).sum(0)
            self.inexperience[rows] = 1 + _FEW_JOBS / max(len(np.unique(jobs[jobs == jobs])), 1)
        self.heavy_w[:] = (np.fmin.reduce(x[C.POWER]) + np.fmax.reduce(x[C.POWER])) / 2

    def _fit_models(self, x: Array, rows: Array, group: int, available: set[int]) -> None:
        fits: dict[tuple[Channel, ...], Fit | None] = {}  # models that differ only in smoothing
        for model, relation in RELATIONS.items():
            features = choose_features(relation, available)
            key = (relation.target, *(features or ()))
            if features is not None and key not in fits:
                target = x[relation.target] + 0 * x[features].sum(0)
                enough = np.count_nonzero(target == target) >= _FEWEST_SAMPLES
                fits[key] = fit_nodes(x[features], target) if enough else None
            if features is not None and (fit := fits[key]):
                self._keep(fit, model, features, rows, group)
            else:
                self.slopes[model, C.ONE, rows] = self.biases[model, rows] = np.nan

    def _keep(
        self, fit: Fit, model: Model, features: list[Channel], rows: Array, group: int
    ) -> None:
        cells = np.ix_(np.array(features, np.intp), rows)
        self.slopes[model][cells], self.uses[model][cells] = fit.slopes, True
        self.slopes[model, C.ONE, rows] = fit.intercepts
        self.reach[:, model, rows] = fit.lowest, fit.highest
        self.whitening[group, model][: len(features), [*features, C.ONE]] = fit.whitening
        self.biases[model, rows], self.support[model, rows] = fit.biases, fit.support
        enough = np.count_nonzero(fit.biases == fit.biases) >= QUORUM
        self.bias_sigma[model, rows] = quantile(abs(fit.biases), 0.7) if enough else np.nan

    def _fit_edges(self, residuals: Array, rows: Array) -> None:
        """From residuals as they were before each sample was learnt, so the fit cannot flatter."""
        sizes = abs(residuals).reshape(-1, 2, RING, len(rows)).transpose(2, 3, 1, 0)
        some = sizes[:, :: -(-len(rows) // _MOST_POOLED_NODES)]
        pooled = some.reshape(-1, *sizes.shape[2:])  # [sample, ring, view and model]
        usual, wide = quantile(pooled, 0.7), quantile(pooled, 0.95)
        counts = np.count_nonzero(pooled == pooled, axis=0)
        # Few samples understate a tail, and a ring with hardly any borrows from the other.
        wide = np.where(counts >= _FEWEST_SAMPLES, wide * (1 + 10 / counts.clip(1)), np.nan)
        wide = np.where(wide == wide, wide, 2 * wide[::-1])
        # A node that is often past its type's usual residual gets up to twice the edge.
        often = np.add.reduce(sizes > 2 * usual, dtype=np.float32) / RING
        edges = self._spread * wide * np.clip(often * 3 + 0.4, 1, 2)
        self.edges[..., rows] = edges.transpose(1, 2, 0).reshape(2, 2, len(Model), -1)
