"""Which nodes can be judged at all, and when their past stops being a guide."""

import zlib

import numpy as np

from rackwatch.core import signals
from rackwatch.core.jobs import NodeState
from rackwatch.models.arrays import Array
from rackwatch.models.minute import Minute
from rackwatch.models.preprocess.layout import Layout
from rackwatch.models.state import State

_STANDBY_W = 35  # a BMC alone draws less, and no running server does
_LEAST_RUNNING_W = 100  # below this, still fans or silent CPUs mean standby too
_BOOT_S = 600  # fans and power race for this long after a node comes up
_ASLEEP = np.isin(np.arange(len(NodeState)), (NodeState.BOOTING, NodeState.POWER_SAVING))


class Regimes:
    def __init__(self, layout: Layout, state: State) -> None:
        self._layout, self._state = layout, state
        self._slept_at = state.array("slept_at", "node", fill=0, dtype=np.int64, of_regime=False)
        self._in_window = state.array("in_window", "node", fill=0, dtype=bool, of_regime=False)
        self._firmware = state.array("firmware", "node", fill=0, dtype=np.int64, of_regime=False)
        self._was_off = state.array("was_off", "node", fill=0, dtype=bool, of_regime=False)
        self._versions: object = None

    def update(self, minute: Minute, values: Array, healthy: Array) -> tuple[Array, Array]:
        """Return which nodes are off, and which are awake."""
        off = self._off(values)
        asleep = off | _ASLEEP[minute.states]
        if minute.maintenance or self._in_window.any():
            asleep |= self._follow_windows(minute)
        if minute.firmware != self._versions:
            self._follow_firmware(minute, healthy)
        self._slept_at[asleep] = minute.time
        return off, self._slept_at < minute.time - _BOOT_S

    def _off(self, values: Array) -> Array:
        layout = self._layout
        power, power_on = values[layout.row[signals.POWER]], values[layout.row[signals.POWER_ON]]
        fastest = np.fmax.reduce(values[layout.fans], initial=np.nan)
        hottest = np.fmax.reduce(values[layout.cpu_temps], initial=np.nan)
        # Where no power state is given, a node that seemed off stays so until it shows life.
        silent = hottest != hottest
        low = (power < _STANDBY_W) | ((power < _LEAST_RUNNING_W) & (silent | (fastest == 0)))
        seems_off = low | ((fastest == 0) & silent) | self._was_off
        seems_off &= ~((fastest > 0) | ((power > 0) & ~low))
        self._was_off[:] = np.where(power_on == power_on, power_on < 0.5, seems_off)
        return self._was_off.copy()

    def _follow_windows(self, minute: Minute) -> Array:
        inside = np.zeros(self._layout.size, bool)
        for window in minute.maintenance:
            inside |= self._layout.mask(window.nodes) if window.nodes else True
        self._renew(self._in_window & ~inside)
        self._in_window[:] = inside
        return inside

    def _follow_firmware(self, minute: Minute, healthy: Array) -> None:
        self._versions = minute.firmware
        texts = (minute.firmware.get(node, "") for node in self._layout.fleet.nodes)
        versions = np.array([zlib.crc32(text.encode()) for text in texts])
        updated = (versions != self._firmware) & (versions != 0) & (self._firmware != 0)
        self._renew(updated & healthy)  # new firmware must not make an open fault the new normal
        np.copyto(self._firmware, versions, where=versions != 0)

    def _renew(self, nodes: Array) -> None:
        if nodes.any():
            layout = self._layout
            self._state.forget("node", nodes)
            self._state.forget("rack", np.bincount(layout.rack_of, nodes) * 2 > layout.rack_sizes)
