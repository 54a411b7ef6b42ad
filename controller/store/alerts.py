"""Alerts, and the traces of their leading signals."""

from __future__ import annotations

import sqlite3
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from rackwatch.core.alerts import Alert, Tier, Trace
from rackwatch.core.errors import InputError
from rackwatch.core.hostlist import fold

if TYPE_CHECKING:
    from sqlite_utils import Database

_decode = msgspec.json.Decoder(Alert).decode


class AlertFilter(Struct, frozen=True, kw_only=True):
    """An alert must meet every condition that is given, and any one value of each."""

    open: bool | None = None
    tiers: Collection[str] = ()
    kinds: Collection[str] = ()
    nodes: Collection[str] = ()
    job_id: str | None = None
    parent: str | None = None  # the members of this incident
    top_level: bool = False  # leave out the members of incidents
    since: int | None = None  # open at some time from `since` to `until`
    until: int | None = None


def create_tables(db: Database) -> None:
    columns = dict.fromkeys(("id", "tier", "kind", "scope", "nodes", "parent"), str)
    times = dict.fromkeys(("start", "end", "raised_at", "critical_at"), int)
    alerts = db.table("alerts").create(columns | times | {"summary": str, "json": str}, pk="id")
    # These two hold every column that is filtered on, so a search reads only the rows it returns.
    searched = ["tier", "kind", "parent", "start", "id"]
    alerts.create_index(["raised_at", "end", *searched], "alerts_by_time")
    alerts.create_index(["end", "raised_at", *searched], "alerts_by_end")
    alerts.create_index(["parent"])
    for table, key in (("alert_nodes", "node"), ("alert_jobs", "job_id")):
        links = db.table(table).create({key: str, "alert_id": str}, pk=(key, "alert_id"))
        links.create_index(["alert_id"])
    scores = dict.fromkeys(("observed", "expected", "phase1", "phase2", "phase3"), float)
    db.table("traces").create(
        {"alert_id": str, "time": int, "signal": str} | scores | {"probability": float},
        pk=("alert_id", "time"),
    )


def save_alerts(db: Database, alerts: Iterable[Alert]) -> None:
    with db.atomic():
        for alert in alerts:
            names = (alert.id, alert.tier, alert.kind, alert.scope, fold(alert.nodes), alert.parent)
            times = (alert.start, alert.end, alert.raised_at, alert.critical_at)
            db.conn.execute(
                "INSERT OR REPLACE INTO alerts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (*names, *times, alert.summary, _json(alert)),
            )
            # Links are only added: an alert that has touched a node or a job is found by it.
            db.conn.executemany(
                "INSERT OR IGNORE INTO alert_nodes VALUES (?, ?)",
                [(node, alert.id) for node in alert.nodes],
            )
            db.conn.executemany(
                "INSERT OR IGNORE INTO alert_jobs VALUES (?, ?)",
                [(job.job_id, alert.id) for job in alert.jobs],
            )


def save_traces(db: Database, traces: Iterable[Trace]) -> None:
    rows = [
        (t.alert_id, t.time, t.signal, t.observed, t.expected, *t.phase_scores, t.probability)
        for t in traces
    ]
    with db.atomic():
        db.conn.executemany(
            "INSERT OR REPLACE INTO traces VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows
        )


def prune(db: Database, before: int, traces_before: int) -> None:
    ended = "SELECT id FROM alerts WHERE end < ?"
    for table in ("alert_nodes", "alert_jobs"):
        db.execute(f"DELETE FROM {table} WHERE alert_id IN ({ended})", [before])
    db.execute("DELETE FROM alerts WHERE end < ?", [before])
    db.execute("DELETE FROM traces WHERE time < ?", [traces_before])


def get_alert(conn: sqlite3.Connection, alert_id: str) -> Alert:
    """Find an alert by its id as a person types it: in any case, or just its beginning."""
    typed = alert_id.strip()
    rows = conn.execute("SELECT json FROM alerts WHERE id = ?", [typed]).fetchall()
    if not rows and typed:
        rows = conn.execute(
            "SELECT json FROM alerts WHERE id IN "
            "(SELECT id FROM alerts WHERE substr(id, 1, ?) = ? COLLATE NOCASE LIMIT 2)",
            [len(typed), typed],
        ).fetchall()
    if len(rows) != 1:
        problem = "several alerts' ids begin with" if rows else "there is no alert"
        raise InputError(f"{problem} {alert_id!r}: `rackwatch alerts` lists them")
    return _decode(rows[0][0])


def find_alerts(
    conn: sqlite3.Connection, wanted: AlertFilter, limit: int | None = None, offset: int = 0
) -> list[Alert]:
    """The latest raised come first."""
    where, values = _where(wanted)
    order = "ORDER BY raised_at DESC, id"
    rows = conn.execute(
        "SELECT json FROM alerts WHERE rowid IN "
        f"(SELECT rowid FROM alerts WHERE {where} {order} LIMIT ? OFFSET ?) {order}",
        [*values, -1 if limit is None else limit, offset],
    )
    return [_decode(text) for (text,) in rows]


def open_alerts(conn: sqlite3.Connection) -> list[Alert]:
    return find_alerts(conn, AlertFilter(open=True))


def count_alerts(conn: sqlite3.Connection, wanted: AlertFilter) -> dict[Tier, int]:
    where, values = _where(wanted)
    rows = conn.execute(f"SELECT tier, count(*) FROM alerts WHERE {where} GROUP BY tier", values)
    return dict.fromkeys(Tier, 0) | {Tier(tier): count for tier, count in rows}


def read_traces(conn: sqlite3.Connection, alert_id: str) -> list[Trace]:
    rows = conn.execute("SELECT * FROM traces WHERE alert_id = ? ORDER BY time", [alert_id])
    return [Trace(row[0], row[1], row[2], row[3], row[4], row[5:8], row[8]) for row in rows]


def _where(wanted: AlertFilter) -> tuple[str, list[Any]]:
    among = "IN (SELECT value FROM json_each(?))"
    conditions = {
        f"tier {among}": _json_list(wanted.tiers),
        f"kind {among}": _json_list(wanted.kinds),
        f"id IN (SELECT alert_id FROM alert_nodes WHERE node {among})": _json_list(wanted.nodes),
        "id IN (SELECT alert_id FROM alert_jobs WHERE job_id = ?)": wanted.job_id,
        "parent = ?": wanted.parent,
        "(end IS NULL OR end >= ?)": wanted.since,
        "start <= ?": wanted.until,
    }
    given = {sql: value for sql, value in conditions.items() if value is not None}
    plain = [{None: "1", True: "end IS NULL", False: "end IS NOT NULL"}[wanted.open]]
    if wanted.top_level:
        plain.append("+parent IS NULL")  # the plus keeps SQLite off an index that matches most rows
    return " AND ".join([*plain, *given]), list(given.values())


def _json_list(values: Collection[str]) -> str | None:
    return _json(list(values)) if values else None


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
