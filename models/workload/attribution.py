"""Ranks the jobs on a node by how likely each is to be behind a finding."""

from collections.abc import Collection

import numpy as np

from rackwatch.core.alerts import JobShare
from rackwatch.core.jobs import Job
from rackwatch.models.arrays import Array
from rackwatch.models.minute import Fleet

_WEIGHTS = np.array([0.35, 0.3, 0.15, 0.2])  # power, onset, archetype, peers
_ONSET_S = 1800


def rank_jobs(
    jobs: list[Job], onset: int, alike: Collection[str], strangeness: Array, fleet: Fleet
) -> tuple[JobShare, ...]:
    """`alike` are the nodes with the same finding; `strangeness` is each node's archetype score."""
    if not jobs:
        return ()
    cpus = np.array([max(job.cpus / len(job.nodes), 1) for job in jobs])
    signals = np.array([_signals(job, onset, alike, strangeness, fleet) for job in jobs])
    signals = np.column_stack([cpus / cpus.sum(), signals])
    # The weight of a signal that a job lacks goes to its others.
    scores = np.nansum(signals * _WEIGHTS, axis=1) / (~np.isnan(signals) @ _WEIGHTS)
    shares = [
        JobShare(job.job_id, job.user, round(float(share), 3))
        for job, share in zip(jobs, scores / scores.sum(), strict=True)
    ]
    return tuple(sorted(shares, key=lambda share: (-share.confidence, share.job_id)))


def _signals(
    job: Job, onset: int, alike: Collection[str], strangeness: Array, fleet: Fleet
) -> tuple[float, float, float]:
    scores = strangeness[[fleet.row[node] for node in job.nodes if node in fleet.row]]
    others = len(job.nodes) - 1
    return (
        np.exp(-abs(onset - job.start) / _ONSET_S),
        np.minimum(np.fmax.reduce(scores), 1),
        max(sum(node in alike for node in job.nodes) - 1, 0) / others if others else np.nan,
    )
