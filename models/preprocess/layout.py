"""Where things are in a fleet's arrays. Built again whenever nodes or signals change."""

import re
from collections.abc import Iterable

import numpy as np

from rackwatch.core import signals as names
from rackwatch.models.arrays import Array, codes
from rackwatch.models.minute import Fleet

_SINGLES = (
    names.POWER,
    names.CPU_POWER,
    names.MEM_POWER,
    names.GPU_POWER,
    names.OUTLET_POWER,
    names.INLET,
    names.EXHAUST,
)
_USAGE = (names.CPU_UTIL, names.GPU_UTIL, names.MEM_USED, names.CPU_LOAD)


class Layout:
    """Readings are held as `[signal, node]`: sensors, then usage, then status.

    The contract's single signals always have a row, so no stage asks whether one exists.
    """

    def __init__(self, fleet: Fleet, given: tuple[str, ...], known: Iterable[str] = ()) -> None:
        """`known` sensors keep their rows though not given now: silence is not removal."""
        self.fleet, self.given = fleet, given
        self.size = len(fleet.nodes)
        self.racks = tuple(sorted(set(fleet.racks)))
        self.rack_row = {rack: row for row, rack in enumerate(self.racks)}
        self.rack_of, _ = codes(fleet.racks)
        self.rack_sizes = np.bincount(self.rack_of)
        self.types = tuple(sorted(set(fleet.types)))
        self.type_of, _ = codes(fleet.types)

        signals, names_seen = list(_SINGLES), {*given, *known}
        self.cpu_temps, self.gpu_temps, self.fans = (
            _append(signals, pattern, names_seen)
            for pattern in (names.CPU_TEMP, names.GPU_TEMP, names.FAN)
        )
        self.sensors = slice(0, len(signals))
        self.signals = (*signals, *_USAGE, *names.STATUS_SIGNALS)
        self.row = {signal: row for row, signal in enumerate(self.signals)}
        columns = [column for column, signal in enumerate(given) if signal in self.row]
        self._columns = np.array(columns, np.intp)
        self._rows = np.array([self.row[given[column]] for column in columns], np.intp)

    def arrange(self, values: Array) -> Array:
        arranged = np.full((len(self.signals), self.size), np.nan, np.float32)
        arranged[self._rows] = values.T[self._columns]
        return arranged

    def mask(self, nodes: Iterable[str]) -> Array:
        chosen = np.zeros(self.size, bool)
        chosen[[self.fleet.row[node] for node in nodes if node in self.fleet.row]] = True
        return chosen

    def rack_nodes(self, rack: str) -> list[str]:
        rows = np.flatnonzero(self.rack_of == self.rack_row[rack])
        return [self.fleet.nodes[row] for row in rows]

    def labels(self) -> dict[str, tuple[str, ...]]:
        return {
            "node": self.fleet.nodes,
            "rack": self.racks,
            "sensor": self.signals[self.sensors],
            "fan": self.signals[self.fans],
        }


def _append(signals: list[str], pattern: re.Pattern[str], seen: set[str]) -> slice:
    start = len(signals)
    signals += sorted(filter(pattern.fullmatch, seen))
    return slice(start, len(signals))
