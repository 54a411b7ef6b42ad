"""The controller's handle on paging. Call it only on the thread that writes the database."""

from collections.abc import Iterable

from sqlite_utils import Database

from rackwatch.controller.api import Handler
from rackwatch.controller.paging import acks, cases, outbox, silences
from rackwatch.controller.paging.courier import Courier
from rackwatch.controller.paging.policy import Round
from rackwatch.controller.paging.requests import Requests
from rackwatch.controller.paging.routes import FOLLOW_UP, RECORD
from rackwatch.core.alerts import AlertChange
from rackwatch.core.config.site import Config
from rackwatch.core.times import MINUTE, format_time


def create_tables(db: Database) -> None:
    for part in (outbox, cases, acks, silences):
        part.create_table(db)


def prune(db: Database, before: int) -> None:
    for part in (outbox, acks, silences):
        part.prune(db, before)


class Pager:
    def __init__(self, config: Config, db: Database) -> None:
        self._config, self._db = config, db
        self._courier = Courier(config, db)

    def reload(self, config: Config) -> None:
        self._courier.use(config)
        self._config = config

    def requests(self) -> dict[str, Handler]:
        return Requests(self._db, lambda: self._config).handlers()

    def record(self, time: int, changes: Iterable[AlertChange]) -> None:
        """Call for every scored minute, inside its transaction, even when nothing changed."""
        now = self._now()
        Round(self._db, self._config.paging, now).run(changes)
        self._heartbeat(time, now)

    def notice(self, text: str) -> None:
        """Log a job's note or a drain. It pages nobody."""
        outbox.add(self._db, self._now(), RECORD, {"event": "note", "summary": text})

    def tick(self) -> None:
        """Move the outbox along. Call outside any transaction, so only what is committed goes."""
        self._courier.tick()

    def stop(self) -> None:
        self._courier.stop()

    def _now(self) -> int:
        return int(self._config.clock.now())

    def _heartbeat(self, scored: int, now: int) -> None:
        """It follows a scored minute, so it stops if scoring or any link to the pager does."""
        period_s = self._config.paging.heartbeat_minutes * MINUTE
        last_due = now - period_s + MINUTE // 2  # minutes do not close on the exact second
        if not period_s or outbox.has_event(self._db.conn, "heartbeat", last_due, now):
            return
        if self._courier.error and outbox.count_waiting(self._db.conn):
            return  # old heartbeats would only pile up
        fields = {"event": "heartbeat", "scored": format_time(scored), "next_s": period_s}
        outbox.add(self._db, now, FOLLOW_UP, fields)
