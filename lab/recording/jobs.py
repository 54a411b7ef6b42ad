"""Shows a finished list of jobs as it looked at each moment, with no end known early."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from rackwatch.core.jobs import Job


class JobTimeline:
    def __init__(self, jobs: Iterable[Job]) -> None:
        self._jobs = sorted(jobs, key=lambda job: (job.start, job.job_id))
        self._starts = [job.start for job in self._jobs]

    def cursor(self, span_s: int) -> Callable[[int], tuple[Job, ...]]:
        """A function of rising times, which gives the jobs that ran in the span ending then."""
        active: list[tuple[float, Job, Job]] = []  # each job's end, and it as ended and as running
        shown: tuple[Job, ...] = ()
        taken, changes_at = 0, -math.inf

        def jobs_at(time: int) -> tuple[Job, ...]:
            nonlocal active, shown, taken, changes_at
            if time >= changes_at:
                started = bisect_right(self._starts, time)
                active += [
                    (job.end or math.inf, job, replace(job, end=None))
                    for job in self._jobs[taken:started]
                ]
                active = [entry for entry in active if entry[0] > time - span_s]
                shown = tuple(ended if end <= time else running for end, ended, running in active)
                taken = started
                ends = (end for end, _, _ in active)
                changes_at = min([math.inf, *self._starts[started : started + 1], *ends])
            return shown

        return jobs_at
