"""The minutes that have closed, with what it takes to build each one again from the telemetry."""

from __future__ import annotations

import sqlite3
import zlib
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from rackwatch.core.alerts import BlindSpot
from rackwatch.core.times import DAY
from rackwatch.models.minute import Fleet, Minute

if TYPE_CHECKING:
    from sqlite_utils import Database


class Frame(Struct, frozen=True):
    """The rows and columns of a minute. It seldom changes, so it is stored only when it does."""

    fleet: Fleet
    signals: tuple[str, ...]


class Closed(Struct, frozen=True):
    frame_id: int
    span_s: int
    blind_spots: tuple[BlindSpot, ...] = ()


def create_tables(db: Database) -> None:
    db.table("frames").create({"id": int, "frame": bytes}, pk="id")
    db.table("minutes").create(
        {"time": int, "frame_id": int, "span_s": int, "blind_spots": bytes}, pk="time"
    )


class MinuteWriter:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._frame_id = latest_frame_id(db.conn)
        self.frame = None if self._frame_id is None else read_frame(db.conn, self._frame_id)

    def write(self, minute: Minute) -> None:
        frame = Frame(minute.fleet, minute.signals)
        if frame != self.frame:
            cursor = self._db.execute("INSERT INTO frames VALUES (NULL, ?)", [_pack(frame)])
            self.frame, self._frame_id = frame, cursor.lastrowid
        spots = _pack(minute.blind_spots) if minute.blind_spots else None
        self._db.execute(
            "INSERT OR REPLACE INTO minutes VALUES (?, ?, ?, ?)",
            [minute.time, self._frame_id, minute.span_s, spots],
        )


def prune(db: Database, before: int) -> None:
    db.execute("DELETE FROM minutes WHERE time < ?", [before])
    db.execute("DELETE FROM frames WHERE id < (SELECT min(frame_id) FROM minutes)")


def read_frame(conn: sqlite3.Connection, frame_id: int) -> Frame:
    (blob,) = conn.execute("SELECT frame FROM frames WHERE id = ?", [frame_id]).fetchone()
    return msgspec.msgpack.decode(zlib.decompress(blob), type=Frame)


def latest_frame_id(conn: sqlite3.Connection, until: float = float("inf")) -> int | None:
    row = conn.execute(
        "SELECT frame_id FROM minutes WHERE time <= ? ORDER BY time DESC LIMIT 1", [until]
    ).fetchone()
    return row[0] if row else None


def read_closed(conn: sqlite3.Connection, start: int, end: int) -> dict[int, Closed]:
    rows = conn.execute("SELECT * FROM minutes WHERE time >= ? AND time < ?", [start, end])
    return {time: Closed(frame, span, _spots(spots)) for time, frame, span, spots in rows}


def stored_days(conn: sqlite3.Connection, until: int) -> list[tuple[int, int]]:
    """The first and the last closed minute of each day that has any, in order."""
    return conn.execute(
        "SELECT min(time), max(time) FROM minutes WHERE time <= ? GROUP BY time / ? ORDER BY 1",
        [until, DAY],
    ).fetchall()


def _pack(value: object) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(value))


def _spots(blob: bytes | None) -> tuple[BlindSpot, ...]:
    return msgspec.msgpack.decode(zlib.decompress(blob), type=tuple[BlindSpot, ...]) if blob else ()
