"""A pipeline's memory as bytes: plain arrays and one MessagePack record. No pickles."""

import io
import zipfile

import msgspec
import numpy as np

from rackwatch.core.alerts import Alert
from rackwatch.core.errors import RackwatchError
from rackwatch.models.alerting.monitoring import Monitoring
from rackwatch.models.fusion.episodes import Episode
from rackwatch.models.state import State

FORMAT = 1
_RECORD = "record"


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
        record = msgspec.msgpack.decode(arrays.pop(_RECORD).tobytes(), type=Record)
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, msgspec.DecodeError) as error:
        raise RackwatchError(f"the checkpoint is corrupt: {error}") from None
    if record.format != FORMAT:
        raise RackwatchError(f"the checkpoint has format {record.format}, not {FORMAT}")
    state = State(record.labels)
    state.arrays = arrays
    return record, state
