"""A rack's means for one minute, and the two forms that they are stored in."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
from msgspec import Struct

from rackwatch.core.wire import RackMinute
from rackwatch.models.minute import Floats


class Notes(Struct, frozen=True, array_like=True):
    """What a rack's minute holds besides its means."""

    time: int
    late: bool = False  # it came after the minute had closed, so it was never scored
    pdu_power_w: float | None = None  # the sum, when every feed gave a reading
    failed_parts: dict[str, tuple[str, ...]] = {}
    firmware: dict[str, str] = {}


@dataclass(frozen=True, slots=True)
class Readings:
    rack: str
    nodes: tuple[str, ...]
    signals: tuple[str, ...]
    means: Floats  # [node, signal]
    notes: Notes


def from_message(message: RackMinute, late: bool) -> Readings:
    shape = len(message.nodes), len(message.signals)
    means = np.frombuffer(message.statistics, "<f4", shape[0] * shape[1]).reshape(shape)
    feeds = [watts for watts in message.pdu_power_w.values() if watts is not None]
    total = sum(feeds) if feeds and len(feeds) == len(message.pdu_power_w) else None
    notes = Notes(message.time, late, total, message.failed_parts, message.firmware)
    return Readings(message.rack, message.nodes, message.signals, means, notes)


class _Hour(Struct, array_like=True):
    nodes: tuple[str, ...]
    signals: tuple[str, ...]
    notes: bytes  # compressed, one for each minute
    planes: list[bytes]  # compressed, one for each byte of the [signal, node, minute] means


def pack_hour(minutes: Sequence[Readings]) -> bytes:
    """Lossless. Like bytes of like series lie together, which is what lets zlib shrink them."""
    layouts = dict.fromkeys((minute.nodes, minute.signals) for minute in minutes)
    rows = _positions([node for nodes, _ in layouts for node in nodes])
    columns = _positions([signal for _, signals in layouts for signal in signals])
    cells = {
        (nodes, signals): np.ix_([rows[n] for n in nodes], [columns[s] for s in signals])
        for nodes, signals in layouts
    }
    means = np.full((len(minutes), len(rows), len(columns)), np.nan, "<f4")
    for index, minute in enumerate(minutes):
        means[index][cells[minute.nodes, minute.signals]] = minute.means
    planes = np.ascontiguousarray(means.T).view(np.uint8).reshape(-1, 4).T
    notes = zlib.compress(msgspec.msgpack.encode([minute.notes for minute in minutes]))
    packed = [zlib.compress(plane.tobytes()) for plane in planes]
    return msgspec.msgpack.encode(_Hour(tuple(rows), tuple(columns), notes, packed))


def unpack_hour(rack: str, blob: bytes) -> list[Readings]:
    hour = msgspec.msgpack.decode(blob, type=_Hour)
    notes = msgspec.msgpack.decode(zlib.decompress(hour.notes), type=list[Notes])
    planes = [np.frombuffer(zlib.decompress(plane), np.uint8) for plane in hour.planes]
    shape = len(hour.signals), len(hour.nodes), len(notes)
    means = np.ascontiguousarray(np.stack(planes, axis=1).view("<f4").reshape(shape).T)
    return [
        Readings(rack, hour.nodes, hour.signals, *pair) for pair in zip(means, notes, strict=True)
    ]


def _positions(names: list[str]) -> dict[str, int]:
    return {name: index for index, name in enumerate(dict.fromkeys(names))}
