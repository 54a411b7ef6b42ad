"""Acknowledgements. One holds until its alert recovers or escalates, and stays on record."""

from __future__ import annotations

from sqlite3 import Connection
from typing import TYPE_CHECKING

from msgspec import Struct, structs

if TYPE_CHECKING:
    from sqlite_utils import Database


class Ack(Struct, frozen=True):
    alert_id: str
    user: str
    time: int
    note: str = ""
    lapsed_at: int | None = None


def create_table(db: Database) -> None:
    columns = {"alert_id": str, "user": str, "time": int, "note": str, "lapsed_at": int}
    table = db.create_table("acks", columns, if_not_exists=True)
    for index in (["alert_id"], ["lapsed_at"]):
        table.create_index(index, if_not_exists=True)


def add(db: Database, ack: Ack) -> None:
    lapse(db, ack.alert_id, ack.time)
    db.table("acks").insert(structs.asdict(ack))


def lapse(db: Database, alert_id: str, now: int) -> None:
    db.execute(
        "update acks set lapsed_at = ? where alert_id = ? and lapsed_at is null", [now, alert_id]
    )


def prune(db: Database, before: int) -> None:
    db.execute("delete from acks where lapsed_at < ?", [before])


def holding(conn: Connection) -> dict[str, Ack]:
    """The acknowledgements in force, by alert."""
    return {row[0]: Ack(*row) for row in conn.execute("select * from acks where lapsed_at is null")}


def history(conn: Connection, alert_id: str) -> list[Ack]:
    rows = conn.execute("select * from acks where alert_id = ? order by rowid", [alert_id])
    return [Ack(*row) for row in rows]
