"""Acts on the hook's events.

Whoever has root on one compute node has the node key. So a node's word makes no job and ends
none: it waits until Slurm, by its own hook or a poll, confirms that the job just ended there.
"""

from sqlite3 import Connection

from msgspec import Struct
from msgspec.structs import replace

from rackwatch.controller.jobs.ledger import Entry, Ledger, entries, runs_of
from rackwatch.controller.jobs.notes import findings, note_text, paged_alerts
from rackwatch.core.config.site import Config
from rackwatch.core.times import MINUTE
from rackwatch.plugins.slurm.hook_client import CONFIRMATION_S
from rackwatch.plugins.slurm.hook_listener import HookEvent, HookListener
from rackwatch.plugins.slurm.records import Run, SlurmError

JUST_ENDED_S = 5 * MINUTE  # an Epilog runs only once the job's processes are gone
MAX_WAITING = 256  # each holds a connection open
MAX_CLAIMS = 20_000


class _Claim(Struct):
    """A node's word that a job has ended on it."""

    ran_at: int
    heard_at: float
    sender: bytes | None  # None once it has been answered


class HookDesk:
    def __init__(self, config: Config, db: Connection, ledger: Ledger) -> None:
        self._config = config
        self._db = db
        self._ledger = ledger
        self._listener = HookListener(config)
        self._claims: dict[tuple[str, str], _Claim] = {}  # by job id and node
        self._waiting = 0

    def close(self) -> None:
        self._listener.close()

    def serve(self) -> None:
        for sender, event in self._listener.events():
            if event.hook == "epilog_slurmd":
                self._take_claim(sender, event)
            elif event.hook.endswith("_slurmctld"):
                self._take_boundary(sender, event)
            else:  # a node's Prolog can add nothing to the start that Slurm must confirm anyway
                self._listener.answer(sender)

    def settle_all(self) -> None:
        """After a poll."""
        for job_id, node in list(self._claims):
            self._settle(job_id, node)

    def _take_boundary(self, sender: bytes, event: HookEvent) -> None:
        try:
            run = event.run()
        except SlurmError as error:
            self._listener.refuse(sender, str(error))
            return
        self._listener.answer(sender)
        if run.job.nodes:
            self._ledger.take_hook(run, self._config.clock.now())
        for node in run.job.nodes:
            if (run.job.job_id, node) in self._claims:
                self._settle(run.job.job_id, node)

    def _take_claim(self, sender: bytes, event: HookEvent) -> None:
        key = job_id, node = str(event.job_id), event.node[:255]
        if key in self._claims or len(self._claims) >= MAX_CLAIMS:
            self._listener.answer(sender)
            return
        claim = self._claims[key] = _Claim(event.ran_at, self._config.clock.now(), sender)
        self._waiting += 1
        self._settle(job_id, node)
        if claim.sender and (self._waiting > MAX_WAITING or self._has_nothing_coming(*key)):
            self._answer(claim)

    def _settle(self, job_id: str, node: str) -> None:
        claim = self._claims[job_id, node]
        entry = self._confirmation(job_id, node, claim)
        if entry is None and self._config.clock.now() - claim.heard_at < CONFIRMATION_S:
            return
        del self._claims[job_id, node]
        if entry is None:
            self._answer(claim)
            return
        self._db.execute("UPDATE jobs SET epilog_heard = 1 WHERE id = ?", [entry.row])
        run = self._ledger.narrow_end(entry, claim.ran_at)
        self._answer(claim, self._note(run), run)

    def _confirmation(self, job_id: str, node: str, claim: _Claim) -> Entry | None:
        where = "job_id = ? AND end >= ? AND NOT epilog_heard"
        ended = entries(self._db, where, job_id, claim.heard_at - JUST_ENDED_S)
        return next((one for one in reversed(ended) if _batch_host(one.run) == node), None)

    def _has_nothing_coming(self, job_id: str, node: str) -> bool:
        """Whether the hook can go at once. For a job that we have yet to hear of, it waits."""
        since = self._config.clock.now() - JUST_ENDED_S
        known = entries(self._db, "job_id = ? AND (end IS NULL OR end >= ?)", job_id, since)
        if not known:
            return False
        run = known[-1].run
        return run.job.end is not None or _batch_host(run) != node or not self._note(run)

    def _note(self, run: Run) -> str:
        """A heterogeneous job has one output file, which belongs to its first part."""
        if self._config.paging.observe_only:
            return ""
        parts = [run]
        if run.alias.endswith("+0"):
            parts += [
                replace(part, job=replace(part.job, end=part.job.end or run.job.end))
                for part in runs_of(self._db, run.job.job_id)
                if "+" in part.alias and part.alias != run.alias and _same_launch(run, part)
            ]
        alerts = paged_alerts(self._db, [part.job for part in parts])
        found = ((part, findings(part.job, alerts)) for part in parts)
        return "".join("\n" + note_text(part, some) for part, some in found if some)

    def _answer(self, claim: _Claim, note: str = "", run: Run | None = None) -> None:
        if claim.sender:
            self._listener.answer(claim.sender, note, run)
            claim.sender = None
            self._waiting -= 1


def _batch_host(run: Run) -> str:
    return run.batch_host or run.job.nodes[0]


def _same_launch(one: Run, other: Run) -> bool:
    return one.job.user == other.job.user and abs(one.job.start - other.job.start) <= MINUTE
