"""Lines wait here, in order, until the sink has taken them, and stay on as the paging log."""

from __future__ import annotations

from sqlite3 import Connection
from typing import TYPE_CHECKING

from msgspec import Struct

from rackwatch.controller.paging.routes import RECORD, is_page
from rackwatch.controller.paging.wording import Fields
from rackwatch.core.config.paging import Severity
from rackwatch.plugins.sink import Line
from rackwatch.plugins.syslog.fields import format_fields

if TYPE_CHECKING:
    from sqlite_utils import Database


class Entry(Struct, frozen=True):
    id: int
    time: int
    severity: Severity
    event: str
    text: str
    alert_id: str | None
    page: int  # 1 if it pages, or would but for observe-only mode
    sent_at: int | None
    error: str | None  # why the latest try failed

    @property
    def line(self) -> Line:
        return Line(self.time, self.severity, self.event, self.text)


def create_table(db: Database) -> None:
    columns = {"id": int, "time": int, "severity": str, "event": str, "text": str}
    columns |= {"alert_id": str, "page": int, "sent_at": int, "error": str}
    table = db.create_table("outbox", columns, pk="id", if_not_exists=True)
    for index in (["sent_at"], ["time"], ["alert_id"], ["event", "time"]):
        table.create_index(index, if_not_exists=True)


def add(db: Database, now: int, severity: Severity, fields: Fields, muted: bool = False) -> int:
    """Queue a line. A muted one is only recorded, and says what severity it would have had."""
    page = is_page(severity)
    if muted and severity != RECORD:
        severity, fields = RECORD, fields | {"observed": severity}
    cursor = db.execute(
        "insert into outbox (time, severity, event, text, alert_id, page) values (?,?,?,?,?,?)",
        [now, severity, fields["event"], format_fields(fields), fields.get("id"), page],
    )
    return cursor.lastrowid or 0


def waiting(conn: Connection, limit: int) -> list[Entry]:
    return _select(conn, "sent_at is null order by id limit ?", limit)


def count_waiting(conn: Connection) -> int:
    return int(conn.execute("select count(*) from outbox where sent_at is null").fetchone()[0])


def entry(conn: Connection, entry_id: int) -> Entry:
    return _select(conn, "id = ?", entry_id)[0]


def lines_of(conn: Connection, alert_id: str) -> list[Entry]:
    return _select(conn, "alert_id = ? order by id", alert_id)


def pages_since(conn: Connection, since: int) -> list[Entry]:
    return _select(conn, "page and time >= ? order by id", since)


def count_pages(conn: Connection, after: int, until: int) -> int:
    """The pages that count towards the rate cap."""
    return sum(
        after < page.time <= until and page.event not in ("digest", "test")
        for page in pages_since(conn, after)
    )


def has_event(conn: Connection, event: str, after: int, until: int) -> bool:
    """Bounded on both sides, so that a line from a clock that ran ahead holds nothing back."""
    return bool(_select(conn, "event = ? and time > ? and time <= ? limit 1", event, after, until))


def mark_sent(db: Database, entry_id: int, now: int) -> None:
    db.execute("update outbox set sent_at = ?, error = null where id = ?", [now, entry_id])


def mark_failed(db: Database, error: str) -> None:
    db.execute("update outbox set error = ?1 where sent_at is null and error is not ?1", [error])


def prune(db: Database, before: int) -> None:
    db.execute("delete from outbox where sent_at < ?", [before])


def _select(conn: Connection, where: str, *values: object) -> list[Entry]:
    columns = ", ".join(Entry.__struct_fields__)
    rows = conn.execute(f"select {columns} from outbox where {where}", values)
    return [Entry(*row) for row in rows]
