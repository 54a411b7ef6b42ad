"""A segment is a stretch of one node under one workload. Its profile is its running mean."""

import numpy as np

from rackwatch.core import signals
from rackwatch.models.arrays import Array, follow, smoothing
from rackwatch.models.preprocess.allocation import Allocation
from rackwatch.models.preprocess.channels import Channel
from rackwatch.models.preprocess.frame import Frame
from rackwatch.models.state import State

_RESIZED = 0.1  # of the node's CPUs; small jobs come and go without starting a segment
_DAMPING_MIN = 4.0
SETTLE_MIN = 10  # start-up says little about the rest
_FORMING_MIN = 60  # after this the profile hardly moves, so that a slow drift stands out
_MEMORY_MIN = 720
_RECENT_MIN = 10.0
_CORE = np.array([Channel.POWER, Channel.CPU_POWER, Channel.CPU_RISE, Channel.GPU_RISE])
_HABITS = np.array([Channel.MEM_USED, Channel.ROOT_CPU_USE, Channel.GPU_USE])
_NEW_HABIT = np.array([[25], [0.15], [0.3]], np.float32)


class Segments:
    def __init__(self, state: State) -> None:
        self._key = state.array("segment_job", "node", fill=-1, dtype=np.int64)
        self._share = state.array("segment_share", "node")
        self._cap = state.array("segment_cap", "node")
        self.number = state.array("segment", "node", fill=0, dtype=np.int32, of_regime=False)
        self.age_min = state.array("segment_age_min", "node", fill=0)
        self.learnt_min = state.array("segment_learnt_min", "node", fill=0)
        self.profile = state.array("segment_profile", len(Channel), "node")
        self.change = state.array("segment_change", "node", fill=0)  # 1 is another workload
        self.recent = state.array("segment_recent", len(Channel), "node")

    def update(self, frame: Frame, allocation: Allocation) -> None:
        key = np.where(allocation.in_service, allocation.main_key, -1)
        cap = frame.signal(signals.POWER_LIMIT)
        self.began = (key != self._key) | (abs(allocation.share - self._share) > _RESIZED)
        self.began |= (abs(cap - self._cap) > 1) | ~frame.awake
        np.copyto(self._cap, cap, where=cap == cap)
        self.age_min += frame.span_min
        if self.began.any():
            rows = np.flatnonzero(self.began)
            self._key[rows], self._share[rows] = key[rows], allocation.share[rows]
            self.number[rows] += 1
            self.age_min[rows] = self.learnt_min[rows] = 0
            self.profile[:, rows] = self.recent[:, rows] = np.nan
        self.damping = 1 - np.exp(self.age_min / -_DAMPING_MIN)

    def learn(self, frame: Frame, channels: Array, healthy: Array) -> None:
        if not frame.slow_span_min:
            return
        span = frame.slow_span_min
        settled = self.age_min >= SETTLE_MIN
        follow(self.recent, np.where(settled, channels, np.nan), smoothing(span, _RECENT_MIN))
        # A profile's channels must be means of the same minutes, or they do not fit each other.
        given, held = np.isfinite(channels[_CORE]), np.isfinite(self.profile[_CORE])
        returned = (given & ~held).any(0) & (self.learnt_min > 0)
        self.profile[:, returned], self.learnt_min[returned] = np.nan, 0
        learning = settled & healthy & (returned | ~(held & ~given).any(0))
        self.learnt_min += learning * np.float32(span)
        rate = span / np.where(self.learnt_min > _FORMING_MIN, _MEMORY_MIN, self.learnt_min)
        follow(self.profile, np.where(learning, channels, np.nan), rate)
        changes = abs(self.recent[_HABITS] - self.profile[_HABITS]) / _NEW_HABIT
        self.change[:] = np.fmin(np.fmax.reduce(changes, initial=0) ** 2, 1)
