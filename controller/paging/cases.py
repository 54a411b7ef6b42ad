"""What has been said of each open alert. It is stored, so a restart pages nothing again."""

import msgspec
from msgspec import Struct
from sqlite_utils import Database

from rackwatch.core.alerts import Alert


class Case(Struct):
    alert: Alert
    news: str = "opened"  # the event still to announce; empty when there is none
    announced_at: int | None = None
    urgent: bool = False  # it was announced while routed to the pager
    paged: bool = False  # the pager had a line of its own for it, and is owed the all-clear
    held: bool = False  # it waits for the next digest
    observed: bool = False  # it was announced in observe-only mode, so nobody has heard
    reminders: int = 0
    noted: str = ""  # the quiet line last written in place of its news


def create_table(db: Database) -> None:
    db.create_table("cases", {"alert_id": str, "state": str}, pk="alert_id", if_not_exists=True)


def load(db: Database) -> dict[str, Case]:
    rows = db.execute("select alert_id, state from cases order by rowid")
    return {alert_id: msgspec.json.decode(state, type=Case) for alert_id, state in rows}


def find(db: Database, alert_id: str) -> Case | None:
    rows = db.execute("select state from cases where alert_id = ?", [alert_id])
    return next((msgspec.json.decode(state, type=Case) for (state,) in rows), None)


def save(db: Database, case: Case) -> None:
    db.execute(
        "insert into cases values (?1, ?2) "
        "on conflict (alert_id) do update set state = ?2 where state != ?2",
        [case.alert.id, msgspec.json.encode(case).decode()],
    )


def remove(db: Database, alert_id: str) -> None:
    db.execute("delete from cases where alert_id = ?", [alert_id])
