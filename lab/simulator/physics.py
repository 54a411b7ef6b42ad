"""True power, heat and air for a block of minutes, faults included. Arrays are `[minute, node]`."""

from collections.abc import Iterable, Iterator

import numpy as np

from rackwatch.core.alerts import Kind
from rackwatch.core.jobs import NodeState
from rackwatch.lab.simulator.applications import APPLICATIONS, activity, memory_pct
from rackwatch.lab.simulator.hardware import CPUS, FANS, GPUS, SOCKETS, Hardware
from rackwatch.lab.simulator.queue import Booking
from rackwatch.lab.simulator.scenario import Fault
from rackwatch.lab.simulator.site_life import SiteLife
from rackwatch.models.arrays import Array

_LOAD_LAG_MIN = 6


class Block:
    def __init__(
        self,
        minutes: Array,
        hardware: Hardware,
        life: SiteLife,
        bookings: Iterable[Booking],
        faults: Iterable[Fault],
    ) -> None:
        self.minutes, self._hardware = minutes, hardware
        self.faults = [f for f in faults if f.start_min <= minutes[-1] and f.end_min > minutes[0]]
        self.states = np.zeros((len(minutes), hardware.size), np.int8)
        self.states[:, hardware.in_slurm] = NodeState.IN_SERVICE
        self.use, self._effort, self._traffic, self.memory_pct = (self._zeros() for _ in range(4))
        self._hot_spots, self.gpu_use = self._zeros(SOCKETS), self._zeros(GPUS)
        for booking in bookings:
            self._run(booking)
        self.cap = life.cpu_cap(minutes)
        self._draw_power()
        self._warm_up(life)

    def during(self, kind: Kind, ramp_min: float = 0) -> Iterator[tuple[Fault, Array]]:
        """Each fault of the kind, with how far it has come at each minute: 0 outside it."""
        for fault in self.faults:
            if fault.kind is kind:
                length = fault.end_min - fault.start_min
                age = self.minutes - fault.start_min + 1
                progress = np.clip(age / np.clip(ramp_min, 1, length), 0, 1) * (age <= length)
                yield fault, progress.astype(np.float32)

    def _zeros(self, *parts: int) -> Array:
        return np.zeros((len(self.minutes), self._hardware.size, *parts), np.float32)

    def _run(self, booking: Booking) -> None:
        first, last = np.searchsorted(self.minutes, (booking.start_min, booking.end_min))
        cells = np.s_[first:last, list(booking.rows)]
        if booking.state is not NodeState.IN_SERVICE:
            self.states[cells] = booking.state
        if not booking.application or first == last:
            return
        application, seed = APPLICATIONS[booking.application], booking.seed
        random, width = np.random.default_rng(seed), len(booking.rows)
        age = (self.minutes[first:last, None] - booking.start_min).astype(np.float32)
        level, writing = activity(application, age, seed)
        balance = random.normal(1, 0.025, width)
        balance[0] *= application.rank_zero
        waiting = writing & (np.arange(width) > 0 if width > 1 else True)
        level = level * balance * np.where(waiting, 0.3, 1)
        share = booking.cpus / CPUS
        use = np.minimum(application.use * random.uniform(0.85, 1.05) * level, 1) * share
        self.use[cells] += use
        self._effort[cells] += use * application.intensity * random.uniform(0.9, 1.05)
        self._traffic[cells] += level * application.memory_traffic * share
        self._hot_spots[cells] += (level * share)[..., None] * random.normal(0, 0.9, SOCKETS)
        self.gpu_use[cells] += (level * application.gpu_use)[..., None].clip(max=1) * (
            np.arange(GPUS) < booking.gpus
        )
        length = booking.end_min - booking.start_min
        self.memory_pct[cells] += memory_pct(application, age, length, seed) * share

    def _draw_power(self) -> None:
        hardware = self._hardware
        for fault, on in self.during(Kind.CPU_EXHAUSTION):
            self.use[:, fault.row] += on * (0.7 + 0.3 * fault.size)
            self._effort[:, fault.row] += on * (0.6 + 0.3 * fault.size)
        for fault, on in self.during(Kind.ARCHETYPE_DRIFT, 20):  # it spins and thrashes
            self._effort[:, fault.row] *= 1 - on * (0.6 + 0.2 * fault.size)
            self._traffic[:, fault.row] += on * (1.4 - self._traffic[:, fault.row])
        for fault, on in self.during(Kind.MEMORY_LEAK, np.inf):
            self.memory_pct[:, fault.row] += on * (96 - self.memory_pct[:, fault.row])
        self.load = lag(self.use, _LOAD_LAG_MIN) * CPUS
        self.cpu_w = hardware.cpu_idle_w + hardware.cpu_full_w * np.minimum(
            self._effort**0.7, self.cap
        )
        self.memory_w = 30 + 55 * self._traffic
        self._each_gpu_w = hardware.gpu_idle_w + hardware.gpu_full_w * self.gpu_use
        self._each_gpu_w *= hardware.has_gpus[:, None]
        self.gpu_w = self._each_gpu_w.sum(2)
        self._stray_w = self._zeros()
        total = hardware.board_w + self.cpu_w + self.memory_w + self.gpu_w
        for fault, on in self.during(Kind.PEER_DIVERGENCE):
            change = (0.25 + 0.15 * fault.size) if fault.variant == 5 else -0.22 - 0.1 * fault.size
            self.cpu_w[:, fault.row] += on * change * total[:, fault.row]
        self.cpu_w = np.maximum(self.cpu_w, 0.8 * hardware.cpu_idle_w)
        for fault, on in self.during(Kind.IDLE_POWER):
            part = self.cpu_w if fault.variant % 2 else self._stray_w
            part[:, fault.row] += on * (110 + 110 * fault.size)
        for fault, on in self.during(Kind.JOB_EXCESS_POWER):
            self._stray_w[:, fault.row] += on * (0.2 + 0.15 * fault.size) * total[:, fault.row]

    def _warm_up(self, life: SiteLife) -> None:
        hardware = self._hardware
        cpu_w, gpu_w = lag(self.cpu_w, hardware.lag_min), lag(self._each_gpu_w, hardware.lag_min)
        heat = np.maximum((cpu_w - hardware.cpu_idle_w) / hardware.cpu_full_w, gpu_w.max(2) / 400)
        self.inlet_c = life.inlet_c(self.minutes) + hardware.recirculation_c * heat
        for fault, on in self.during(Kind.COOLING_FAILURE, 0):
            ramp = np.clip((self.minutes - fault.start_min + 1) / (1 + 6 * fault.variant), 0, 1)
            self.inlet_c[:, fault.row] += on * ramp * (4 + 2 * fault.size)
        for fault, on in self.during(Kind.RACK_COMMON_MODE, 10):
            rack = hardware.rack_of == hardware.rack_of[fault.row]
            self.inlet_c[:, rack] += on[:, None] * (4 + 3 * fault.size)

        speed = (1 + hardware.fan_response * heat + 0.03 * (self.inlet_c - 23).clip(0)).clip(0.9)
        speed = (speed * life.fan_curve(self.minutes))[..., None].repeat(FANS, 2)
        speed[self.states == NodeState.BOOTING] = 2.6
        for fault, on in self.during(Kind.FAN_DROP):
            fans = slice(None) if fault.variant < 3 else slice(fault.variant - 3, fault.variant - 2)
            speed[:, fault.row, fans] *= 1 - on[:, None] * (0.55 + 0.25 * fault.size)
        self.fan_rpm = speed * hardware.fan_rpm
        resistance = lag(speed.mean(2) ** -0.35, 4)[..., None]

        self.cpu_c = cpu_w[..., None] * hardware.cpu_c_per_w * resistance + 6
        self.cpu_c += lag(self._hot_spots + self.inlet_c[..., None], hardware.lag_min)
        self.gpu_c = gpu_w * hardware.gpu_c_per_w * resistance + self.inlet_c[..., None] + 4
        for fault, on in self.during(Kind.THERMAL_DRIFT, np.inf):
            sockets = (
                slice(None) if fault.variant < 4 else slice(fault.variant - 4, fault.variant - 3)
            )
            self.cpu_c[:, fault.row, sockets] += on[:, None] * (6 + 8 * fault.size)
        for fault, on in self.during(Kind.GPU_THERMAL_RUNAWAY, 12):
            self.gpu_c[:, fault.row, : 1 if fault.variant < 4 else GPUS] += on[:, None] * (
                12 + 10 * fault.size
            )
        parts = hardware.board_w + self.cpu_w + self.memory_w + self.gpu_w + self._stray_w
        self.power_w = (parts + 2.5 * (speed**3).sum(2)) * 1.04
        self.exhaust_c = self.inlet_c + lag(self.power_w, 5) * 0.02 * resistance[..., 0]


def lag(values: Array, time_constant_min: float) -> Array:
    rate = np.float32(1 - np.exp(-1 / time_constant_min))
    lagged = values.astype(np.float32)
    for step in range(1, len(lagged)):
        lagged[step] = lagged[step - 1] + rate * (lagged[step] - lagged[step - 1])
    return lagged
