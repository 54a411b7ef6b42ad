"""Stores what agents deliver, and holds each open minute's messages until it closes."""

from sqlite_utils import Database

from rackwatch.controller.agents import Agents
from rackwatch.controller.ingest import Ingest
from rackwatch.controller.store import telemetry
from rackwatch.controller.timing import lead_limit
from rackwatch.core.clock import Clock
from rackwatch.core.times import MINUTE
from rackwatch.core.wire import Heartbeat, RackMinute, Receipt


class Inbox:
    def __init__(self, db: Database, ingest: Ingest, agents: Agents, clock: Clock) -> None:
        self._db, self._ingest, self._agents, self._clock = db, ingest, agents, clock
        self._open: dict[int, dict[str, RackMinute]] = {}
        self.next_time = 0  # the oldest minute that has not closed

    def open_from(self, time: int) -> None:
        """Start at this minute, with what was acknowledged for it before a restart."""
        self.next_time, self._open = time, {}
        horizon = int(self._clock.now() + lead_limit(self._clock))
        for message in telemetry.timely_messages(self._db.conn, time, horizon):
            self._hold(message)

    def receive(self) -> None:
        """One commit for the whole batch, and only then its receipts."""
        receipts = []
        with self._db.atomic():
            for delivery in self._ingest.receive():
                message, now = delivery.message, self._clock.now()
                if isinstance(message, Heartbeat):
                    self._agents.heard_heartbeat(message, now)
                    self._ingest.answer(delivery.sender, Heartbeat(rack=message.rack, time=now))
                else:
                    self._store(message, now)
                    receipts.append((delivery.sender, Receipt(time=message.time)))
        for sender, receipt in receipts:
            self._ingest.answer(sender, receipt)

    def arrived(self) -> dict[str, RackMinute]:
        """By rack, for the next minute."""
        return self._open.get(self.next_time, {})

    def earliest_arrival(self) -> int | None:
        return min(self._open, default=None)

    def advance(self) -> None:
        self._open.pop(self.next_time, None)
        self.next_time += MINUTE

    def _store(self, message: RackMinute, now: float) -> None:
        # A minute from the future is kept too: the wrong clock may be ours.
        timely = self.next_time <= message.time <= now + lead_limit(self._clock)
        is_new = telemetry.save_minute(self._db, message, late=not timely)
        self._agents.heard_minute(message, now, late=is_new and not timely)
        if timely:
            self._hold(message)

    def _hold(self, message: RackMinute) -> None:
        self._open.setdefault(message.time, {}).setdefault(message.rack, message)
