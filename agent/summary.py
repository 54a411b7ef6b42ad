"""Gathers the devices' samples into one summary for each minute."""

import math
import struct
import threading
from collections import defaultdict
from dataclasses import dataclass, field

from rackwatch.core import signals
from rackwatch.core.alerts import BlindSpot
from rackwatch.core.times import MINUTE
from rackwatch.core.wire import RackMinute
from rackwatch.plugins.source import Rack, Reading

LARGEST = 1e30  # well within float32
MAX_SIGNALS = 256
MAX_NAME = 64
_NO_SAMPLE = (math.nan, math.nan, math.nan, 0.0)
_Samples = dict[tuple[str, str], list[float]]


@dataclass
class _Bucket:
    signals: _Samples = field(default_factory=lambda: defaultdict(list))  # by node and signal
    feeds: _Samples = field(default_factory=lambda: defaultdict(list))  # by feed and outlet, or ""


def minute_end(time: float) -> int:
    return (int(time) // MINUTE + 1) * MINUTE


class Summariser:
    """`add` is called by the devices' threads, and `close` by the agent's."""

    def __init__(self, rack: Rack) -> None:
        self._lock = threading.Lock()
        self._buckets: dict[int, _Bucket] = defaultdict(_Bucket)
        self._state = Reading()
        self.configure(rack)

    def configure(self, rack: Rack) -> None:
        with self._lock:
            self._rack = rack
            self._nodes = set(rack.nodes)
            self._columns: set[str] = set()
            self._giver: dict[tuple[str, str], int] = {}

    def add(self, precedence: int, reading: Reading) -> None:
        with self._lock:
            bucket = self._buckets[minute_end(self._rack.clock.now())]
            for node in reading.signals.keys() & self._nodes:
                for signal, value in reading.signals[node].items():
                    if abs(value) < LARGEST and self._admits(precedence, node, signal, bucket):
                        bucket.signals[node, signal].append(value)
            for feed, watts in reading.pdu_power_w.items():
                bucket.feeds[feed, ""].append(watts)
            for feed, outlets in reading.outlet_power_w.items():
                for outlet, watts in outlets.items():
                    bucket.feeds[feed, outlet].append(watts)
            self._state.failed_parts |= reading.failed_parts
            self._state.firmware |= reading.firmware
            self._state.models |= reading.models

    def close(self, blind_spots: tuple[BlindSpot, ...]) -> list[RackMinute]:
        """Every minute but the one that is running. The last one is there even if it is empty."""
        with self._lock:
            running = minute_end(self._rack.clock.now())
            ended = sorted({running - MINUTE, *self._buckets} - {running})
            buckets = {time: self._buckets.pop(time, _Bucket()) for time in ended}
            return [
                self._summary(time, bucket, blind_spots)
                for time, bucket in buckets.items()
                if time < running  # the others were stamped before the clock jumped back
            ]

    def _admits(self, precedence: int, node: str, signal: str, bucket: _Bucket) -> bool:
        """A series keeps to one device. Falling back to another would look like a fault."""
        giver = self._giver.get((node, signal), -1)
        if precedence <= giver:
            return precedence == giver
        fits = signal in self._columns or len(self._columns) < MAX_SIGNALS - 1
        if not (fits and 0 < len(signal) <= MAX_NAME and signal.isprintable()):
            return False
        self._columns.add(signal)
        self._giver[node, signal] = precedence
        bucket.signals.pop((node, signal), None)
        return True

    def _summary(
        self, time: int, bucket: _Bucket, blind_spots: tuple[BlindSpot, ...]
    ) -> RackMinute:
        nodes, state = self._rack.nodes, self._state
        cells = {key: _statistics(samples) for key, samples in bucket.signals.items()}
        cells |= self._outlet_power(bucket)
        columns = tuple(sorted(self._columns.union(signal for _, signal in cells)))
        table = [cells.get((node, signal), _NO_SAMPLE) for node in nodes for signal in columns]
        flat = [cell[statistic] for statistic in range(4) for cell in table]
        totals = {feed: bucket.feeds.get((feed, "")) for feed in self._rack.config.pdus}
        return RackMinute(
            rack=self._rack.name,
            time=time,
            nodes=nodes,
            signals=columns,
            statistics=struct.pack(f"<{len(flat)}f", *flat),
            pdu_power_w={feed: _statistics(it)[0] if it else None for feed, it in totals.items()},
            failed_parts={node: parts for node in nodes if (parts := state.failed_parts.get(node))},
            firmware={node: state.firmware[node] for node in nodes if node in state.firmware},
            models={node: state.models[node] for node in nodes if node in state.models},
            blind_spots=blind_spots,
        )

    def _outlet_power(self, bucket: _Bucket) -> dict[tuple[str, str], tuple[float, ...]]:
        """The sum of each node's outlets, where every one of them was read."""
        fed: dict[str, list[list[float]]] = defaultdict(list)
        for feed, pdu in self._rack.config.pdus.items():
            for outlet, node in pdu.outlets.items():
                fed[node].append(bucket.feeds.get((feed, str(outlet)), []))
        cells = {}
        for node, outlets in fed.items():
            if all(outlets):
                *sums, counts = zip(*map(_statistics, outlets), strict=True)
                cells[node, signals.OUTLET_POWER] = (*map(math.fsum, sums), min(counts))
        return cells


def _statistics(samples: list[float]) -> tuple[float, ...]:
    return sum(samples) / len(samples), min(samples), max(samples), len(samples)
