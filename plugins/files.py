"""Files that survive a crash, stay private, and belong to the service even when root makes them."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def make_folder(path: Path, mode: int = 0o750) -> None:
    if not path.is_dir():
        path.mkdir(mode)
        inherit_owner(path)


def inherit_owner(path: Path) -> None:
    """Give what root has made to the owner of the folder that holds it."""
    if os.geteuid() == 0:
        folder = path.parent.stat()
        os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)


@contextmanager
def replacing(path: Path, mode: int = 0o600) -> Iterator[Path]:
    """Give a scratch file to fill, which then takes the place of `path` whole or not at all."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        yield Path(name)
        os.fchmod(descriptor, mode)
        os.fsync(descriptor)
        Path(name).replace(path)
        sync(path.parent)
    finally:
        os.close(descriptor)
        Path(name).unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes, mode: int = 0o600) -> None:
    with replacing(path, mode) as scratch:
        scratch.write_bytes(data)
        inherit_owner(scratch)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
