"""Heat on one node: its inlet against its neighbours', and its chips against their power."""

from collections.abc import Iterator

import numpy as np

from rackwatch.core import signals
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.models import checks
from rackwatch.models.arrays import Array, zero_filled
from rackwatch.models.checks import Check, Finding, Reading
from rackwatch.models.physics.baselines import LIFETIME, Baselines
from rackwatch.models.physics.relations import Model
from rackwatch.models.preprocess.allocation import Allocation
from rackwatch.models.preprocess.frame import Frame
from rackwatch.models.workload.segments import Segments

_ONE_PART = 1.3  # one part is noisier than the mean, and needs less of the mean's support
_TAME_C, _TAIL = 2.5, 0.8
_FANS_RESPOND = 0.03  # this share faster than their load explains
_SLOW_SHARE = 0.5  # of the floor, for heat that lasts many hours
_SLOW_PROVEN_MIN = 1440  # how far such averages wander is not known sooner

Views = dict[Model, Array]


def check_heat(
    frame: Frame,
    allocation: Allocation,
    segments: Segments,
    baselines: Baselines,
    settings: DetectionConfig,
) -> Iterator[Finding]:
    yield _inlet(frame, baselines, settings.inlet_floor_c)
    gpus, cpus = frame.layout.gpu_temps, frame.layout.cpu_temps
    if count := gpus.stop - gpus.start:
        views = _gpu_views(baselines, settings.gpu_heat_floor_c, count)
        yield _chips(checks.GPU_HEAT, frame, gpus, views, allocation, baselines, frame.span_min)
    if frame.slow_span_min and (count := cpus.stop - cpus.start):
        views = _cpu_views(baselines, segments, settings.cpu_heat_floor_c, count)
        yield _chips(
            checks.CPU_HEAT, frame, cpus, views, allocation, baselines, frame.slow_span_min
        )


def _inlet(frame: Frame, baselines: Baselines, floor: float) -> Finding:
    def read(row: int) -> Reading:
        inlet = frame.signal(signals.INLET)[row]
        excess = np.fmax(*baselines.residuals[:, Model.INLET, row])
        unmoved = baselines.residuals[LIFETIME, Model.FAN, row] < _FANS_RESPOND
        detail = ", and its fans have not sped up" if unmoved else ""
        return Reading(signals.INLET, inlet, inlet - excess, detail)

    return Finding(
        checks.INLET, np.fmax(*baselines.scores(Model.INLET, floor)), read, frame.span_min
    )


def _hottest(
    baselines: Baselines, mean: Model, top: Model, floor: float, count: int, slack: Array | float
) -> Array:
    """Work gathered on one part makes it hot, but only a fault also lifts the mean of all."""
    lifted = baselines.scores(mean, floor / count, slack) * _ONE_PART
    scores: Array = np.minimum(baselines.scores(top, _ONE_PART * floor, slack), lifted)
    return scores


def _gpu_views(baselines: Baselines, floor: float, count: int) -> Views:
    risen = np.fmax(*baselines.residuals[:, Model.TOP_GPU]) / floor
    return {
        Model.GPU: baselines.scores(Model.GPU, floor / count**0.5),
        Model.TOP_GPU: _hottest(baselines, Model.GPU, Model.TOP_GPU, floor, count, 0),
        # One GPU leaves the other working ones, and it is the one that moved.
        Model.GPU_GAP: np.minimum(baselines.scores(Model.GPU_GAP, floor), risen),
    }


def _cpu_views(baselines: Baselines, segments: Segments, floor: float, count: int) -> Views:
    # Where jobs of equal power differ much in heat, a few differ by far more.
    tail = _TAIL * np.fmax(baselines.edges[LIFETIME, Model.CPU] - _TAME_C, 0)
    slack = np.array([tail, tail * segments.change])
    slow = baselines.scores(Model.SLOW_CPU, _SLOW_SHARE * floor, slack / 2)[:1]
    return {
        Model.CPU: baselines.scores(Model.CPU, floor, slack),
        Model.TOP_CPU: _hottest(baselines, Model.CPU, Model.TOP_CPU, floor, count, slack),
        Model.SLOW_CPU: slow / (1 + (_SLOW_PROVEN_MIN / baselines.fits.learnt_min) ** 2),
    }


def _chips(
    check: Check,
    frame: Frame,
    parts: slice,
    views: Views,
    allocation: Allocation,
    baselines: Baselines,
    span_min: float,
) -> Finding:
    scores = np.concatenate(list(views.values()))

    def read(row: int) -> Reading:
        part = parts.start + int(np.argmax(zero_filled(frame.values[parts, row])))
        which, view = divmod(int(np.nanargmax(scores[:, row])), 2)
        observed = frame.values[part, row]
        excess = baselines.residuals[view, list(views)[which], row]
        return Reading(frame.layout.signals[part], observed, observed - excess)

    return Finding(check, allocation.beyond_peers(np.fmax.reduce(scores)), read, span_min)
