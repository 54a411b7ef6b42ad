"""Asks Slurm once as each minute ends, on a thread of its own, so that no minute waits on it."""

import logging
import threading
import time
from collections.abc import Iterator
from queue import SimpleQueue

from msgspec import Struct

from rackwatch.core.clock import Clock
from rackwatch.core.times import DAY, MINUTE
from rackwatch.plugins.slurm.records import TIMEOUT_S, Run, SlurmError, Source
from rackwatch.plugins.slurm.sources import Snapshot, take_snapshot

log = logging.getLogger(__name__)

GAP_S = 4 * MINUTE  # slurmctld itself lists an ended job for five minutes
STALL_S = 3 * TIMEOUT_S  # of real time: a reply can trickle in, and a command hang unkillably
MAX_GAP_S = 7 * DAY  # as long as agents spool by default


class Failure(Struct, frozen=True):
    taken: float
    problem: str
    cure: str


class Backfill(Struct, frozen=True):
    taken: float
    runs: list[Run]


News = Snapshot | Failure | Backfill


class Poller:
    def __init__(self, source: Source, clock: Clock, answered_at: float | None) -> None:
        self._source = source
        self._clock = clock
        self._answered_at = answered_at
        self._news: SimpleQueue[News] = SimpleQueue()
        self._stopping = threading.Event()
        self._busy_since: float | None = None
        self._stall_told: float | None = None

    def start(self) -> None:
        threading.Thread(target=self._run, name="slurm", daemon=True).start()

    def close(self) -> None:
        self._stopping.set()

    def news(self) -> Iterator[News]:
        while not self._news.empty():
            yield self._news.get()
        since = self._busy_since
        if since not in (None, self._stall_told) and time.monotonic() - (since or 0) > STALL_S:
            self._stall_told = since
            error = SlurmError("a query to Slurm hangs")
            yield Failure(self._clock.now(), str(error), error.cure)

    def poll(self) -> None:
        now = self._clock.now()
        try:
            self._news.put(take_snapshot(self._source, now))
        except SlurmError as error:
            self._news.put(Failure(now, str(error), error.cure))
            return
        since, self._answered_at = self._answered_at, now
        if since is not None and now - since > GAP_S:
            self._backfill(max(since, now - MAX_GAP_S), now)

    def _run(self) -> None:
        polled = (self._answered_at or 0) // MINUTE  # restarting must not make us ask more often
        while not self._stopping.wait(self._until_after(polled)):
            if (minute := self._clock.now() // MINUTE) == polled:
                continue
            polled, self._busy_since = minute, time.monotonic()
            try:
                self.poll()
            except Exception as error:  # a dead thread would leave us blind with no alert
                log.exception("Polling Slurm failed")
                problem = f"polling Slurm failed ({type(error).__name__})"
                self._news.put(Failure(self._clock.now(), problem, "See the controller's log."))
            self._busy_since = None

    def _until_after(self, minute: float) -> float:
        return self._clock.real_seconds(min((minute + 1) * MINUTE - self._clock.now(), MINUTE))

    def _backfill(self, start: float, end: float) -> None:
        try:
            runs = self._source.accounting(int(start), int(end))
        except SlurmError as error:
            log.info("Jobs that came and went while Slurm was not polled stay unknown: %s", error)
        else:
            self._news.put(Backfill(end, runs))
