"""A real file system that is small enough to fill."""

import contextlib
import errno
import subprocess

import pytest

from support import needs


@contextlib.contextmanager
def small_disk(folder, name="disk"):
    needs.root()
    disk = folder / name
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk]).returncode:
        needs.lacking("the right to mount a tmpfs")
    try:
        yield disk
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def fill(ballast):
    with pytest.raises(OSError) as full, ballast.open("ab", buffering=0) as file:
        while True:
            file.write(bytes(1 << 20))
    assert full.value.errno == errno.ENOSPC
