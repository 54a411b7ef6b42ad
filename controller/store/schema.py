"""The database's format, and the steps that bring an older one up to it."""

import logging
from collections.abc import Callable
from pathlib import Path

from sqlite_utils import Database

from rackwatch.controller.jobs import tables as jobs
from rackwatch.controller.paging import pager
from rackwatch.controller.store import (
    alerts,
    bundles,
    labels,
    maintenance,
    minutes,
    state,
    telemetry,
)
from rackwatch.controller.store.reading import schema_version
from rackwatch.plugins.files import inherit_owner, replacing

log = logging.getLogger(__name__)


def _first_tables(db: Database) -> None:
    for part in (state, telemetry, minutes, alerts, labels, maintenance, bundles, jobs, pager):
        part.create_tables(db)


# Step N makes format N. Append one, raise SCHEMA_VERSION, and run tests/controller/samples/make.py.
MIGRATIONS: list[Callable[[Database], None]] = [_first_tables]


def migrate(db: Database, path: Path) -> None:
    version = schema_version(db.conn, path)
    if 0 < version < len(MIGRATIONS):
        copy = path.with_name(f"{path.stem}-format-{version}.db")
        log.info("copying the database to %s before migrating it", copy)
        with replacing(copy) as scratch:
            db.execute("VACUUM INTO ?", [str(scratch)])
            inherit_owner(scratch)
    with db.atomic():
        for number, step in enumerate(MIGRATIONS[version:], version + 1):
            step(db)
            db.execute(f"PRAGMA user_version = {number}")
