"""The same few physical quantities for every node, whatever sensors it has."""

from enum import IntEnum, auto

import numpy as np

from rackwatch.core import signals
from rackwatch.models.arrays import Array, follow, group_quantile, smoothing
from rackwatch.models.preprocess.allocation import Allocation
from rackwatch.models.preprocess.frame import Frame
from rackwatch.models.preprocess.layout import Layout
from rackwatch.models.state import State


class Channel(IntEnum):
    ONE = 0  # the intercept
    POWER = auto()
    CPU_POWER = auto()
    GPU_POWER = auto()
    GPU_USE = auto()  # 0 to 1
    POWER_LAG = auto()  # the four above, as a chip's temperature feels them
    CPU_POWER_LAG = auto()
    GPU_POWER_LAG = auto()
    GPU_USE_LAG = auto()
    POWER_SOAK = auto()  # and as its heat sink does
    CPU_POWER_SOAK = auto()
    GPU_POWER_SOAK = auto()
    GPU_USE_SOAK = auto()
    LOG_POWER = auto()
    SURGE = auto()  # power that temperatures have not yet felt
    SWING = auto()  # how restless power is, as a share of it
    MEM_POWER = auto()
    OUTLET_POWER = auto()
    CPU_USE = auto()  # 0 to 1, from utilisation or else from load
    ROOT_CPU_USE = auto()  # power is concave in use
    MEM_USED = auto()
    INLET = auto()
    LOCAL_INLET = auto()  # less what the node's rack has in common
    CPU_RISE = auto()  # over the inlet, for the mean of the parts
    TOP_CPU_RISE = auto()  # and for the hottest
    GPU_RISE = auto()
    TOP_GPU_RISE = auto()
    GPU_GAP = auto()  # the hottest over the next, while both are working
    LOG_FAN = auto()
    FAN_EFFORT = auto()  # speed cubed, which a fan's power follows
    IDLE_POWER = auto()  # power, only while the node is idle


C = Channel
_DIRECT = {
    C.POWER: signals.POWER,
    C.CPU_POWER: signals.CPU_POWER,
    C.GPU_POWER: signals.GPU_POWER,
    C.GPU_USE: signals.GPU_UTIL,
    C.MEM_POWER: signals.MEM_POWER,
    C.OUTLET_POWER: signals.OUTLET_POWER,
    C.MEM_USED: signals.MEM_USED,
    C.INLET: signals.INLET,
}
_LAGS_MIN = np.array([2.0, 8.0])[:, None, None]
_STALE_MIN = 8  # after a longer gap, a lag starts again
_USUAL_INLET_C = 22  # stands in on a site with no inlet sensor; baselines absorb the error
_OFFSET_MEMORY_MIN = 1440
_WORKING_RISE_C, _LOPSIDED = 20, 0.45  # a GPU that is cooler, or further behind, may be idle
_QUORUM = 3  # a median of fewer nodes follows one node's fault


class Channels:
    def __init__(self, layout: Layout, state: State) -> None:
        self._layout = layout
        self._direct = np.array(list(_DIRECT)), np.array([layout.row[s] for s in _DIRECT.values()])
        self._lagged = state.array("lagged", 2, 4, "node", of_regime=False)
        self._gap_min = state.array("lag_gap_min", 4, "node", fill=0, of_regime=False)
        self._offset = state.array("inlet_offset", "node")
        self._offset_min = state.array("inlet_offset_min", "node", fill=0)
        self._shift = state.array("rack_shift", "rack", fill=0, of_regime=False)
        self.full_speed = np.array(
            [1e4 if fan.endswith("rpm") else 1e2 for fan in layout.signals[layout.fans]], np.float32
        )[:, None]

    def update(self, frame: Frame, values: Array, has: Array, allocation: Allocation) -> None:
        """`values` are the readings to trust, and `has` tells which sensors a node has."""
        layout = self._layout
        x = self.values = np.empty((len(C), layout.size), np.float32)
        x[C.ONE] = 1
        x[self._direct[0]] = values[self._direct[1]]
        x[C.GPU_USE] /= 100
        drives = x[C.POWER : C.POWER_LAG]
        self._gap_min += frame.span_min
        self._gap_min *= drives != drives
        self._lagged[:, self._gap_min > _STALE_MIN] = np.nan
        follow(self._lagged, drives, smoothing(frame.span_min, _LAGS_MIN))
        x[C.POWER_LAG : C.LOG_POWER] = (self._lagged + 0 * drives).reshape(8, -1)
        x[C.LOG_POWER] = np.log(x[C.POWER_LAG])
        x[C.SURGE] = x[C.POWER] - x[C.POWER_LAG]
        x[C.SWING] = abs(x[C.POWER] / x[C.POWER_SOAK] - 1)
        x[C.IDLE_POWER] = np.where(allocation.idle, x[C.POWER], np.nan)

        use = values[layout.row[signals.CPU_UTIL]] / 100
        self.use_lags = use != use
        load = np.minimum(values[layout.row[signals.CPU_LOAD]] / allocation.cpus, 1)
        x[C.CPU_USE] = np.where(self.use_lags, load, use)
        x[C.ROOT_CPU_USE] = np.sqrt(x[C.CPU_USE])

        self.inlet = self._follow_air(frame, x)
        for parts, rise in ((layout.cpu_temps, C.CPU_RISE), (layout.gpu_temps, C.GPU_RISE)):
            x[rise] = _mean_of_all(values[parts], has[parts]) - self.inlet
            x[rise + 1] = np.fmax.reduce(values[parts], initial=np.nan) - self.inlet + 0 * x[rise]
        x[C.GPU_GAP] = self._gpu_gap(values[layout.gpu_temps], x[C.TOP_GPU_RISE])
        self.fans = np.where(has[layout.fans], values[layout.fans] / self.full_speed, np.nan)
        speed = np.maximum(_mean_of_all(self.fans, has[layout.fans]), 0.01)
        x[C.LOG_FAN] = np.log(speed)
        x[C.FAN_EFFORT] = speed * speed * speed

    def _gpu_gap(self, temps: Array, top_rise: Array) -> Array | float:
        if len(temps) < 2:
            return np.nan
        top, second = -np.sort(-temps, axis=0)[:2]
        gap = top - second
        working = (top_rise - gap > _WORKING_RISE_C) & (gap < _LOPSIDED * top_rise)
        return np.where(working, gap, np.nan)

    def _follow_air(self, frame: Frame, x: Array) -> Array:
        """Split inlets into each rack's common shift and each node's own part; fill the gaps."""
        layout, inlet = self._layout, x[C.INLET]
        moved = inlet - self._offset
        shift, counts = group_quantile(moved, layout.rack_of, len(layout.racks))
        few = counts < _QUORUM
        self.rack_shift = np.where(few, np.nan, shift)
        if few.any():
            room, count = group_quantile(moved, np.zeros(layout.size, np.intp), 1)
            shift[few] = room[0] if count[0] >= _QUORUM else self._shift[few]
        self._shift[:] = shift
        common = shift[layout.rack_of]
        x[C.LOCAL_INLET] = inlet - common
        if frame.slow_span_min:
            self._offset_min += frame.slow_span_min * (inlet == inlet)
            rate = frame.slow_span_min / np.minimum(self._offset_min, _OFFSET_MEMORY_MIN)
            follow(self._offset, x[C.LOCAL_INLET], rate)
        guess = np.where(self._offset == self._offset, self._offset, _USUAL_INLET_C) + common
        return np.where(inlet == inlet, inlet, guess)


def _mean_of_all(values: Array, has: Array) -> Array:
    """NaN unless every part answers: the mean of the rest would look like a change."""
    mean: Array = np.add.reduce(values, where=has) / np.add.reduce(has, dtype=np.float32)
    return mean
