"""Small private files in which a source remembers things across restarts."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from rackwatch.plugins.files import make_folder, write_atomically

log = logging.getLogger(__name__)
T = TypeVar("T")
STATE_VERSION = 1


class Remembered(Generic[T]):
    """A value kept as JSON. It is forgotten if unreadable, and lives in memory on a full disk."""

    def __init__(self, path: Path, kind: type[T]) -> None:
        self._path = path
        self._kind = kind
        self._unsaved: T | None = None

    def load(self) -> T | None:
        if self._unsaved is not None:
            return self._unsaved
        try:
            version, value = msgspec.json.decode(self._path.read_bytes(), type=tuple[int, object])
            return msgspec.convert(value, self._kind) if version == STATE_VERSION else None
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            log.warning("ignoring %s: %s", self._path, error)
            return None

    def write(self, value: T) -> None:
        make_folders(self._path.parent)
        write_atomically(self._path, msgspec.json.encode((STATE_VERSION, value)))
        self._unsaved = None

    def keep(self, value: T) -> None:
        """Like `write`, for a service that has to carry on."""
        try:
            self.write(value)
        except OSError as error:
            self._unsaved = value
            log.warning("cannot write %s: %s", self._path, error.strerror)


def make_folders(folder: Path) -> None:
    for step in reversed([folder, *folder.parents]):
        with suppress(FileExistsError):  # another device's thread was quicker
            make_folder(step, 0o755)
