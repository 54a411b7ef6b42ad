"""The record of model bundles: each training run, and each choice of one by hand."""

from __future__ import annotations

import sqlite3
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from rackwatch.core.config.site import Config

if TYPE_CHECKING:
    from sqlite_utils import Database

STARTER = "starter"


class BundleEvent(Struct, frozen=True):
    time: int
    name: str
    outcome: str  # "trained" and "chosen" put it in use; "rejected" and "failed" do not
    reason: str
    user: str = ""


def models_folder(config: Config) -> Path:
    return config.state_dir / "models"


def create_tables(db: Database) -> None:
    db.table("bundles").create(
        {"id": int, "time": int, "name": str, "outcome": str, "reason": str, "user": str}, pk="id"
    )


def save_event(db: Database, event: BundleEvent) -> None:
    db.execute("INSERT INTO bundles VALUES (NULL, ?, ?, ?, ?, ?)", structs.astuple(event))


def read_events(conn: sqlite3.Connection) -> list[BundleEvent]:
    rows = conn.execute("SELECT time, name, outcome, reason, user FROM bundles ORDER BY id")
    return [BundleEvent(*row) for row in rows]


def chosen_bundle(events: list[BundleEvent]) -> str:
    return next((e.name for e in reversed(events) if e.outcome in ("trained", "chosen")), STARTER)


def trained_bundles(events: list[BundleEvent]) -> list[str]:
    """Oldest first."""
    return [STARTER, *(event.name for event in events if event.outcome == "trained")]
