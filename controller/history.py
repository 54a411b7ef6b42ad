"""The database as a `History`: what training, export and a restart read."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from rackwatch.controller.assembly import Assembler
from rackwatch.controller.jobs.views import stored_views
from rackwatch.controller.store import maintenance, minutes, telemetry
from rackwatch.controller.store.minutes import Closed
from rackwatch.controller.store.reading import reading
from rackwatch.core.config.site import Config
from rackwatch.core.times import DAY, HOUR, MINUTE
from rackwatch.models.minute import Minute

LONGEST_GAP_S = 7 * DAY  # what lies further apart is another era, or a wrong clock's doing
SHORTEST_ERA_S = 12 * HOUR


@dataclass(frozen=True)
class StoredHistory:
    """Holds no connection, so it can be handed to other processes."""

    config: Config
    start: int
    end: int
    as_scored: bool = False  # leave out what came late, to give just what the pipeline was given

    def minutes(self, start: int, end: int) -> Iterator[Minute]:
        start, end = max(start, self.start), min(end, self.end + 1)
        with reading(self.config) as conn:
            reader = _Reader(conn, self.as_scored)
            # An hour at a time, since an open cursor would let the write-ahead log grow.
            for hour in range(start // HOUR * HOUR, end, HOUR):
                yield from reader.read(max(start, hour), min(end, hour + HOUR))


def eras(conn: sqlite3.Connection, until: int) -> list[tuple[int, int]]:
    """The first and last minute of each stretch of history that has no long gap."""
    found: list[tuple[int, int]] = []
    for first, last in minutes.stored_days(conn, until):
        if found and first - found[-1][1] <= LONGEST_GAP_S:
            first = found.pop()[0]
        else:  # agents may have been running, and spooling, before the controller was
            first = min(first, telemetry.first_time(conn, first - LONGEST_GAP_S) or first)
        found.append((first, last))
    return found


def training_span(conn: sqlite3.Connection, until: int) -> tuple[int, int] | None:
    """The latest era that is long enough to learn from, or else the latest."""
    found = eras(conn, until)
    usable = [era for era in found if era[1] - era[0] >= SHORTEST_ERA_S] or found
    return usable[-1] if usable else None


class _Reader:
    def __init__(self, conn: sqlite3.Connection, as_scored: bool) -> None:
        self._conn, self._as_scored = conn, as_scored
        self._assembler: tuple[int, Assembler] | None = None

    def read(self, start: int, end: int) -> Iterator[Minute]:
        closed = minutes.read_closed(self._conn, start, end)
        readings = telemetry.read_readings(self._conn, start, end)
        usable = (each for each in readings if not (self._as_scored and each.notes.late))
        racks = {time: list(group) for time, group in groupby(usable, lambda r: r.notes.time)}
        times = set(closed) if self._as_scored else closed.keys() | racks.keys()
        if not times:
            return
        for time, view in stored_views(self._conn, min(times), max(times) + 1):
            if time not in times:
                continue
            facts = closed.get(time) or self._unscored(time)
            windows = maintenance.in_force(self._conn, time)
            yield self._assembler_for(facts.frame_id).assemble(
                time, racks.pop(time, ()), view, windows, facts.blind_spots, facts.span_s
            )

    def _unscored(self, time: int) -> Closed:
        """A minute that passed while the controller was away borrows the frame of another."""
        frame_id = minutes.latest_frame_id(self._conn, time) or minutes.latest_frame_id(self._conn)
        assert frame_id is not None  # a history ends at a closed minute
        return Closed(frame_id, MINUTE)

    def _assembler_for(self, frame_id: int) -> Assembler:
        if self._assembler is None or self._assembler[0] != frame_id:
            self._assembler = frame_id, Assembler(minutes.read_frame(self._conn, frame_id))
        return self._assembler[1]
