"""Read-only connections, which any number of processes may hold beside the controller's."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError, RackwatchError

SCHEMA_VERSION = 1


def database_path(config: Config) -> Path:
    return config.state_dir / "rackwatch.db"


@contextmanager
def reading(config: Config) -> Iterator[sqlite3.Connection]:
    with explained_errors(database_path(config)), closing(connect_read_only(config)) as conn:
        yield conn


def connect_read_only(config: Config) -> sqlite3.Connection:
    path = database_path(config).absolute()
    try:
        path.stat()
        readable = os.access(path, os.R_OK)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist yet: start `rackwatch controller`") from None
    except PermissionError:
        readable = False
    if not readable:
        raise RackwatchError(
            f"only root and the group {config.controller.admin_group} may read {path}"
        )
    # With the controller stopped there is no write-ahead log, and a mere reader cannot make one.
    frozen = not (path.with_suffix(".db-wal").exists() or os.access(path.parent, os.W_OK))
    conn = sqlite3.connect(
        f"{path.as_uri()}?mode=ro&immutable={frozen:d}", uri=True, isolation_level=None, timeout=30
    )
    if schema_version(conn, path) < SCHEMA_VERSION:
        raise RackwatchError(f"{path} is not up to date: start the controller, which migrates it")
    return conn


def database_bytes(conn: sqlite3.Connection) -> int:
    query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    return int(conn.execute(query).fetchone()[0])


def schema_version(conn: sqlite3.Connection, path: Path) -> int:
    version: int = conn.execute("PRAGMA user_version").fetchone()[0]
    if version > SCHEMA_VERSION:
        raise InputError(
            f"{path} has format {version}, from a later Rackwatch than this one "
            f"(format {SCHEMA_VERSION}): upgrade, or restore a backup"
        )
    return version


@contextmanager
def explained_errors(path: Path) -> Iterator[None]:
    """Turn the failures of a disk, as opposed to our own mistakes, into a line with a cure."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        damaged = "it is damaged: put a backup in its place with `rackwatch restore`"
        cure = {
            sqlite3.SQLITE_FULL: "free some space; agents keep their minutes meanwhile",
            sqlite3.SQLITE_IOERR: "check that its disk is sound and not full",
            sqlite3.SQLITE_CORRUPT: damaged,
            sqlite3.SQLITE_NOTADB: damaged,
            sqlite3.SQLITE_CANTOPEN: "check its owner and its folder's",
            sqlite3.SQLITE_READONLY: "check its owner, and that its disk can be written",
            sqlite3.SQLITE_BUSY: "another program is writing to it; only the controller may",
        }.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
        if cure is None:
            raise
        raise RackwatchError(f"{path}: {error}: {cure}") from None
