"""A backup is a tar file of the database, the models, the checkpoint and the keys."""

import shutil
import sqlite3
import tarfile
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from rackwatch.controller.checkpoint import checkpoint_path
from rackwatch.controller.store.bundles import models_folder
from rackwatch.controller.store.lock import exclusive
from rackwatch.controller.store.reading import database_path, reading, schema_version
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError, RackwatchError
from rackwatch.core.times import format_time
from rackwatch.plugins.curve import CONTROLLER_KEY, keys_folder
from rackwatch.plugins.files import inherit_owner, replacing, sync


def back_up(config: Config, target: Path) -> None:
    """The controller may be running."""
    if target.exists() or not target.parent.is_dir():
        raise InputError(f"{target} must be a new file in a folder that exists")
    database = database_path(config)
    with (
        reading(config) as conn,
        replacing(target) as scratch,
        tarfile.open(scratch, "w", dereference=True) as archive,
        tempfile.TemporaryDirectory(dir=target.parent, prefix=".rackwatch-") as folder,
    ):
        try:
            # The checkpoint goes first, so that it cannot be newer than the database.
            with suppress(FileNotFoundError), checkpoint_path(config).open("rb") as file:
                archive.addfile(archive.gettarinfo(arcname="checkpoint", fileobj=file), file)
            copy = Path(folder, database.name)
            copy.touch(0o600)
            conn.execute("VACUUM INTO ?", [str(copy)])
            archive.add(copy, database.name)
            for part in filter(Path.exists, (models_folder(config), keys_folder(config))):
                archive.add(part, part.name, filter=_finished)
        except PermissionError as error:
            raise RackwatchError(f"cannot read {error.filename}: run this as root") from None


def restore(config: Config, source: Path) -> Path | None:
    """Delete nothing: give the folder, if any, into which the old state was moved."""
    with (
        exclusive(config),
        tempfile.TemporaryDirectory(dir=config.state_dir, prefix=".restore-") as folder,
    ):
        unpacked = Path(folder)
        _unpack(source, unpacked, database_path(config).name)
        database = database_path(config)
        places = [models_folder(config), checkpoint_path(config)]
        places += [database.with_suffix(suffix) for suffix in (".db-wal", ".db-shm", ".db")]
        # Keys that are in use stay, or a revoked one would come back.
        if not (keys_folder(config) / CONTROLLER_KEY).exists():
            places.insert(0, keys_folder(config))
        replaced = _set_aside(config, [place for place in places if place.exists()])
        for place in places:
            if (unpacked / place.name).exists():
                shutil.move(unpacked / place.name, place)
                _settle(place)
        sync(config.state_dir)
    return replaced


def _finished(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return None if Path(member.name).name.startswith(".") else member


def _unpack(source: Path, folder: Path, database_name: str) -> None:
    try:
        with tarfile.open(source) as archive:
            archive.extractall(folder, filter="data")
        if not (folder / database_name).is_file():
            raise InputError(f"{source} holds no {database_name}: give a file that `backup` wrote")
        with closing(sqlite3.connect(folder / database_name)) as conn:
            version = schema_version(conn, source)
            (verdict,) = conn.execute("PRAGMA integrity_check(1)").fetchone()
    except (FileNotFoundError, IsADirectoryError) as error:
        raise InputError(f"{source}: {error.strerror}: give a file that `backup` wrote") from None
    except (tarfile.TarError, EOFError, sqlite3.DatabaseError) as error:
        version, verdict = 0, str(error).splitlines()[0].rstrip(":")
    if verdict != "ok" or not version:
        raise InputError(f"{source} is not a sound backup ({verdict}), so nothing was changed")


def _set_aside(config: Config, paths: list[Path]) -> Path | None:
    if not paths:
        return None
    day = format_time(config.clock.now())[:10]
    folder = Path(tempfile.mkdtemp(dir=config.state_dir, prefix=f"replaced-{day}-"))
    for path in paths:
        path.rename(folder / path.name)
    return folder


def _settle(top: Path) -> None:
    for path in (top, *sorted(top.rglob("*"))):
        if not path.is_symlink():
            path.chmod(0o750 if path.is_dir() else 0o600)
            inherit_owner(path)
            sync(path)
