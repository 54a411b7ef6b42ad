"""Joins jobs to nodes: who runs where, with how many CPUs, and since when."""

import zlib
from typing import NamedTuple

import numpy as np

from rackwatch.core.jobs import Job, NodeState
from rackwatch.core.signals import CPU_LOAD, CPU_UTIL
from rackwatch.models.arrays import Array, group_quantile
from rackwatch.models.preprocess.frame import Frame
from rackwatch.models.preprocess.layout import Layout
from rackwatch.models.state import State

MAJORITY = 3  # of fewer nodes, a median cannot tell which one left
_LOAD_LAG_MIN = 8  # a load average remembers a job for about this long
_AT_WORK, _OFTEN = 0.03, 0.25  # a share of its CPUs, and of its time
_WIND_DOWN_S = 300  # epilogs and cooling down


class _Placement(NamedTuple):
    """A job's nodes, as the columns of one array."""

    rows: Array
    cpus: Array  # its CPUs there, split evenly where the split is unknown
    most_cpus: Array  # the most that it can have there
    key: Array
    width: Array
    leads: Array  # 1 on its first node, which runs rank 0


class Allocation:
    def __init__(self, layout: Layout, state: State) -> None:
        self._layout = layout
        self._stated_cpus = np.array(layout.fleet.cpus, np.float32)
        self._largest = state.array("largest_job", "node", fill=0, of_regime=False)
        self._busy_at = state.array("busy_at", "node", fill=0, dtype=np.int64, of_regime=False)
        self.recent_share = state.array("recent_share", "node", fill=1, of_regime=False)
        self._scheduled = state.array("scheduled", fill=0, dtype=bool)
        self._jobless_min = state.array("jobless_min", 2, "node", fill=0, of_regime=False)
        self._placements: dict[Job, Array] = {}
        self._jobs: tuple[Job, ...] | None = None

    def update(self, frame: Frame) -> None:
        minute = frame.minute
        if minute.jobs is not self._jobs:
            self._index(minute.jobs)
        self.in_service = (minute.states == NodeState.IN_SERVICE.value) & frame.awake
        self._scheduled |= self.in_service.any()
        self.no_scheduler = ~self._scheduled & frame.awake
        self.in_service &= ~self._serves(frame)
        self._busy_at[self._touched | ~self.in_service] = frame.time
        self.busy = self.in_service & (self.job_count > 0)
        self.idle = self._busy_at <= frame.time - _WIND_DOWN_S
        self.recent_share *= np.float32(np.exp(-frame.span_min / _LOAD_LAG_MIN))
        np.maximum(self.recent_share, self._most_share, out=self.recent_share)
        self.recent_share[~self.in_service] = 1

    def jobs_on(self, rows: list[int]) -> list[Job]:
        """Those that ran on any of these nodes in this minute."""
        return [self._ran[index] for index in np.unique(self._job_of[np.isin(self._rows, rows)])]

    def beyond_peers(self, scores: Array) -> Array:
        """Less what a job's nodes have in common, which is the job's own doing."""
        if not (scores > 1).any():
            return scores
        in_job = np.where(self.main_width >= MAJORITY, scores, np.nan)
        shared, counts = group_quantile(in_job, self.main_job, self.job_total)
        shared = np.where(counts >= MAJORITY, shared.clip(0), 0)[self.main_job]
        beyond: Array = scores - shared * (self.main_width >= MAJORITY)
        return beyond

    def _serves(self, frame: Frame) -> Array:
        """Login and storage nodes that nothing marks: never a job, yet often at work."""
        seen, working = self._jobless_min
        if frame.slow_span_min:
            use = np.fmax(frame.signal(CPU_UTIL) / 100, frame.signal(CPU_LOAD) / self.cpus)
            seen += frame.slow_span_min * (use == use)
            working += frame.slow_span_min * (use > _AT_WORK)
        working[self._touched] = -np.inf
        serves: Array = working > _OFTEN * seen
        return serves

    def _index(self, jobs: tuple[Job, ...]) -> None:
        size = self._layout.size
        known = self._placements
        self._placements = {job: known[job] if job in known else self._place(job) for job in jobs}
        self._jobs, self._ran = jobs, list(self._placements)
        parts = list(self._placements.values())
        table = _Placement(*np.concatenate([np.empty((6, 0)), *parts], axis=1))
        rows = self._rows = table.rows.astype(np.intp)
        self._job_of = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
        active = np.array([job.end is None and not job.suspended for job in self._ran], bool)
        running = active[self._job_of]

        np.maximum.at(self._largest, rows, table.cpus)
        self.cpus = np.where(self._stated_cpus > 0, self._stated_cpus, self._largest)
        self.cpus[self.cpus == 0] = np.nan
        self._touched = np.bincount(rows, minlength=size) > 0
        self.job_count = np.bincount(rows, running, size)
        self.share = self._share(table.cpus * running, self.job_count > 0)
        self._most_share = self._share(table.most_cpus, self._touched)

        # A node's main job has most of its CPUs; between equals, the most nodes.
        order = np.lexsort((table.key, table.width, table.cpus))
        order = order[running[order]]
        self.main_key, self.main_width = np.zeros((2, size), np.int64)
        self.main_job, self.leads = np.zeros(size, np.intp), np.zeros(size, bool)
        self.main_key[rows[order]] = table.key[order]
        self.main_width[rows[order]] = table.width[order]
        self.main_job[rows[order]] = self._job_of[order]
        self.leads[rows[order]] = table.leads[order]
        self.job_total = max(len(parts), 1)

    def _share(self, cpus: Array, used: Array) -> Array:
        """Of each node's CPUs; a job that does not state its own counts as having all."""
        share = np.bincount(self._rows, cpus, self._layout.size) / self.cpus
        return np.where(share > 0, share.clip(max=1), used).astype(np.float32)

    def _place(self, job: Job) -> Array:
        width = len(job.nodes)
        key = 1 + zlib.crc32(f"{job.job_id} {job.start}".encode())
        cpus = job.node_cpus or (job.cpus / max(width, 1),) * width
        most = job.node_cpus or (max(job.cpus - width + 1, 0),) * width
        row = self._layout.fleet.row
        columns = [
            (row[node], cpus[rank], most[rank], key, width, rank == 0)
            for rank, node in enumerate(job.nodes)
            if node in row
        ]
        return np.array(columns, np.float64).reshape(-1, 6).T
