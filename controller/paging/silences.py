"""Silences. Each expires, and an alert that outlasts it is announced then."""

from __future__ import annotations

from functools import lru_cache
from sqlite3 import Connection
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from rackwatch.core.alerts import Alert
from rackwatch.core.errors import InputError
from rackwatch.core.hostlist import expand
from rackwatch.core.times import DAY

if TYPE_CHECKING:
    from sqlite_utils import Database

MAX_LENGTH_S = 30 * DAY


class Silence(Struct, frozen=True, kw_only=True):
    id: int | None = None
    nodes: str = ""  # a hostlist; empty means all
    kind: str = ""  # empty means all
    hard_limits: bool = False
    start: int
    end: int
    user: str
    reason: str = ""
    ended_by: str | None = None

    def covers(self, alert: Alert) -> bool:
        """An incident that reaches beyond the silenced nodes is still news."""
        return (
            self.kind in ("", alert.kind)
            and (self.hard_limits or not alert.hard_limit)
            and (not self.nodes or (bool(alert.nodes) and _members(self.nodes) >= {*alert.nodes}))
        )


@lru_cache(maxsize=256)
def _members(hostlist: str) -> frozenset[str]:
    return frozenset(expand(hostlist))


def create_table(db: Database) -> None:
    columns = {"id": int, "nodes": str, "kind": str, "hard_limits": int, "start": int, "end": int}
    columns |= {"user": str, "reason": str, "ended_by": str}
    db.create_table("silences", columns, pk="id", if_not_exists=True)


def add(db: Database, silence: Silence) -> Silence:
    if not 0 < silence.end - silence.start <= MAX_LENGTH_S:
        raise InputError(f"a silence must expire within {MAX_LENGTH_S // DAY} days: shorten --for")
    table = db.table("silences").insert(msgspec.structs.asdict(silence))
    return msgspec.structs.replace(silence, id=table.last_rowid)


def end(db: Database, silence_id: int, user: str, now: int) -> None:
    if silence_id not in (silence.id for silence in in_force(db.conn, now)):
        raise InputError(f"no silence {silence_id} is in force: see `rackwatch silence --list`")
    db.table("silences").update(silence_id, {"end": now, "ended_by": user})


def prune(db: Database, before: int) -> None:
    db.execute("delete from silences where end < ?", [before])


def in_force(conn: Connection, now: float) -> list[Silence]:
    rows = conn.execute("select * from silences where end > ? order by id", [now])
    fields = [dict(zip(Silence.__struct_fields__, row, strict=True)) for row in rows]
    return msgspec.convert(fields, list[Silence], strict=False)
