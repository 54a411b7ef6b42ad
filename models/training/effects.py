"""What each injected fault does to one node's or one rack's recorded readings."""

import re
from collections.abc import Callable

import numpy as np

from rackwatch.core import signals as names
from rackwatch.core.alerts import Kind
from rackwatch.models.arrays import Array, quantile

_CHIP_C_PER_W = 0.03
_TEMPS = re.compile(r".*_temp_c")
_FROM_BMC = re.compile(r"(.*_)?power_w|.*_temp_c|fan\d+_.*")


class Patch:
    """What one fault may change: `values` is `[step, node, signal]`, `pdu` `[step]`."""

    def __init__(
        self,
        values: Array,
        pdu: Array,
        signals: tuple[str, ...],
        ages_min: Array,
        cpus: int,
        random: np.random.Generator,
    ) -> None:
        self.values, self.pdu, self.cpus, self.random = values, pdu, cpus, random
        self._signals, self._ages_min = signals, ages_min

    def columns(self, pattern: str | re.Pattern[str]) -> list[int]:
        """Those of the signals that the node has throughout."""
        present = np.isfinite(self.values).mean((0, 1)) > 0.8
        return [c for c, s in enumerate(self._signals) if present[c] and re.fullmatch(pattern, s)]

    def some(self, pattern: re.Pattern[str]) -> list[int]:
        """All such signals, or just one."""
        columns = self.columns(pattern)
        one = columns and self.random.random() < 0.4
        return [int(self.random.choice(columns))] if one else columns

    def ramp(self, longest_min: float) -> Array:
        length = min(self.random.uniform(0, longest_min), self._ages_min[-1])
        return np.minimum(self._ages_min / max(length, 1e-3), 1)[:, None, None]

    def add(self, columns: list[int], amount: Array | float) -> bool:
        self.values[..., columns] += amount
        return bool(columns)

    def watts(self) -> float:
        power = self.columns(names.POWER)
        return float(quantile(self.values[..., power].ravel(), 0.5)) if power else 0.0

    def draw(self, watts: Array | float, in_cpus: bool) -> bool:
        """Change the node's power, and everything that must follow it."""
        if not self.add(self.columns(names.POWER), watts):
            return False
        self.add(self.columns(names.OUTLET_POWER), watts)
        self.pdu += np.ravel(watts)
        if in_cpus:
            self.add(self.columns(names.CPU_POWER), watts)
            self.add(self.columns(names.CPU_TEMP), np.round(watts * _CHIP_C_PER_W))
        return True


def _idle_power(patch: Patch) -> bool:
    return patch.draw(patch.random.uniform(80, 220), patch.random.random() < 0.5)


def _peer_divergence(patch: Patch) -> bool:
    change = patch.random.uniform(0.18, 0.35) * patch.random.choice([-1, -1, 1])
    return patch.draw(change * patch.watts(), in_cpus=True)


def _job_excess_power(patch: Patch) -> bool:
    return patch.draw(patch.random.uniform(0.15, 0.35) * patch.watts(), in_cpus=False)


def _cpu_exhaustion(patch: Patch) -> bool:
    share = patch.random.uniform(0.5, 1)
    loaded = patch.add(patch.columns(names.CPU_LOAD), share * patch.cpus * patch.ramp(15))
    used = patch.add(patch.columns(names.CPU_UTIL), 95 * share)
    return (loaded or used) and patch.draw(0.8 * share * patch.watts(), in_cpus=True)


def _archetype_drift(patch: Patch) -> bool:
    cpu = patch.columns(names.CPU_POWER)
    patch.values[..., patch.columns(names.MEM_POWER)] *= 1 + patch.ramp(30)
    return bool(cpu) and patch.draw(-0.3 * patch.watts() * patch.ramp(30), in_cpus=True)


def _warm_air(patch: Patch) -> bool:
    rise = np.round(patch.random.uniform(3.5, 7) * patch.ramp(40))
    return bool(patch.columns(names.INLET)) and patch.add(patch.columns(_TEMPS), rise)


def _thermal_drift(patch: Patch) -> bool:
    rise = np.round(patch.random.uniform(5, 14) * patch.ramp(1e6))
    return patch.add(patch.some(names.CPU_TEMP), rise)


def _gpu_runaway(patch: Patch) -> bool:
    rise = np.round(patch.random.uniform(10, 22) * patch.ramp(30))
    return patch.add(patch.some(names.GPU_TEMP), rise)


def _fan_drop(patch: Patch) -> bool:
    fans = patch.some(names.FAN)
    patch.values[..., fans] *= patch.random.uniform(0.15, 0.5)
    return bool(fans)


def _dropout(patch: Patch) -> bool:
    return patch.add(patch.some(_FROM_BMC), np.nan)


def _stuck(patch: Patch) -> bool:
    columns = patch.columns(names.POWER) + patch.columns(names.CPU_TEMP)
    patch.values[..., columns] = np.fmax.reduce(patch.values[:3, :, columns])
    return bool(columns)


def _memory_leak(patch: Patch) -> bool:
    memory = patch.columns(names.MEM_USED)
    return patch.add(memory, (97 - patch.values[..., memory]) * patch.ramp(1e6))


def _cross_plane_drift(patch: Patch) -> bool:
    patch.pdu *= 1 + patch.random.uniform(0.1, 0.25) * patch.ramp(60).ravel()
    return bool(np.isfinite(patch.pdu).mean() > 0.8)


# Each says whether the node had the signals for it.
EFFECTS: dict[Kind, Callable[[Patch], bool]] = {
    Kind.IDLE_POWER: _idle_power,
    Kind.PEER_DIVERGENCE: _peer_divergence,
    Kind.COOLING_FAILURE: _warm_air,
    Kind.SENSOR_DROPOUT: _dropout,
    Kind.FAN_DROP: _fan_drop,
    Kind.THERMAL_DRIFT: _thermal_drift,
    Kind.JOB_EXCESS_POWER: _job_excess_power,
    Kind.STUCK_SENSOR: _stuck,
    Kind.GPU_THERMAL_RUNAWAY: _gpu_runaway,
    Kind.ARCHETYPE_DRIFT: _archetype_drift,
    Kind.RACK_COMMON_MODE: _warm_air,
    Kind.CROSS_PLANE_DRIFT: _cross_plane_drift,
    Kind.MEMORY_LEAK: _memory_leak,
    Kind.CPU_EXHAUSTION: _cpu_exhaustion,
}
