"""The one record of every run, kept from polls, the hook and accounting together."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from sqlite3 import Connection
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rackwatch.core.jobs import Job
from rackwatch.core.times import MINUTE
from rackwatch.plugins.slurm.records import HOOK_LAG_S, Run
from rackwatch.plugins.slurm.sources import Snapshot

_COLUMNS = (
    "job_id, user, name, nodes, cpus, start, end, node_cpus, node_gpus, suspended, "
    "alias, submitted, batch_host, end_is_exact, hook_heard_at"
)


class Entry(Struct, frozen=True):
    row: int
    run: Run
    end_is_exact: bool
    hook_heard_at: float


def entries(db: Connection, where: str, *values: object) -> list[Entry]:
    rows = db.execute(f"SELECT id, {_COLUMNS} FROM jobs WHERE {where}", values)
    return sorted(map(_entry, rows), key=lambda entry: (entry.run.job.start, entry.row))


def runs_between(db: Connection, start: int, end: int, node: str | None = None) -> list[Run]:
    """The runs that held nodes at some time after `start` and up to `end`, oldest first."""
    where = "(end IS NULL OR end > ?) AND start <= ?"
    if node is None:
        return [entry.run for entry in entries(db, where, start, end)]
    where += " AND instr(',' || nodes || ',', ?)"
    return [entry.run for entry in entries(db, where, start, end, f",{node},")]


def runs_of(db: Connection, job_id: str) -> list[Run]:
    """As in Slurm, the id of an array or of a heterogeneous job stands for all its parts."""
    aliased = "(alias != '' AND alias >= ? AND alias < ?)"
    bounds = (job_id, job_id + " ", job_id + "_", job_id + "`", job_id + "+", job_id + ",")
    found = entries(db, f"job_id = ? OR {aliased} OR {aliased} OR {aliased}", job_id, *bounds)
    return [entry.run for entry in found]


class Ledger:
    def __init__(self, db: Connection) -> None:
        self._db = db
        self._rows: dict[Run, int] = {}  # what the last poll listed, to skip what has not changed

    def take_poll(self, snapshot: Snapshot, previous_poll: float | None) -> None:
        last_seen = int(previous_poll or 0)
        self._rows = {
            run: self._rows.get(run) or self._merge(run, snapshot.taken, last_seen)
            for run in snapshot.queue.runs
        }
        listed = set(self._rows.values())
        running = self._db.execute(
            "SELECT id, job_id, start FROM jobs WHERE end IS NULL AND hook_heard_at < ?",
            [snapshot.taken],
        )
        for row, job_id, start in running.fetchall():
            if row not in listed:
                self._close_vanished(row, start, snapshot.taken, last_seen)
                self._note_requeue(job_id, snapshot.queue.submitted.get(job_id, 0))

    def take_accounting(self, runs: Iterable[Run], now: float) -> None:
        for run in runs:
            self._merge(run, now)

    def take_hook(self, run: Run, now: float) -> None:
        """Slurm's own record is the better one, so the hook adds only what that lacks."""
        known = self._match(run)
        if known is None:
            self._save(None, run, run.job.end is not None, now)
            return
        job = replace(known.run.job, start=min(known.run.job.start, run.job.start))
        if run.job.end is not None and not known.end_is_exact:
            job = replace(job, end=max(run.job.end, job.start), suspended=False)
        exact = known.end_is_exact or run.job.end is not None
        self._save(known.row, replace(known.run, job=job), exact, now)
        self._rows.pop(known.run, None)  # the next poll has the last word

    def narrow_end(self, entry: Entry, end: int) -> Run:
        """Take a node's word for the end only within the minute that polling left open."""
        job = entry.run.job
        if (
            entry.end_is_exact
            or not job.end
            or not max(job.start, job.end - MINUTE) <= end <= job.end
        ):
            return entry.run
        run = replace(entry.run, job=replace(job, end=end))
        self._save(entry.row, run, True, entry.hook_heard_at)
        return run

    def _merge(self, run: Run, asked_at: float, last_seen: int = 0) -> int:
        known = self._match(run)
        if known is None:
            self._note_requeue(run.job.job_id, run.submitted)
            return self._save(None, run, run.job.end is not None, 0)
        job, old = run.job, known.run.job
        if job.end is None and known.hook_heard_at >= asked_at:
            job = replace(job, end=old.end)  # it ended while the poll was under way
        if run.job.end is not None:
            # Slurm forgets part of a job's allocation as it ends.
            fuller = max(old, job, key=lambda one: len(one.nodes + one.node_cpus + one.node_gpus))
            end = run.job.end
            if known.run in self._rows and old.end is None and end < last_seen:
                end = min(int(asked_at), last_seen + MINUTE)  # Slurm's clock is behind ours
            job = replace(fuller, start=job.start, end=end, suspended=False)
        run = replace(run, job=job, batch_host=run.batch_host or known.run.batch_host)
        return self._save(known.row, run, job.end is not None, known.hook_heard_at)

    def _match(self, run: Run) -> Entry | None:
        """The entry for this very run, where a requeue or a wrapped id has reused its job id."""
        same_id = entries(self._db, "job_id = ?", run.job.job_id)
        return min(
            (entry for entry in same_id if _same_run(entry.run, run)),
            key=lambda entry: abs(entry.run.job.start - run.job.start),
            default=None,
        )

    def _close_vanished(self, row: int, start: int, asked_at: float, last_seen: int) -> None:
        """As late as is plausible, so that no node counts as idle too early."""
        end = max(start, min(int(asked_at), max(start, last_seen) + MINUTE))
        self._db.execute("UPDATE jobs SET end = ?, suspended = 0 WHERE id = ?", [end, row])

    def _note_requeue(self, job_id: str, submitted: int) -> None:
        """A requeued job counts as submitted at the moment when its last run ended."""
        self._db.execute(
            "UPDATE jobs SET end = ?2, end_is_exact = 1 WHERE job_id = ?1 AND NOT end_is_exact "
            "AND start < ?2 AND ?2 BETWEEN end - ?3 AND end",
            [job_id, submitted, MINUTE],
        )

    def _save(self, row: int | None, run: Run, end_is_exact: bool, heard_at: float) -> int:
        job = run.job
        values = [
            *(job.job_id, job.user, job.name, ",".join(job.nodes), job.cpus, job.start, job.end),
            *(_joined(job.node_cpus), _joined(job.node_gpus), job.suspended),
            *(run.alias, run.submitted, run.batch_host, end_is_exact, heard_at),
        ]
        marks = ",".join("?" * len(values))
        if row is None:
            added = self._db.execute(f"INSERT INTO jobs ({_COLUMNS}) VALUES ({marks})", values)
            return int(added.lastrowid or 0)
        self._db.execute(f"UPDATE jobs SET ({_COLUMNS}) = ({marks}) WHERE id = ?", [*values, row])
        return row


def _same_run(one: Run, other: Run) -> bool:
    """Their starts may differ: a hook is late, and Slurm moves the start while nodes boot."""
    first, second = sorted((one, other), key=lambda run: run.job.start)
    if second.submitted > first.job.start:
        return False
    return first.job.end is None or second.job.start <= first.job.end + HOOK_LAG_S


def _joined(counts: Sequence[int]) -> str:
    return ",".join(map(str, counts))


def _counts(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(","))) if text else ()


@lru_cache(maxsize=1 << 15)  # each minute reads every running job again
def _entry(row: tuple[Any, ...]) -> Entry:
    key, job_id, user, name, nodes, cpus, start, end, node_cpus, node_gpus, suspended = row[:11]
    alias, submitted, batch_host, end_is_exact, hook_heard_at = row[11:]
    job = Job(
        *(job_id, user, name, tuple(nodes.split(",")), cpus, start, end),
        *(_counts(node_cpus), _counts(node_gpus), bool(suspended)),
    )
    return Entry(key, Run(job, alias, submitted, batch_host), bool(end_is_exact), hook_heard_at)
