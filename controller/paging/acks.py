"""Acknowledgements. One holds until its alert recovers or escalates, and stays on record."""

from msgspec import Struct, structs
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


def holding(db: Database) -> dict[str, Ack]:
    """The acknowledgements in force, by alert."""
    return {row["alert_id"]: Ack(**row) for row in db.table("acks").rows_where("lapsed_at is null")}


def history(db: Database, alert_id: str) -> list[Ack]:
    return [Ack(**row) for row in db.table("acks").rows_where("alert_id = ?", [alert_id], "rowid")]
