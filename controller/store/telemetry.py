"""Telemetry: each rack's minutes as they were sent, later compacted to an hour of means a row."""

from __future__ import annotations

import sqlite3
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec
import numpy as np
from numpy.typing import NDArray

from rackwatch.controller.store.readings import Readings, from_message, pack_hour, unpack_hour
from rackwatch.core import wire
from rackwatch.core.times import HOUR
from rackwatch.core.wire import RackMinute
from rackwatch.models.minute import Floats

if TYPE_CHECKING:
    from sqlite_utils import Database

_decode = msgspec.msgpack.Decoder(RackMinute).decode


@dataclass(frozen=True)
class RackSeries:
    times: NDArray[np.int64]  # only the minutes that were stored
    nodes: tuple[str, ...]
    signals: tuple[str, ...]
    values: Floats  # [time, node, signal] means; NaN where missing
    pdu_power_w: Floats  # [time]


def create_tables(db: Database) -> None:
    db.table("rack_minutes").create(
        {"rack": str, "time": int, "late": int, "message": bytes}, pk=("time", "rack")
    ).create_index(["rack", "time"])
    db.table("rack_hours").create(
        {"rack": str, "hour": int, "means": bytes}, pk=("hour", "rack")
    ).create_index(["rack", "hour"])


def save_minute(db: Database, message: RackMinute, late: bool) -> bool:
    """Say whether it was new. The first copy stays, unless a wrong clock sent it out of turn."""
    cursor = db.execute(
        "INSERT INTO rack_minutes VALUES (?, ?, ?, ?) ON CONFLICT (time, rack) DO UPDATE "
        "SET late = 0, message = excluded.message WHERE late AND NOT excluded.late",
        [message.rack, message.time, late, zlib.compress(wire.encode(message), 1)],
    )
    return cursor.rowcount > 0


def save_hour(db: Database, minutes: Sequence[Readings]) -> None:
    """Store minutes of one rack and one hour, in order, in place of all that it had."""
    rack, hour = minutes[0].rack, minutes[0].notes.time // HOUR * HOUR
    with db.atomic():
        db.execute(
            "INSERT OR REPLACE INTO rack_hours VALUES (?, ?, ?)", [rack, hour, pack_hour(minutes)]
        )
        db.execute(
            "DELETE FROM rack_minutes WHERE rack = ? AND time >= ? AND time < ?",
            [rack, hour, hour + HOUR],
        )


def compact_one(db: Database, before: int) -> bool:
    """Compact one rack's oldest hour that ended by `before`, and say whether there was one."""
    row = db.execute(
        "SELECT rack, time FROM rack_minutes WHERE time < ? ORDER BY time LIMIT 1",
        [before // HOUR * HOUR],
    ).fetchone()
    if row:
        hour = row[1] // HOUR * HOUR
        save_hour(db, list(read_readings(db.conn, hour, hour + HOUR, row[0])))
    return row is not None


def prune_some(db: Database, before: int) -> bool:
    """Delete a few rows from before a whole hour, and say whether there were any."""
    deleted = sum(
        db.execute(
            f"DELETE FROM {table} WHERE rowid IN "
            f"(SELECT rowid FROM {table} WHERE {column} < ? LIMIT 100)",
            [before],
        ).rowcount
        for table, column in (("rack_hours", "hour"), ("rack_minutes", "time"))
    )
    return deleted > 0


def first_time(conn: sqlite3.Connection, since: int) -> int | None:
    """The earliest stored minute from `since` on."""
    hour, time = conn.execute(
        "SELECT (SELECT min(hour) FROM rack_hours WHERE hour >= ?1), "
        "(SELECT min(time) FROM rack_minutes WHERE time >= ?1)",
        [since],
    ).fetchone()
    if hour is not None and (time is None or hour < time):
        return next(read_readings(conn, hour, hour + HOUR)).notes.time
    return time if time is None else int(time)


def timely_messages(conn: sqlite3.Connection, start: int, end: int) -> list[RackMinute]:
    """Those with `start <= time < end` that came in time and have not been compacted."""
    rows = conn.execute(
        "SELECT message FROM rack_minutes WHERE time >= ? AND time < ? AND NOT late", [start, end]
    )
    return [_decode(zlib.decompress(blob)) for (blob,) in rows]


def read_readings(
    conn: sqlite3.Connection, start: int, end: int, rack: str | None = None
) -> Iterator[Readings]:
    """The means with `start <= time < end`, in order of time, whichever form they are in."""
    mine = "AND rack = :rack" if rack is not None else ""
    # One statement for both forms, so that it cannot miss an hour that is being compacted.
    query = (
        f"SELECT rack, NULL, means FROM rack_hours WHERE hour = :hour {mine} UNION ALL "
        f"SELECT rack, late, message FROM rack_minutes WHERE time >= :low AND time < :high {mine}"
    )
    for hour in range(start // HOUR * HOUR, end, HOUR):
        low, high = max(start, hour), min(end, hour + HOUR)
        found: dict[tuple[int, str], Readings] = {}
        bounds = {"hour": hour, "low": low, "high": high, "rack": rack}
        for name, late, blob in conn.execute(query, bounds).fetchall():
            for minute in unpack_hour(name, blob) if late is None else [_means(blob, late)]:
                if low <= minute.notes.time < high:
                    found.setdefault((minute.notes.time, name), minute)
        yield from (found[key] for key in sorted(found))


def read_series(
    conn: sqlite3.Connection, rack: str, nodes: Collection[str], start: int, end: int
) -> RackSeries:
    """What the BMCs of some of a rack's nodes, and its PDUs, gave for `start <= time < end`."""
    minutes = list(read_readings(conn, start, end, rack))
    layouts: dict[tuple[tuple[str, ...], tuple[str, ...]], list[int]] = {}
    for index, minute in enumerate(minutes):
        layouts.setdefault((minute.nodes, minute.signals), []).append(index)
    wanted = tuple(nodes)
    signals = tuple(sorted({signal for _, names in layouts for signal in names}))
    values = np.full((len(minutes), len(wanted), len(signals)), np.nan, np.float32)
    for (held, names), indices in layouts.items():
        rows = [row for row, node in enumerate(wanted) if node in held]
        sources = [held.index(wanted[row]) for row in rows]
        cells = np.ix_(indices, rows, [signals.index(name) for name in names])
        values[cells] = np.stack([minutes[index].means for index in indices])[:, sources]
    times = np.array([minute.notes.time for minute in minutes], np.int64)
    pdu = np.array([minute.notes.pdu_power_w for minute in minutes], np.float32)
    return RackSeries(times, wanted, signals, values, pdu)


def _means(blob: bytes, late: int) -> Readings:
    readings = from_message(_decode(zlib.decompress(blob)), bool(late))
    # A copy, so that the other statistics are not held in memory too.
    return Readings(
        readings.rack, readings.nodes, readings.signals, readings.means.copy(), readings.notes
    )
