"""Turns polls into the view of a minute. Where in doubt, a node is unknown, never idle."""

import logging
from collections import defaultdict, deque
from sqlite3 import Connection

from msgspec import Struct

from rackwatch.controller.jobs.ledger import Ledger, runs_between
from rackwatch.controller.jobs.poller import Backfill, Failure, News
from rackwatch.controller.jobs.views import JobView, jobs_of_minute
from rackwatch.core.alerts import BlindSpot
from rackwatch.core.jobs import Job, Maintenance, NodeState
from rackwatch.core.signals import CPU_LOAD, MEM_USED
from rackwatch.core.times import MINUTE
from rackwatch.plugins.slurm.records import Node
from rackwatch.plugins.slurm.sources import Snapshot

log = logging.getLogger(__name__)

FRESH_S = 2 * MINUTE  # a poll made this soon after a minute speaks for it
CARRY_S = 3 * MINUTE  # busy nodes ride out a missed poll or two, as when slurmctld restarts
PATIENCE_S = 2 * MINUTE  # so the third failed poll in a row raises the alert


class Status(Struct):
    """Stored, so that a restart neither ends the alert nor forgets where the gap began."""

    answered_at: float | None
    failing_since: float | None
    problem: str
    cure: str


def read_status(db: Connection) -> Status:
    return Status(*db.execute("SELECT * FROM slurm_status").fetchone())


class Observer:
    def __init__(self, db: Connection, monitored: tuple[str, ...]) -> None:
        self._db = db
        self._monitored = monitored
        self.ledger = Ledger(db)
        self.status = read_status(db)
        self.asked_at = self.status.answered_at or 0.0
        self._snapshots: deque[Snapshot] = deque(maxlen=4)
        self._states: dict[str, NodeState] = {}
        self._cpus: dict[str, int] = {}
        self._maintenance_since: dict[str, int] = {}

    def resume(self, last: JobView) -> None:
        """Carry on from the last view before a restart."""
        self._states, self._cpus = last.states, last.cpus
        self._maintenance_since = {
            node: window.start for window in last.maintenance for node in window.nodes
        }

    def take(self, news: News) -> None:
        if isinstance(news, Backfill):
            self.ledger.take_accounting(news.runs, news.taken)
            return
        if news.taken < self.asked_at:  # the clock went back
            self._snapshots.clear()
        self.asked_at = news.taken
        if isinstance(news, Failure):
            if news.problem != self.status.problem:
                log.warning("No job context: %s. %s", news.problem, news.cure)
            since = self.status.failing_since or news.taken
            self.status = Status(self.status.answered_at, since, news.problem, news.cure)
        else:
            if self.status.problem:
                log.info("Slurm answers again")
            self.ledger.take_poll(news, self.status.answered_at)
            self._snapshots.append(news)
            self.status = Status(news.taken, None, "", "")
        status = self.status
        self._db.execute(
            "UPDATE slurm_status SET answered_at = ?, failing_since = ?, problem = ?, cure = ?",
            [status.answered_at, status.failing_since, status.problem, status.cure],
        )

    def view(self, time: int) -> JobView:
        fresh = next((one for one in self._snapshots if 0 <= one.taken - time < FRESH_S), None)
        nodes = self._refresh(fresh, time) if fresh else {}
        known = time - (self.status.answered_at or 0) <= CARRY_S
        jobs = self._jobs(time) if known else ()
        accounted_for = {node for job in jobs for node in job.nodes}
        accounted_for.update(name for name, node in nodes.items() if not node.busy)
        return JobView(
            jobs=jobs,
            states={
                name: state
                for name, state in self._states.items()
                if known and (state != NodeState.IN_SERVICE or name in accounted_for)
            },
            cpus=self._cpus,
            signals={name: _signals(node) for name, node in nodes.items()},
            maintenance=self._windows(time),
            blind_spots=self._blind(time),
        )

    def _refresh(self, snapshot: Snapshot, time: int) -> dict[str, Node]:
        nodes = {name: snapshot.nodes[name] for name in self._monitored if name in snapshot.nodes}
        self._states = {name: node.state for name, node in nodes.items()}
        self._cpus = {name: node.cpus for name, node in nodes.items()}
        self._maintenance_since = {
            name: self._maintenance_since.get(name, time - MINUTE)
            for name, node in nodes.items()
            if node.maintenance
        }
        return nodes

    def _jobs(self, time: int) -> tuple[Job, ...]:
        jobs = (run.job for run in runs_between(self._db, time - MINUTE, time))
        ours = self._cpus.keys()
        return jobs_of_minute((job for job in jobs if not ours.isdisjoint(job.nodes)), time)

    def _windows(self, time: int) -> tuple[Maintenance, ...]:
        """A reservation is often cut short or extended, so a window grows minute by minute."""
        by_start = defaultdict(list)
        for node, start in self._maintenance_since.items():
            by_start[start].append(node)
        return tuple(
            Maintenance(start, time + MINUTE, tuple(nodes)) for start, nodes in by_start.items()
        )

    def _blind(self, time: int) -> tuple[BlindSpot, ...]:
        since = self.status.failing_since
        if since is None or time - since // MINUTE * MINUTE < PATIENCE_S:
            return ()
        summary = (
            f"Job context is unknown, so checks that need it are paused: {self.status.problem}."
        )
        return (BlindSpot("slurm", summary, self.status.cure),)


def _signals(node: Node) -> dict[str, float]:
    figures = ((CPU_LOAD, node.load), (MEM_USED, node.mem_used_pct))
    return {signal: value for signal, value in figures if value is not None}
