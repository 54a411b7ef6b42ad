"""What BMCs, PDUs and Slurm report of a block: noisy, quantised, and now and then not at all."""

import numpy as np

from rackwatch.core import signals
from rackwatch.core.alerts import Kind
from rackwatch.core.jobs import NodeState
from rackwatch.lab.simulator.hardware import FANS, GPUS, SOCKETS, Hardware
from rackwatch.lab.simulator.physics import Block
from rackwatch.lab.simulator.scenario import Fault, Scenario
from rackwatch.models.arrays import Array

_CPU_TEMPS = tuple(f"cpu{n + 1}_temp_c" for n in range(SOCKETS))
_GPU_TEMPS = tuple(f"gpu{n + 1}_temp_c" for n in range(GPUS))
_FANS = tuple(f"fan{n + 1}_rpm" for n in range(FANS))
_EVERY_BMC = (signals.POWER, signals.INLET, *_CPU_TEMPS, *_GPU_TEMPS, *_FANS)
_METERED = (signals.CPU_POWER, signals.MEM_POWER, signals.GPU_POWER, signals.EXHAUST)
_OUTAGES_PER_DAY = 2


def signal_names(scenario: Scenario) -> tuple[str, ...]:
    slurm = (signals.CPU_LOAD, signals.MEM_USED)
    if scenario.bmc_only:
        return *_EVERY_BMC, *slurm
    status = (signals.POWER_ON, signals.POWER_LIMIT)
    return *_EVERY_BMC, *_METERED, signals.CPU_UTIL, signals.GPU_UTIL, *slurm, *status


def stuck_signals(fault: Fault) -> tuple[str, ...]:
    return [(signals.POWER, *_CPU_TEMPS), _EVERY_BMC, (signals.POWER,)][fault.variant % 3]


def read_sensors(
    block: Block, hardware: Hardware, scenario: Scenario, random: np.random.Generator
) -> dict[str, Array]:
    def noisy(values: Array, sigma: float, step: float) -> Array:
        noise = random.standard_normal(values.shape, np.float32)
        noise *= 1 + 4 * (random.random(values.shape, np.float32) < 0.02)  # heavy tails
        steps: Array = np.round((values + noise * np.float32(sigma)) / step)
        return steps * np.float32(step)

    gpus = np.where(hardware.has_gpus, 1, np.nan).astype(np.float32)
    bursts = 1 + 0.25 * (random.random(block.use.shape) < 0.01)[..., None]
    readings = {
        signals.POWER: noisy(block.power_w, 1, 1) + noisy(0 * block.use, 4, 1) * (block.use > 0.02),
        signals.INLET: np.round(noisy(block.inlet_c, 0.08, 0.01)),
        signals.CPU_POWER: noisy(block.cpu_w, 2, 1),
        signals.MEM_POWER: noisy(block.memory_w, 1, 1),
        signals.GPU_POWER: noisy(block.gpu_w, 3, 1) * gpus,
        signals.EXHAUST: noisy(block.exhaust_c, 0.3, 1),
        signals.CPU_UTIL: noisy(100 * block.use + 0.3, 0.4, 0.1).clip(0, 100),
        signals.GPU_UTIL: np.round(100 * block.gpu_use.mean(2)) * gpus,
        signals.CPU_LOAD: noisy(block.load, 0.03, 0.01).clip(0),
        signals.MEM_USED: noisy(block.memory_pct + 3, 0.05, 0.01).clip(0, 99.5),
        signals.POWER_LIMIT: np.round(1000 * block.cap) + 0 * block.use,
    }
    for names, parts in (
        (_CPU_TEMPS, noisy(block.cpu_c, 0.45, 1)),
        (_GPU_TEMPS, noisy(block.gpu_c, 0.45, 1) * gpus[:, None]),
        (_FANS, noisy(block.fan_rpm * bursts, 45, 86)),
    ):
        readings |= dict(zip(names, np.moveaxis(parts, 2, 0), strict=True))
    _switch_off(readings, block.states)
    _lose(readings, block, scenario, random)
    return readings


def read_pdus(block: Block, hardware: Hardware, random: np.random.Generator) -> Array:
    """`[minute, rack]`"""
    drawn = np.where(_is_off(block.states), 12, block.power_w)
    sums = np.add.reduceat(drawn, np.searchsorted(hardware.rack_of, range(hardware.rack_count)), 1)
    watts: Array = (sums * hardware.pdu_gain + hardware.pdu_offset_w).astype(np.float32)
    watts *= random.normal(1, 0.004, watts.shape)
    for fault, on in block.during(Kind.CROSS_PLANE_DRIFT, 20):
        watts[:, hardware.rack_of[fault.row]] *= 1 + on * (0.12 + 0.13 * fault.size)
    watts[random.random(watts.shape) < 0.003] = np.nan
    return watts.round()


def _is_off(states: Array) -> Array:
    return np.isin(states, (NodeState.POWER_SAVING, NodeState.DOWN))


def _switch_off(readings: dict[str, Array], states: Array) -> None:
    off = _is_off(states)
    for name, values in readings.items():
        if name not in (signals.INLET, signals.POWER_LIMIT):
            values[off] = 12 if name == signals.POWER else 0 if name in _FANS else np.nan
    readings[signals.POWER_ON] = 1.0 - off
    for name in (signals.CPU_LOAD, signals.MEM_USED):
        readings[name][np.isin(states, (NodeState.BOOTING, NodeState.UNKNOWN))] = np.nan


def _lose(
    readings: dict[str, Array], block: Block, scenario: Scenario, random: np.random.Generator
) -> None:
    of_bmc = [name for name in readings if name not in (signals.CPU_LOAD, signals.MEM_USED)]
    if scenario.ordinary_life:
        silent = random.random(block.use.shape) < _OUTAGES_PER_DAY / 1440
        silent |= np.roll(silent, 1, 0) | np.roll(silent, 2, 0)
        for name in of_bmc:
            readings[name][silent | (random.random(silent.shape, np.float32) < 0.002)] = np.nan
    for fault, on in block.during(Kind.SENSOR_DROPOUT):
        for name in [of_bmc, (signals.POWER,), _CPU_TEMPS][fault.variant % 3]:
            readings[name][on > 0, fault.row] = np.nan
