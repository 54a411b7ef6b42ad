"""The scheduler: books nodes for jobs, and for the admin's drains, reboots and power saving."""

from dataclasses import dataclass

import numpy as np

from rackwatch.core.jobs import NodeState
from rackwatch.lab.simulator.applications import CPU_APPLICATIONS, GPU_APPLICATIONS, Application
from rackwatch.lab.simulator.hardware import CPUS, GPUS, Hardware
from rackwatch.lab.simulator.scenario import Scenario

LEAD_IN_MIN = 1440  # the queue is already running when the recording starts
_WIDTHS, _WIDTH_ODDS = (1, 2, 4, 8, 16), (0.6, 0.14, 0.14, 0.08, 0.04)
_SHARED_ODDS = 0.25
_TICK_MIN = 2
_CHORES_PER_NODE_DAY = 0.05


@dataclass(frozen=True)
class Booking:
    rows: tuple[int, ...]
    start_min: float
    end_min: float
    application: str = ""  # none: the node is held, but runs nothing
    state: NodeState = NodeState.IN_SERVICE
    cpus: int = CPUS  # on each node
    gpus: int = GPUS
    seed: int = 0

    @property
    def is_job(self) -> bool:
        return bool(self.application) and self.state is NodeState.IN_SERVICE


class Queue:
    def __init__(self, scenario: Scenario, hardware: Hardware, closed: tuple[int, int]) -> None:
        """Nothing runs in the `closed` span, which is for maintenance."""
        self._scenario, self._hardware, self._closed = scenario, hardware, closed
        self._random = np.random.default_rng([scenario.seed, 2])
        self._free_at = np.where(hardware.in_slurm, -np.inf, np.inf)
        self._working_until = np.full(hardware.size, -np.inf)
        self.bookings: list[Booking] = []
        for job in scenario.jobs:
            self._book(job.rows, job.start_min, job.end_min, job.application)
        pools = [hardware.in_slurm & (hardware.has_gpus == gpus) for gpus in (False, True)]
        for minute in range(-LEAD_IN_MIN, scenario.minutes, _TICK_MIN):
            if not closed[0] - 10 <= minute < closed[1]:
                for pool in pools:
                    self._fill(minute, pool)
                if scenario.ordinary_life:
                    self._chores(minute)
        if scenario.ordinary_life:
            self._service_work()

    def _fill(self, minute: int, pool: np.ndarray) -> None:
        random = self._random
        wanted = self._scenario.load * pool.sum() * (1 + 0.25 * np.sin(minute / 500))
        while (lacking := wanted - (self._working_until[pool] > minute).sum()) > 0:
            # Slurm prefers the first nodes, so some stay idle for hours on a busy cluster.
            free = np.flatnonzero(pool & (self._free_at <= minute))
            width = random.choice(_WIDTHS, p=_WIDTH_ODDS)
            if width > min(len(free), 2 + 4 * lacking) or random.random() > lacking:
                return
            rows = np.sort(
                free[np.argsort(np.arange(len(free)) * random.random(len(free)))[:width]]
            )
            self._submit(minute + random.random() * _TICK_MIN, tuple(rows.tolist()))

    def _submit(self, start: float, rows: tuple[int, ...]) -> None:
        random = self._random
        length = min(random.lognormal(np.log(170), 1.2), 2880)
        end = start + (length if random.random() > 0.1 else random.uniform(0.1, 4))
        end = min(end, self._closed[0]) if start < self._closed[0] else end
        if self._hardware.has_gpus[rows[0]]:
            gpus = GPUS if len(rows) > 1 else int(random.choice([1, 2, GPUS, GPUS]))
            self._book(rows, start, end, self._pick(GPU_APPLICATIONS), cpus=32 * gpus, gpus=gpus)
        elif len(rows) == 1 and random.random() < _SHARED_ODDS:
            for cpus in (64, 32, 16, 8):
                first, last = np.sort(random.uniform(start, end, 2)) if cpus < 64 else (start, end)
                self._book(rows, float(first), float(last), self._pick(CPU_APPLICATIONS), cpus=cpus)
        else:
            self._book(rows, start, end, self._pick(CPU_APPLICATIONS))
            if self._scenario.ordinary_life and random.random() < 0.1:
                self._book(rows, end, end + random.uniform(1, 8), "analysis", NodeState.COMPLETING)

    def _chores(self, minute: int) -> None:
        random = self._random
        free = np.flatnonzero(self._free_at <= minute)
        count = random.poisson(_CHORES_PER_NODE_DAY * self._scenario.nodes * _TICK_MIN / 1440)
        for row in random.permutation(free)[:count].tolist() if count else ():
            state, application, length = [
                (NodeState.DRAINED, "linpack", random.uniform(60, 400)),  # a burn-in
                (NodeState.POWER_SAVING, "", random.uniform(120, 900)),
                (NodeState.DOWN, "", random.uniform(30, 300)),
                (NodeState.BOOTING, "", 0),
            ][random.integers(4)]
            self._book((row,), minute, minute + length, application, state)
            if not application:
                self._book((row,), minute + length, minute + length + 7, "", NodeState.BOOTING)

    def _service_work(self) -> None:
        for row in np.flatnonzero(~self._hardware.in_slurm).tolist():
            minute = 0.0
            while minute < self._scenario.minutes:
                end = minute + self._random.exponential(120)
                self._book((row,), minute, end, self._pick(CPU_APPLICATIONS), NodeState.UNKNOWN, 64)
                minute = end

    def _pick(self, applications: dict[str, Application]) -> str:
        return str(self._random.choice(list(applications)))

    def _book(
        self,
        rows: tuple[int, ...],
        start: float,
        end: float,
        application: str,
        state: NodeState = NodeState.IN_SERVICE,
        cpus: int = CPUS,
        gpus: int = GPUS,
    ) -> None:
        seed = int(self._random.integers(1 << 20))
        booking = Booking(rows, start, end, application, state, cpus, gpus, seed)
        self.bookings.append(booking)
        nodes = list(rows)
        self._free_at[nodes] = np.maximum(self._free_at[nodes], end)
        if booking.is_job:
            self._working_until[nodes] = self._free_at[nodes]
