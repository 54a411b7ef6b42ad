"""Keeps a state folder to one writer, on a disk where that can be relied on."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError, RackwatchError
from rackwatch.plugins.files import inherit_owner

MOUNTS = Path("/proc/self/mounts")
# SQLite's write-ahead log needs shared memory and sound locks, which these do not promise.
NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "panfs", "wekafs")
NETWORK_FUSE = ("fuse.sshfs", "fuse.glusterfs", "fuse.ceph")


@contextmanager
def exclusive(config: Config) -> Iterator[None]:
    config.state_dir.mkdir(parents=True, exist_ok=True)
    refuse_network_disk(config.state_dir)
    path = config.state_dir / "controller.lock"
    path.touch(0o600)
    inherit_owner(path)
    with path.open("r+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RackwatchError(
                f"a controller (process {lock.read().strip()}) is using {config.state_dir}: "
                "stop it first"
            ) from None
        lock.write(f"{os.getpid():<10}\n")
        lock.flush()
        yield


def refuse_network_disk(folder: Path) -> None:
    mounts = (line.replace("\\040", "\0").split(" ") for line in MOUNTS.read_text().splitlines())
    kinds = {Path(fields[1].replace("\0", " ")): fields[2] for fields in mounts}
    real = folder.resolve()
    kind = next((kinds[path] for path in (real, *real.parents) if path in kinds), "")
    if kind.startswith(NETWORK_FILE_SYSTEMS + NETWORK_FUSE):
        raise InputError(
            f"state_dir {folder} is on {kind}, where SQLite can corrupt its database: "
            "choose a folder on a local disk"
        )
