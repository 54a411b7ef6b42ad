"""What each node should read now, and how far off it may be.

Every model is judged in two views: against the node's past days, and against the start of its
current segment, which cancels what is peculiar to the job.
"""

import numpy as np

from rackwatch.core.config.detection import DetectionConfig
from rackwatch.core.times import HOUR
from rackwatch.models.arrays import Array, follow, group_quantile, smoothing, zero_filled
from rackwatch.models.checks import HOLDING
from rackwatch.models.physics.fitting import MOST_FEATURES, QUORUM, Fits
from rackwatch.models.physics.relations import RELATIONS, Model
from rackwatch.models.preprocess.allocation import Allocation
from rackwatch.models.preprocess.channels import C
from rackwatch.models.preprocess.frame import Frame
from rackwatch.models.preprocess.layout import Layout
from rackwatch.models.state import State
from rackwatch.models.workload.segments import SETTLE_MIN, Segments

LIFETIME, SEGMENT = 0, 1
FAMILIAR = 1.5  # novelty below which a model's word can be taken

_TARGETS = np.array([relation.target for relation in RELATIONS.values()])
_SMOOTHING_MIN = np.array([[relation.smoothing_min] for relation in RELATIONS.values()])
_COMMON_SHIFTS = np.array([[relation.common_shift] for relation in RELATIONS.values()], np.float32)
_BY_JOB = np.array([[relation.varies_by_job] for relation in RELATIONS.values()])
_SLOW = _SMOOTHING_MIN > 10
_WILD_C = 8  # one wild reading moves a long average no further than one this far off
_SHIFTING = np.flatnonzero(_COMMON_SHIFTS)
_PROFILE_MIN = 20
_EXTRAPOLATION = 0.3  # of the distance beyond the node's own experience
_UNSEEN_SIGMAS = 4  # of its type's spread, for a node that has no samples of its own
_CONFOUNDED_SIGMAS = 3
_FAN_CREDIT, _MOST_FAN_CREDIT = 0.35, 0.3  # a GPU's rise goes as fan speed to minus this power
_AIR_EXPONENT = 0.6  # the most that a heat sink's resistance grows as air slows
_FAN_NOISE = 0.05
_GONE_C = 1.2
_CHIPS = np.array([Model.CPU, Model.TOP_CPU, Model.SLOW_CPU, Model.GPU, Model.TOP_GPU])
_SHIFT_S = 6 * HOUR  # stands in for a job where jobs are unknown


class Baselines:
    def __init__(self, layout: Layout, state: State, settings: DetectionConfig) -> None:
        models = len(Model)
        self.fits = Fits(layout, state, settings.spread)
        self._common = state.array("common", models, "node", fill=0)
        self._heaviness = state.array("heaviness", models, "node", fill=0)
        self._at_start = state.array("at_start", 2, models, "node")  # residual, and prediction
        self.residuals = state.array("residuals", 2, models, "node")  # [view, model], smoothed

    def judge(self, frame: Frame, x: Array, allocation: Allocation, segments: Segments) -> None:
        """Set `expected`, `residuals` and `edges`, the residual at the edge of normal."""
        fits = self.fits
        self.heavy = np.where(allocation.in_service, allocation.busy, x[C.POWER] > fits.heavy_w)
        known = zero_filled(x)
        self.observed, self.expected = x[_TARGETS], self._predict(x, known)
        self.novelty = self._novelty(known)
        # A long average takes in little of what the model cannot judge.
        rates = smoothing(frame.span_min, _SMOOTHING_MIN) / np.where(_SLOW, self.novelty, 1) ** 2
        self._follow_residuals(frame, segments, rates)
        self._set_edges(segments, rates)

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
        residuals = np.where(self.novelty < FAMILIAR, self.residuals + self._present, np.nan)
        shifts = np.arange(x.shape[1]) // 8 + frame.time // _SHIFT_S * 1009
        jobs = np.where(allocation.busy, allocation.main_key, shifts) % 2**24
        usable = healthy & frame.awake & (segments.age_min >= SETTLE_MIN)
        usable &= np.count_nonzero(x == x, axis=0) > 1
        self.fits.learn(frame, x, residuals, jobs, self.heavy, usable)

    def _predict(self, x: Array, known: Array) -> Array:
        expected: Array = np.einsum("mcn,cn->mn", self.fits.slopes, known)
        expected[np.logical_or.reduce(self.fits.uses & (x != x), axis=1)] = np.nan
        return expected

    def _novelty(self, known: Array) -> Array:
        """Grows from 1 as a model's inputs leave the region that it was fitted on."""
        novelty = np.ones(self.expected.shape, np.float32)
        for group, whitening in enumerate(self.fits.whitening):
            rows = (self.fits.group == group).nonzero()[0]
            offsets = whitening.reshape(-1, len(C)) @ known.take(rows, axis=1)
            offsets = offsets.reshape(len(Model), MOST_FEATURES, len(rows))
            novelty[:, rows] = np.einsum("mfn,mfn->mn", offsets, offsets)
        return np.maximum(novelty, 1)

    def _follow_residuals(self, frame: Frame, segments: Segments, rates: Array) -> None:
        raw = self.observed - self.expected
        # Fans that speed up for a hot GPU cool the others, and would hide it in the mean.
        faster = np.fmin(np.fmax(raw[Model.FAN], 0), _MOST_FAN_CREDIT)
        raw[Model.GPU] += _FAN_CREDIT * self.expected[Model.GPU] * faster
        # Slower air explains some heat: that is the fans' finding, or a new fan curve.
        slower = np.fmax(-raw[Model.FAN] - _FAN_NOISE, 0) * _AIR_EXPONENT
        raw[_CHIPS] -= np.minimum(np.maximum(raw[_CHIPS], 0), slower * abs(self.expected[_CHIPS]))
        if frame.slow_span_min:
            self._note_start(segments)
            self._note_common(raw)
        if segments.began.any():
            self._at_start[..., segments.began] = np.nan
            self.residuals[SEGMENT][:, segments.began] = np.nan
        raw -= self._common
        now = np.array([raw, raw - self._at_start[0]])
        self._present = 0 * now
        starting = _SLOW & (self.residuals != self.residuals)  # a long average starts from zero
        np.copyto(self.residuals, self._present, where=starting)
        np.minimum(
            np.maximum(now, self.residuals - _WILD_C),
            self.residuals + _WILD_C,
            out=now,
            where=_SLOW,
        )
        follow(self.residuals, now, rates)
        if frame.slow_span_min:  # once the heat has plainly gone, its long average goes too
            slow, quick = (
                self.residuals[LIFETIME, Model.SLOW_CPU],
                self.residuals[LIFETIME, Model.CPU],
            )
            np.copyto(slow, np.maximum(quick, 0), where=(slow > _GONE_C) & (quick < slow / 2 - 0.5))

    def _set_edges(self, segments: Segments, rates: Array) -> None:
        fits, expected = self.fits, self.expected
        # An average still holds the last job's residuals, so it keeps that job's wider edge too.
        self._heaviness += (self.heavy - self._heaviness) * rates
        light, heavy = fits.edges
        blended = light + (heavy - light) * self._heaviness
        edges = self.edges = np.fmax(blended, np.where(self.heavy, heavy, light)) + self._present
        # A job that has changed its ways is as free as a new one.
        edges[SEGMENT] += np.fmax(edges[LIFETIME] - edges[SEGMENT], 0) * segments.change

        beyond = np.fmax(np.fmax(fits.reach[0] - expected, expected - fits.reach[1]), 0)
        seen = fits.biases == fits.biases
        unproven = np.where(seen, beyond * _EXTRAPOLATION, _UNSEEN_SIGMAS * fits.bias_sigma)
        # A bias learnt under one job is as much the job's as the node's.
        by_job = _BY_JOB & self.heavy
        confounded = _CONFOUNDED_SIGMAS * fits.bias_sigma / np.maximum(fits.own_jobs, 1) ** 2
        unproven += np.where(by_job & (confounded == confounded), confounded, 0)
        self.doubt = np.array([unproven, abs(expected - self._at_start[1]) * _EXTRAPOLATION])
        inexperience = np.where(by_job, fits.inexperience, 1)
        self._widening = np.array([self.novelty * inexperience, self.novelty])

    def _note_start(self, segments: Segments) -> None:
        profile = np.where(segments.learnt_min >= _PROFILE_MIN, segments.profile, np.nan)
        self._at_start[1] = self._predict(profile, zero_filled(profile))
        self._at_start[0] = profile[_TARGETS] - self._at_start[1]

    def _note_common(self, raw: Array) -> None:
        group = self.fits.group
        lanes = group + (group.max() + 1) * np.arange(len(_SHIFTING))[:, None]
        shifts, counts = group_quantile(raw[_SHIFTING].ravel(), lanes.ravel(), lanes.max() + 1)
        shifts[counts < QUORUM] = 0
        caps = _COMMON_SHIFTS[_SHIFTING]
        self._common[_SHIFTING] = shifts[lanes].clip(-caps, caps)
