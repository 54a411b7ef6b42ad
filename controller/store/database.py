"""The one writing connection. Group statements with `with db.atomic():`, which nests."""

import grp
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sqlite_utils import Database

from rackwatch.controller.store.lock import exclusive
from rackwatch.controller.store.reading import database_path, explained_errors
from rackwatch.controller.store.schema import migrate
from rackwatch.core.config.site import Config
from rackwatch.plugins.files import inherit_owner


@contextmanager
def writing(config: Config) -> Iterator[Database]:
    """Open the database, making or migrating it first, and keep every other writer out."""
    path = database_path(config)
    with exclusive(config), explained_errors(path):
        _make_private(path, config.controller.admin_group)
        with closing(sqlite3.connect(path, isolation_level=None, timeout=30)) as conn:
            db = Database(conn, execute_plugins=False)
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = FULL")  # a receipt must outlive a power cut
            db.execute("PRAGMA journal_size_limit = 67108864")
            migrate(db, path)
            yield db


def _make_private(path: Path, admin_group: str) -> None:
    """SQLite gives its side files the mode of the database, but not its group."""
    if not path.exists():
        path.touch(0o600)
        inherit_owner(path)
    files = [path, path.with_suffix(".db-wal"), path.with_suffix(".db-shm")]
    for file in files[1:]:
        file.touch(0o600)
    owner = path.stat().st_uid
    for file in files:
        file.chmod(0o600)
        with suppress(KeyError, PermissionError):  # no such group, or we are not in it
            os.chown(file, owner, grp.getgrnam(admin_group).gr_gid)
            file.chmod(0o640)
