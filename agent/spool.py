"""Keeps each minute on disk until the controller has committed it.

A minute is the file `TIME.minute`: the line `rackwatch-spool VERSION`, then its wire message,
compressed with zlib, whose checksum shows damage.
"""

import fcntl
import logging
import os
import re
import zlib
from bisect import insort
from collections import Counter
from contextlib import suppress
from pathlib import Path

from rackwatch.core import wire
from rackwatch.core.errors import RackwatchError
from rackwatch.core.times import format_time
from rackwatch.plugins.files import write_atomically
from rackwatch.plugins.state import Remembered, make_folders

log = logging.getLogger(__name__)
SPOOL_VERSION = 1
BLOCK_BYTES = 4096
MAX_BYTES_IN_MEMORY = 8 << 20
_HEADER = re.compile(rb"rackwatch-spool (\d{1,6})\n")


class Spool:
    def __init__(self, folder: Path, max_minutes: int, max_bytes: int) -> None:
        self.max_minutes = max_minutes
        self.max_bytes = max_bytes
        self._folder = folder
        make_folders(folder)
        self._lock = _lock(folder)
        for unfinished in folder.glob(".*"):
            unfinished.unlink()
        self._sizes = {
            int(path.stem): _on_disk(path.stat().st_size)
            for path in folder.glob("*.minute")
            if re.fullmatch(r"[1-9][0-9]{0,10}", path.stem)
        }
        self._bytes = sum(self._sizes.values())
        self.times = sorted(self._sizes)
        self._in_memory: dict[int, bytes] = {}
        self._stored_drops = Remembered(folder / "dropped", dict[str, int])
        self.drops = Counter(self._stored_drops.load() or {})  # by reason
        self.disk_error = ""
        if self.times:
            self.read(self.times[-1])  # a newer format stops us now, before anything is dropped

    def close(self) -> None:
        self._save()
        for time in list(self._in_memory):
            self.drop(time, "the disk was full")
        os.close(self._lock)

    def put(self, minute: wire.RackMinute) -> None:
        if minute.time in self._sizes:
            return  # the clock went back, and the first summary stands
        content = b"rackwatch-spool %d\n" % SPOOL_VERSION + zlib.compress(wire.encode(minute))
        self._in_memory[minute.time] = content
        self._sizes[minute.time] = _on_disk(len(content))
        self._bytes += self._sizes[minute.time]
        insort(self.times, minute.time)
        self._save()
        while sum(map(len, self._in_memory.values())) > MAX_BYTES_IN_MEMORY:
            self.drop(min(self._in_memory), "the disk was full")
        # The cap counts minutes, not their age, so a clock that jumps ahead empties nothing.
        while len(self.times) > self.max_minutes or (
            self._bytes > self.max_bytes and self.times[1:]
        ):
            self.drop(next(it for it in self.times if it != minute.time), "the spool was full")

    def read(self, time: int) -> bytes | None:
        """The minute's wire message, or None if it is damaged, and so dropped."""
        try:
            content = self._in_memory.get(time) or self._path(time).read_bytes()
            header = _HEADER.match(content)
            if header and int(header[1]) > SPOOL_VERSION:
                raise RackwatchError(
                    f"{self._path(time)} was written by a newer Rackwatch: "
                    "upgrade this agent, or move that folder away"
                )
            if header:
                message = zlib.decompress(content[header.end() :])
                if wire.decode(message).time == time:
                    return message
        except (OSError, zlib.error, wire.WireError):
            pass
        self.drop(time, "its file was damaged")
        return None

    def remove(self, time: int) -> None:
        if time in self._sizes:
            self._bytes -= self._sizes.pop(time)
            self.times.remove(time)
            self._in_memory.pop(time, None)
            with suppress(OSError):  # at worst it is sent again, and the controller knows it
                self._path(time).unlink()

    def drop(self, time: int, reason: str, detail: str = "") -> None:
        if time in self._sizes:
            self.remove(time)
            self.drops[reason] += 1
            with suppress(OSError):
                self._stored_drops.write(dict(self.drops))
            if self.drops[reason] % 60 == 1:
                when, count = format_time(time), self.drops[reason]
                log.warning("dropped minute %s: %s%s (%d so far)", when, reason, detail, count)

    def _save(self) -> None:
        try:
            for time, content in list(self._in_memory.items()):
                write_atomically(self._path(time), content)
                del self._in_memory[time]
        except OSError as error:
            if not self.disk_error:
                log.warning("cannot write in %s: %s; using memory", self._folder, error.strerror)
            self.disk_error = error.strerror or "an error"
        else:
            self.disk_error = ""

    def _path(self, time: int) -> Path:
        return self._folder / f"{time}.minute"


def _on_disk(size: int) -> int:
    return -(-size // BLOCK_BYTES) * BLOCK_BYTES


def _lock(folder: Path) -> int:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise RackwatchError(
            f"another agent is using {folder}: run one agent for each rack"
        ) from None
    return descriptor
