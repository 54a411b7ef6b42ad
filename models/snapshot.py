"""A pipeline's memory as bytes: plain arrays and one MessagePack record. No pickles."""

import io

import msgspec
import numpy as np

from rackwatch.core.alerts import Alert
from rackwatch.core.errors import RackwatchError
from rackwatch.models.alerting.monitoring import Monitoring
from rackwatch.models.checks import CHECKS
from rackwatch.models.fusion.episodes import Episode
from rackwatch.models.state import State

FORMAT = 1
_RECORD = "record"


class _Version(msgspec.Struct):
    format: int


class Record(msgspec.Struct):
    labels: dict[str, tuple[str, ...]]
    episodes: list[Episode]
    weak: dict[str, tuple[float, int]]
    alerts: dict[str, Alert]
    monitoring: Monitoring
    format: int = FORMAT


def encode(record: Record, state: State) -> bytes:
    packed = np.frombuffer(msgspec.msgpack.encode(record), np.uint8)
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **state.arrays, **{_RECORD: packed})
    return buffer.getvalue()


def decode(data: bytes) -> tuple[Record, State]:
    try:
        arrays = dict(np.load(io.BytesIO(data)))
        packed = arrays.pop(_RECORD).tobytes()
        version = msgspec.msgpack.decode(packed, type=_Version).format
        record = msgspec.msgpack.decode(packed, type=Record) if version == FORMAT else None
    except Exception as error:  # zipfile and numpy raise a dozen kinds on damaged bytes
        raise RackwatchError(f"the checkpoint is corrupt: {error}") from None
    if record is None:
        raise RackwatchError(f"the checkpoint has format {version}, not {FORMAT}")
    if any(episode.check_name not in CHECKS for episode in record.episodes):
        raise RackwatchError("the checkpoint names a check that this release lacks")
    state = State(record.labels)
    state.arrays = arrays
    return record, state
