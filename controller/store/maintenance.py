"""Maintenance windows that operators declare. Slurm's reservations are part of job context."""

from __future__ import annotations

import sqlite3
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from rackwatch.core.hostlist import expand
from rackwatch.core.jobs import Maintenance

if TYPE_CHECKING:
    from sqlite_utils import Database


class Window(Struct, frozen=True):
    id: int | None
    start: int
    end: int
    nodes: str  # a hostlist; empty means all
    reason: str
    user: str
    ended_by: str | None = None


def create_tables(db: Database) -> None:
    columns = {"id": int, "start": int, "end": int, "nodes": str, "reason": str, "user": str}
    db.table("maintenance").create(columns | {"ended_by": str}, pk="id").create_index(["end"])


def save_window(db: Database, window: Window) -> Window:
    cursor = db.execute(
        "INSERT OR REPLACE INTO maintenance VALUES (?, ?, ?, ?, ?, ?, ?)", structs.astuple(window)
    )
    return structs.replace(window, id=cursor.lastrowid)


def read_windows(conn: sqlite3.Connection, since: float = 0) -> list[Window]:
    """Those that end at or after `since`."""
    rows = conn.execute("SELECT * FROM maintenance WHERE end >= ? ORDER BY start, id", [since])
    return [Window(*row) for row in rows]


def in_force(conn: sqlite3.Connection, time: int) -> tuple[Maintenance, ...]:
    return tuple(
        Maintenance(window.start, window.end, expand(window.nodes))
        for window in read_windows(conn, time)
        if window.start < time
    )
