"""What operators have said of alerts and of faults that were missed. Retraining learns from it."""

from __future__ import annotations

import sqlite3
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from rackwatch.core.alerts import Kind, Label

if TYPE_CHECKING:
    from sqlite_utils import Database


class Verdict(Struct, frozen=True, kw_only=True):
    id: int | None = None
    verdict: str  # "true", "false" or "missed"
    alert_id: str | None = None
    start: int
    end: int | None  # None follows an alert that is still open
    scope: str
    target: str  # a hostlist, or a rack's name
    kind: str  # "healthy" for a false alert
    user: str
    time: int
    comment: str = ""


def create_tables(db: Database) -> None:
    columns = {"id": int, "verdict": str, "alert_id": str, "start": int, "end": int, "scope": str}
    columns |= {"target": str, "kind": str, "user": str, "time": int, "comment": str}
    db.table("labels").create(columns, pk="id").create_index(["alert_id"], unique=True)


def save_verdict(db: Database, verdict: Verdict) -> Verdict:
    """A new verdict on an alert replaces the old one."""
    cursor = db.execute(
        "INSERT OR REPLACE INTO labels VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        structs.astuple(verdict),
    )
    return structs.replace(verdict, id=cursor.lastrowid)


def delete_verdict(db: Database, verdict_id: int) -> bool:
    return db.execute("DELETE FROM labels WHERE id = ?", [verdict_id]).rowcount > 0


def read_verdicts(conn: sqlite3.Connection, alert_id: str | None = None) -> list[Verdict]:
    rows = conn.execute(
        "SELECT labels.*, alerts.end FROM labels LEFT JOIN alerts ON alerts.id = alert_id "
        "WHERE ?1 IS NULL OR alert_id = ?1 ORDER BY labels.id",
        [alert_id],
    )
    verdicts = []
    for *row, alert_end in rows:
        fields = dict(zip(Verdict.__struct_fields__, row, strict=True))
        verdicts.append(Verdict(**fields | {"end": fields["end"] or alert_end}))
    return verdicts


def read_labels(conn: sqlite3.Connection, now: int) -> list[Label]:
    """For training, to which a verdict on a `monitoring` alert says nothing of the nodes."""
    rows = conn.execute(
        "SELECT labels.id FROM labels JOIN alerts ON alerts.id = alert_id WHERE alerts.kind = ?",
        [Kind.MONITORING],
    )
    of_monitoring = {verdict_id for (verdict_id,) in rows}
    verdicts = (verdict for verdict in read_verdicts(conn) if verdict.id not in of_monitoring)
    return [Label(v.start, v.end or now, v.scope, v.target, v.kind) for v in verdicts]
