"""The pipeline's state on disk: a line of JSON, then its snapshot."""

import zlib
from pathlib import Path

import msgspec
from msgspec import Struct

from rackwatch.core.config.site import Config
from rackwatch.core.errors import RackwatchError
from rackwatch.plugins.files import replacing

CHECKPOINT_VERSION = 1


class Header(Struct, frozen=True):
    version: int
    time: int  # the last minute that the pipeline had been given
    bundle: str
    crc32: int


def checkpoint_path(config: Config) -> Path:
    return config.state_dir / "checkpoint"


def write_checkpoint(path: Path, time: int, bundle: str, snapshot: bytes) -> None:
    header = Header(CHECKPOINT_VERSION, time, bundle, zlib.crc32(snapshot))
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.writelines([msgspec.json.encode(header), b"\n", snapshot])


def read_checkpoint(path: Path) -> tuple[Header, bytes]:
    with path.open("rb") as file:
        try:
            header = msgspec.json.decode(file.readline(4096), type=Header)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise RackwatchError(f"{path} is damaged") from None
        snapshot = file.read()
    if header.version != CHECKPOINT_VERSION:
        raise RackwatchError(f"{path} has format {header.version}, from another release")
    if zlib.crc32(snapshot) != header.crc32:
        raise RackwatchError(f"{path} is damaged")
    return header, snapshot
