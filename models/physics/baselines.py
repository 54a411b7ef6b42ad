"""What each node should read, and how far off it may be. Learnt from the first minutes on.

Every model is judged in two views: against the node's past days, and against the start of its
current segment, which cancels what is peculiar to the job.
"""

import numpy as np

from rackwatch.core.config.detection import DetectionConfig
from rackwatch.core.times import HOUR
from rackwatch.models.arrays import (
    Array,
    codes,
    follow,
    group_quantile,
    quantile,
    smoothing,
    zero_filled,
)
from rackwatch.models.checks import HOLDING
from rackwatch.models.physics.regression import fit_nodes
from rackwatch.models.physics.relations import RELATIONS, Model, choose_features
from rackwatch.models.physics.samples import RING, Samples
from rackwatch.models.preprocess.allocation import Allocation
from rackwatch.models.preprocess.channels import C
from rackwatch.models.preprocess.frame import Frame
from rackwatch.models.preprocess.layout import Layout
from rackwatch.models.state import State
from rackwatch.models.workload.segments import SETTLE_MIN, Segments

LIFETIME, SEGMENT = 0, 1

_TARGETS = np.array([relation.target for relation in RELATIONS.values()])
_SMOOTHING_MIN = np.array([[relation.smoothing_min] for relation in RELATIONS.values()])
_COMMON_SHIFTS = np.array([[relation.common_shift] for relation in RELATIONS.values()], np.float32)
_SLOW = _SMOOTHING_MIN > 10
_FAN_CREDIT = 0.35
_SHIFTING = np.flatnonzero(_COMMON_SHIFTS)
_TRAITS = [C.POWER, C.CPU_POWER, C.GPU_POWER, C.MEM_POWER, C.OUTLET_POWER, C.GPU_USE, C.CPU_USE]
_TRAITS += [C.CPU_RISE, C.GPU_RISE, C.LOG_FAN]
_REFIT_MIN = (10, 360)  # when new, and when settled
_FEWEST_SAMPLES = 12
_QUORUM = 5
_PROFILE_MIN = 20
_EXTRAPOLATION = 0.3  # of the distance beyond the node's own experience
_MOST_FEATURES = 10
_FEW_JOBS = 8  # with this many seen, the lifetime view allows twice its edge
_BY_JOB = np.array(
    [[bool(relation.helps or relation.smoothing_min > 1)] for relation in RELATIONS.values()]
)
_SHIFT_S = 6 * HOUR  # stands in for a job where jobs are unknown


class Baselines:
    def __init__(self, layout: Layout, state: State, settings: DetectionConfig) -> None:
        models, channels = len(Model), len(C)
        self._layout, self._spread = layout, settings.spread
        self.samples = Samples(state, channels + 2 * models + 1)
        self._slopes = state.array("slopes", models, channels, "node")
        self._uses = state.array("uses", models, channels, "node", fill=0)
        self._state = state
        state.table("whitening", np.zeros((0, models, _MOST_FEATURES, channels), np.float32))
        self._inexperience = state.array("inexperience", "node", fill=1 + _FEW_JOBS)
        self._reach = state.array("reach", 2, models, "node")
        self._edges = state.array("edges", 2, 2, models, "node")  # [ring, view, model]
        self._common = state.array("common", models, "node", fill=0)
        self._heaviness = state.array("heaviness", models, "node", fill=0)
        self._heavy_w = state.array("heavy_w", "node")
        self._young_min = state.array("young_min", "node", fill=0)
        self._refit_at = state.array("refit_at", fill=0, dtype=np.int64)
        self._at_start = state.array("residual_at_start", 2, models, "node")
        self.group = state.array("group", "node", fill=0, dtype=np.intp, of_regime=False)
        self.biases = state.array("biases", models, "node")
        self.bias_sigma = state.array("bias_sigma", models, "node")
        self.residuals = state.array("residuals", 2, models, "node")  # [view, model], smoothed

    def judge(self, frame: Frame, x: Array, allocation: Allocation, segments: Segments) -> None:
        """Set `expected`, `residuals` and `edges`, the residual at the edge of normal."""
        self._heavy = np.where(allocation.in_service, allocation.busy, x[C.POWER] > self._heavy_w)
        self.expected = self._predict(x)
        self.observed = x[_TARGETS]
        raw = self.observed - self.expected
        # Fans that speed up for a hot GPU cool the others, and would hide it in the mean.
        raw[Model.GPU] += (
            _FAN_CREDIT * self.expected[Model.GPU] * np.fmin(np.fmax(raw[Model.FAN], 0), 0.3)
        )
        self.novelty = self._novelty(x)
        if frame.slow_span_min:
            self._note_start(segments)
            self._note_common(raw)
        self._at_start[..., segments.began] = self.residuals[SEGMENT][:, segments.began] = np.nan
        now = np.array([raw - self._common, raw - self._at_start[0] - self._common])
        # A long average starts from zero, and takes in little of what the model cannot judge.
        np.copyto(
            self.residuals, 0, where=_SLOW & (self.residuals != self.residuals) & (now == now)
        )
        rates = smoothing(frame.span_min, _SMOOTHING_MIN) / np.where(_SLOW, self.novelty, 1) ** 2
        follow(self.residuals, now, rates)
        self._present = 0 * now

        beyond = np.fmax(np.fmax(self._reach[0] - self.expected, self.expected - self._reach[1]), 0)
        unproven = np.where(
            self.biases == self.biases, beyond * _EXTRAPOLATION, 4 * self.bias_sigma
        )
        moved = abs(self.expected - self._at_start[1]) * _EXTRAPOLATION
        self.doubt = np.array([unproven, moved])
        self._widening = np.array([self.novelty, self.novelty])
        self._widening[LIFETIME] *= np.where(_BY_JOB & self._heavy, self._inexperience, 1)
        # An average still holds the last job's residuals, so it keeps that job's wider edge too.
        follow(self._heaviness, self._heavy.astype(np.float32), rates)
        light, heavy = self._edges
        self.edges = light + (heavy - light) * self._heaviness
        self.edges = np.fmax(self.edges, np.where(self._heavy, heavy, light)) + self._present
        # A job that has changed its ways is as free as a new one.
        self.edges[SEGMENT] += (
            np.fmax(self.edges[LIFETIME] - self.edges[SEGMENT], 0) * segments.change
        )

    def scores(self, model: Model, floor: Array | float, slack: Array | float = 0) -> Array:
        """`[view, node]` residuals in units of the edge of normal."""
        edge, residuals = np.maximum(self.edges[:, model], floor), self.residuals[:, model]
        scores: Array = residuals / (edge * self._widening[:, model] + self.doubt[:, model] + slack)
        # Where only the model's own doubt excuses a residual, that is no sign of recovery.
        np.maximum(scores, HOLDING, out=scores, where=residuals > edge)
        return scores

    def learn(
        self, frame: Frame, x: Array, allocation: Allocation, segments: Segments, healthy: Array
    ) -> None:
        if not frame.slow_span_min:
            return
        trusted = np.where(self.novelty < 1.5, self.residuals + self._present, np.nan)
        shifts = np.arange(x.shape[1]) // 8 + frame.time // _SHIFT_S * 1009
        jobs = np.where(allocation.busy, allocation.main_key, shifts) % 2**24
        row = np.concatenate([x, trusted.reshape(-1, x.shape[1]), jobs[None]], dtype=np.float32)
        usable = healthy & frame.awake & (segments.age_min >= SETTLE_MIN)
        usable &= np.count_nonzero(x == x, axis=0) > 1
        self.samples.offer(row, self._heavy, usable, frame.slow_span_min)
        self._young_min += frame.slow_span_min * usable
        if frame.time >= self._refit_at:
            self._refit()
            youngest = quantile(np.where(frame.awake, self._young_min, np.nan), 0.1)
            wait_min = np.clip(zero_filled(youngest) / 8, *_REFIT_MIN)
            self._refit_at[...] = frame.time + wait_min * 60
        elif not self._young_min.any():
            self._refit_at[...] = 0

    def _predict(self, x: Array) -> Array:
        missing = x != x
        expected: Array = np.einsum("mcn,cn->mn", self._slopes, np.where(missing, 0, x))
        expected[np.einsum("mcn,cn->mn", self._uses, missing.astype(np.float32)) > 0] = np.nan
        return expected

    def _novelty(self, x: Array) -> Array:
        """Grows from 1 as a model's inputs leave the region that it was fitted on."""
        novelty, known = np.ones(self.expected.shape, np.float32), zero_filled(x)
        for group, whitening in enumerate(self._state.arrays["whitening"]):
            rows = (self.group == group).nonzero()[0]
            offsets = whitening.reshape(-1, len(C)) @ known.take(rows, axis=1)
            offsets = offsets.reshape(len(Model), _MOST_FEATURES, len(rows))
            novelty[:, rows] = np.einsum("mfn,mfn->mn", offsets, offsets)
        return np.maximum(novelty, 1)

    def _note_start(self, segments: Segments) -> None:
        profile = np.where(segments.learnt_min >= _PROFILE_MIN, segments.profile, np.nan)
        self._at_start[1] = self._predict(profile)
        self._at_start[0] = profile[_TARGETS] - self._at_start[1]

    def _note_common(self, raw: Array) -> None:
        size = self.group.max() + 1
        lanes = self.group + size * np.arange(len(_SHIFTING))[:, None]
        shifts, counts = group_quantile(raw[_SHIFTING].ravel(), lanes.ravel(), lanes.max() + 1)
        shifts[counts < _QUORUM] = 0
        caps = _COMMON_SHIFTS[_SHIFTING]
        self._common[_SHIFTING] = shifts[lanes].clip(-caps, caps)

    def _refit(self) -> None:
        x = self.samples.values[: len(C)]
        counts = np.count_nonzero(x == x, axis=1)
        has = counts * 2 > counts[C.ONE]
        has[C.IDLE_POWER], has[C.GPU_GAP] = has[C.POWER], has[C.GPU_RISE]
        traits = (has[_TRAITS] << np.arange(len(_TRAITS))[:, None]).sum(0)
        hardware = codes(self._layout.fleet.cpus)[0] * self._layout.size + self._layout.type_of
        self.group[:], size = codes(hardware << len(_TRAITS) | traits)
        shape = (size, len(Model), _MOST_FEATURES, len(C))
        whitening = self._state.arrays["whitening"] = np.zeros(shape, np.float32)
        for group in range(size):
            rows = np.flatnonzero(self.group == group)
            self._fit_group(
                rows, set(np.flatnonzero(has[:, rows].all(1)).tolist()), whitening[group]
            )
            self._fit_edges(rows)
        self._heavy_w[:] = (np.fmin.reduce(x[C.POWER]) + np.fmax.reduce(x[C.POWER])) / 2

    def _fit_group(self, rows: Array, available: set[int], whitening: Array) -> None:
        x = self.samples.values[: len(C), :, rows]
        self._slopes[..., rows] = self._uses[..., rows] = 0
        for model, relation in RELATIONS.items():
            features = choose_features(relation, available)
            target = x[relation.target] + 0 * x[features or []].sum(0)
            if features is None or np.count_nonzero(target == target) < _FEWEST_SAMPLES:
                self._slopes[model, C.ONE, rows] = self.biases[model, rows] = np.nan
                continue
            fit = fit_nodes(x[features], target)
            cells = np.ix_(np.array(features, np.intp), rows)
            self._slopes[model][cells], self._uses[model][cells] = fit.slopes, 1
            self._slopes[model, C.ONE, rows] = fit.intercepts
            self._reach[:, model, rows] = fit.lowest, fit.highest
            self.biases[model, rows] = fit.biases
            whitening[model][: len(features), [*features, C.ONE]] = fit.whitening
            enough = np.count_nonzero(fit.biases == fit.biases) >= _QUORUM
            sigma = quantile(abs(fit.biases), 0.7) if enough else np.nan
            self.bias_sigma[model, rows] = sigma

    def _fit_edges(self, rows: Array) -> None:
        """From residuals as they were before each sample was learnt, so the fit cannot flatter."""
        jobs = self.samples.values[-1, RING:, rows]
        self._inexperience[rows] = 1 + _FEW_JOBS / max(len(np.unique(jobs[jobs == jobs])), 1)
        sizes = abs(self.samples.values[len(C) : -1, :, rows]).transpose(1, 2, 0)
        rings = sizes.reshape(2, RING, len(rows), -1)
        pooled = rings.reshape(2, -1, rings.shape[-1]).swapaxes(0, 1)
        usual, wide = quantile(pooled, 0.7), quantile(pooled, 0.95)
        counts = np.count_nonzero(pooled == pooled, axis=0)
        # Few samples understate a tail, and a ring with hardly any borrows from the other.
        wide = np.where(counts >= _FEWEST_SAMPLES, wide * (1 + 10 / counts.clip(1)), np.nan)
        wide = np.where(wide == wide, wide, 2 * wide[::-1])
        own = quantile(rings.swapaxes(0, 1), 0.7) / usual[:, None]
        edges = self._spread * wide[:, None] * np.fmin(np.fmax(own / 1.5, 1), 2)
        self._edges[..., rows] = edges.swapaxes(1, 2).reshape(2, 2, len(Model), -1)
