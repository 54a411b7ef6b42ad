"""Carries the outbox to the sink on a thread of its own, so a dead receiver delays no minute."""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait

from sqlite_utils import Database

from rackwatch.controller.paging import outbox
from rackwatch.core import registry
from rackwatch.core.config.site import Config
from rackwatch.plugins.sink import Sink

log = logging.getLogger(__name__)

BATCH = 200
BATCH_S = 0.5  # a line sent but not yet marked is sent again after a crash, so mark often
LINGER_S = 0.05  # a healthy receiver answers within this, and its line is marked in the same turn
RETRY_S = 2.0

Outcome = tuple[list[int], str]  # the entries delivered, and what stopped the next one


class Courier:
    def __init__(self, config: Config, db: Database) -> None:
        self._db = db
        self._thread = ThreadPoolExecutor(1, "courier")
        self._trip: Future[Outcome] | None = None
        self._retry_at = 0.0
        self.error = ""
        self.use(config)

    def use(self, config: Config) -> None:
        self._sink: Sink = registry.load("sinks", config.paging.sink)(config)
        self._clock = config.clock

    def tick(self) -> None:
        self._settle()
        if self._trip or time.monotonic() < self._retry_at:
            return
        if entries := outbox.waiting(self._db.conn, BATCH):
            self._trip = self._thread.submit(self._deliver, entries)
            wait([self._trip], LINGER_S)
            self._settle()

    def stop(self) -> None:
        """Finish the lines under way, so that the next start does not send them again."""
        self.tick()
        self._thread.shutdown()
        self._settle()

    def _deliver(self, entries: list[outbox.Entry]) -> Outcome:
        delivered: list[int] = []
        deadline = time.monotonic() + BATCH_S
        for entry in entries:
            try:
                self._sink.send(entry.line)
            except Exception as error:  # another package's sink must not stop the controller
                return delivered, str(error) or repr(error)
            delivered.append(entry.id)
            if time.monotonic() > deadline:
                break
        return delivered, ""

    def _settle(self) -> None:
        if not self._trip or not self._trip.done():
            return
        delivered, error = self._trip.result()
        with self._db.atomic():
            for entry_id in delivered:
                outbox.mark_sent(self._db, entry_id, int(self._clock.now()))
            if error:
                outbox.mark_failed(self._db, error)
        self._trip = None
        if error:
            self._retry_at = time.monotonic() + RETRY_S
        if error and error != self.error:
            log.error("cannot deliver pages, which wait in the outbox: %s", error)
        elif self.error and not error:
            log.info("pages are being delivered again")
        self.error = error
