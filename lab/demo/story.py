"""Follows the demo: what the script does to the rack, and what Rackwatch says about it."""

import select
from collections.abc import Iterator
from dataclasses import dataclass

from rackwatch.controller.store.alerts import AlertFilter, find_alerts
from rackwatch.controller.store.reading import reading
from rackwatch.core.alerts import Alert, Label, Tier
from rackwatch.core.hostlist import fold
from rackwatch.core.jobs import Job
from rackwatch.core.signals import POWER
from rackwatch.core.times import MINUTE, format_duration
from rackwatch.lab.demo.stage import Stage
from rackwatch.models.scoring import label_nodes

OPENING_S = 150 * MINUTE  # the faults that start within this are the ones that must page
QUIET_S = 30 * MINUTE  # how long a job's jump is watched


@dataclass(frozen=True)
class Cue:
    """Something that the script does, and that Rackwatch is not told."""

    time: int
    text: str


@dataclass(frozen=True)
class SyslogLine:
    text: str


@dataclass(frozen=True)
class Outcome:
    as_it_should_be: bool
    text: str


Scene = Cue | Alert | SyslogLine


class Story:
    def __init__(self, stage: Stage) -> None:
        self._site, self._feed, self._simulation = stage.site, stage.feed, stage.feed.simulation
        start = self._simulation.start
        self._faults = [one for one in self._simulation.labels if one.start < start + OPENING_S]
        minutes = self._simulation.minutes(start, start + OPENING_S)
        jobs = {job.job_id: job for minute in minutes for job in minute.jobs if job.start > start}
        self._jumps = list(jobs.values())
        cues = [*map(self._fault_cue, self._simulation.labels), *map(self._job_cue, self._jumps)]
        calm_s = self._feed.clock.real_seconds(self._faults[0].start - start)
        cues.append(Cue(start, f"All is well, and stays so for {calm_s:.0f} of your seconds."))
        self._cues = sorted(cues, key=lambda cue: cue.time)
        self._pages: dict[str, Alert] = {}
        self._lines: list[str] = []
        self._scored = 0

    def opening(self) -> Iterator[Scene]:
        """Until the first faults have paged and the jobs have been watched, or it is too late."""
        watched = max(job.start for job in self._jumps) + QUIET_S
        deadline = self._simulation.start + OPENING_S + QUIET_S
        while self._scored < (watched if all(map(self._page_for, self._faults)) else deadline):
            yield from self._next()

    def rest(self) -> Iterator[Scene]:
        while self._scored < self._simulation.end:
            yield from self._next()

    def outcomes(self) -> list[Outcome]:
        return [*map(self._fault_outcome, self._faults), *map(self._job_outcome, self._jumps)]

    def unscripted(self) -> list[Alert]:
        """The alerts that no fault accounts for."""
        due = [self._page_for(fault) for fault in self._simulation.labels]
        return [page for page in reversed(self._pages.values()) if page not in due]

    def _next(self) -> Iterator[Scene]:
        site = self._site
        site.wait_for(lambda: self._has_line(0.1) or (site.status().minute or 0) > self._scored)
        self._scored = site.status().minute or 0
        lines = []
        while self._has_line(0):  # read before the alerts, so that a card precedes its line
            lines.append(site.syslog.recv(2048).decode().replace("\ufeff", ""))
        self._lines += lines
        with reading(site.config) as conn:
            pages = find_alerts(conn, AlertFilter(tiers=(Tier.CONFIRMED, Tier.CRITICAL)))
        while self._cues and self._cues[0].time <= self._scored:
            yield self._cues.pop(0)
        yield from (page for page in reversed(pages) if page.id not in self._pages)
        self._pages = {page.id: page for page in pages}
        yield from map(SyslogLine, lines)

    def _has_line(self, wait_s: float) -> bool:
        return bool(select.select([self._site.syslog], [], [], wait_s)[0])

    def _page_for(self, fault: Label) -> Alert | None:
        """The first alert on just those nodes that has also reached syslog."""
        nodes = label_nodes(fault, self._simulation.fleet)
        for page in reversed(self._pages.values()):
            is_sent = any(f"id={page.id} " in line for line in self._lines)
            if is_sent and page.raised_at >= fault.start and set(page.nodes) == nodes:
                return page
        return None

    def _fault_cue(self, fault: Label) -> Cue:
        return Cue(fault.start, f"A fault begins: {fault.kind} on {fault.target}.")

    def _job_cue(self, job: Job) -> Cue:
        return Cue(job.start, f"No fault: job {job.job_id} starts, and {self._jump(job)}.")

    def _jump(self, job: Job) -> str:
        def watts(time: int) -> float:
            return self._feed.readings_at(time, job.nodes[0]).get(POWER, 0)

        before = watts(job.start - MINUTE)
        peak = max(map(watts, range(job.start, job.start + QUIET_S, MINUTE)))
        return f"{fold(job.nodes)} jumps from {before:.0f} W to {peak:.0f} W"

    def _fault_outcome(self, fault: Label) -> Outcome:
        what = f"{fault.kind} on {fault.target}"
        if page := self._page_for(fault):
            delay = format_duration(page.raised_at - fault.start)
            return Outcome(True, f"{what} was reported after {delay}, as {page.tier} {page.kind}")
        return Outcome(False, f"{what} was not reported")

    def _job_outcome(self, job: Job) -> Outcome:
        raised = [
            page.id
            for page in self._pages.values()
            if page.raised_at >= job.start and not set(page.nodes).isdisjoint(job.nodes)
        ]
        what = f"the power jump of job {job.job_id} on {fold(job.nodes)}"
        return Outcome(not raised, f"{what} raised {', '.join(raised) or 'nothing'}")
