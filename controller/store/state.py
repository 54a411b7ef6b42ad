"""Small facts that outlive a restart, and that `status`, `doctor` and the web page show."""

from __future__ import annotations

import sqlite3
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from rackwatch.core.alerts import BlindSpot

if TYPE_CHECKING:
    from sqlite_utils import Database


class AgentStatus(Struct, kw_only=True):
    heard: float | None = None  # when its last message came
    newest: int | None = None  # the latest minute that it has delivered
    missed: int = 0  # minutes in a row that closed without it
    skew_s: float = 0.0  # its clock less the controller's
    skewed: int = 0  # minutes in a row for which that was too much
    doubled_at: float | None = None  # when two agents last spoke for the rack
    spooled: int = 0
    dropped: int = 0
    late: int = 0  # minutes that came after they had closed
    blind_spots: tuple[BlindSpot, ...] = ()  # as of its last minute
    silent: bool = False


class Status(Struct, kw_only=True):
    """The controller as of the last closed minute. Counts are totals since installation."""

    minute: int | None = None
    nodes: int = 0
    reporting: int = 0  # nodes with any reading from a BMC
    jobs: int = 0
    agents: dict[str, AgentStatus] = {}  # by rack
    blind_spots: tuple[BlindSpot, ...] = ()
    refused: dict[str, int] = {}  # messages, by reason
    minutes_scored: int = 0
    minutes_skipped: int = 0  # while the controller was away
    work_s: float = 0.0  # the time that building and scoring the last minute took
    bundle: str = "starter"
    training_since: int | None = None


def create_tables(db: Database) -> None:
    db.table("state").create({"name": str, "json": str}, pk="name")


def save_status(db: Database, status: Status) -> None:
    text = msgspec.json.encode(status).decode()
    db.execute("INSERT OR REPLACE INTO state VALUES ('status', ?)", [text])


def read_status(conn: sqlite3.Connection) -> Status:
    row = conn.execute("SELECT json FROM state WHERE name = 'status'").fetchone()
    return msgspec.json.decode(row[0], type=Status) if row else Status()
