"""Nodes of one job should move together. Each is judged by its usual place among them."""

from collections.abc import Iterator

import numpy as np

from rackwatch.core import signals
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.models import checks
from rackwatch.models.arrays import Array, follow, group_quantile
from rackwatch.models.checks import Finding, Reading
from rackwatch.models.preprocess.allocation import MAJORITY, Allocation
from rackwatch.models.preprocess.channels import C, Channels
from rackwatch.models.preprocess.frame import Frame
from rackwatch.models.state import State
from rackwatch.models.workload.segments import SETTLE_MIN, Segments

_WARM_UP_MIN = 15
_MEMORY_MIN = 180
_SIGMAS = 3.0
_FROM_START, _SAME_USE = 1.8, 0.1  # with no past to go by, the limit is wider
_RANK_ZERO = 1.3  # it writes the checkpoints, so its limit is wider


class Peers:
    def __init__(self, state: State, settings: DetectionConfig) -> None:
        self._floor = settings.peer_floor
        self._place = state.array("peer_place", "node")  # log of power over the peers' median
        self._variance = state.array("peer_variance", "node")
        self._out_of_place = state.array("peer_out_of_place", "node")
        self._learnt_min = state.array("peer_learnt_min", "node", fill=0)

    def check(
        self,
        frame: Frame,
        channels: Channels,
        allocation: Allocation,
        segments: Segments,
        healthy: Array,
    ) -> Iterator[Finding]:
        self._place[segments.began] = self._variance[segments.began] = np.nan
        self._learnt_min[segments.began], self._out_of_place[segments.began] = 0, np.nan
        x, jobs = channels.values, allocation.main_job
        has_peers = allocation.busy & (allocation.main_width > 1)
        level = np.where(has_peers & (segments.age_min >= SETTLE_MIN), np.log(x[C.POWER]), np.nan)
        # The median is of each node's level less its place, so it survives a missing node.
        place = np.where(self._place == self._place, self._place, 0)
        centre, counts = group_quantile(level - place, jobs, allocation.job_total)
        count = counts[jobs]
        departure = np.where(count > 1, level - place - centre[jobs], np.nan)
        scatter = 1.48 * group_quantile(abs(departure), jobs, allocation.job_total)[0][jobs]

        sigma = np.fmax(np.sqrt(self._variance), scatter * (count > MAJORITY))
        limit = np.fmax(_SIGMAS * sigma, self._floor) * np.where(allocation.leads, _RANK_ZERO, 1)
        # A node has left its peers only as far as it has also left its own past.
        moved = (level - segments.profile[C.LOG_POWER]) * np.sign(departure)
        pair = np.fmin(2 * abs(departure), moved)
        scores = np.where(count >= MAJORITY, abs(departure), pair + 0 * departure) / limit
        scores[self._learnt_min < _WARM_UP_MIN] = np.nan
        if frame.slow_span_min:
            self._out_of_place[:] = self._from_the_start(x, allocation, limit)
            self._out_of_place[~(segments.recent[C.SWING] > 0)] = np.nan  # its sensor may be frozen
        scores = np.fmax(scores, self._out_of_place * (place + departure) / place)
        scores[allocation.in_service & ~has_peers] = 0
        self._learn(frame, place, departure, limit, healthy & ~(scores > 1.5))

        def read(row: int) -> Reading:
            power = x[C.POWER, row]
            apart = departure[row] * (2 if count[row] < MAJORITY else 1)
            if self._out_of_place[row] > 1:
                apart += place[row]
            return Reading(signals.POWER, power, power / np.exp(apart), str(count[row] - 1))

        yield Finding(checks.PEERS, scores, read, frame.span_min)

    def _from_the_start(self, x: Array, allocation: Allocation, limit: Array) -> Array:
        """A node that was slow from the job's first minute: the same work, for far less power."""
        jobs, total = allocation.main_job, allocation.job_total
        alone = (allocation.job_count == 1) & (self._learnt_min >= _WARM_UP_MIN)
        place, use = np.where(alone, self._place, np.nan), x[C.CPU_USE]
        scatter, counts = group_quantile(abs(place), jobs, total)
        usual_use = group_quantile(use + 0 * place, jobs, total)[0][jobs]
        comparable = (
            (counts[jobs] > MAJORITY) & (abs(use - usual_use) < _SAME_USE) & ~allocation.leads
        )
        comparable &= (x[C.GPU_RISE] != x[C.GPU_RISE]) | (x[C.GPU_USE] > _SAME_USE)
        edge = np.fmax(_FROM_START * limit, 2 * _SIGMAS * scatter[jobs])
        return np.where(comparable, -place / edge, np.nan)

    def _learn(
        self, frame: Frame, place: Array, departure: Array, limit: Array, healthy: Array
    ) -> None:
        departure = np.where(healthy, departure, np.nan)
        known = self._learnt_min > 0
        self._learnt_min += (departure == departure) * np.float32(frame.span_min)
        rate = frame.span_min / np.minimum(self._learnt_min, _MEMORY_MIN)
        follow(self._place, place + departure, rate)
        follow(self._variance, np.where(known, departure * departure, np.nan), rate)
