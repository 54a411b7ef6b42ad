"""Plans the 14 kinds of fault of the INSIGHT-HPC paper, each where it can happen."""

from collections import defaultdict

import numpy as np

from rackwatch.core.alerts import Label
from rackwatch.lab.simulator.applications import APPLICATIONS
from rackwatch.lab.simulator.hardware import CPUS, Hardware
from rackwatch.lab.simulator.queue import Booking
from rackwatch.lab.simulator.scenario import Fault, Scenario
from rackwatch.models.training.faults import FAULT_KINDS

_APART_MIN = 180  # between two faults of one node
_INTO_JOB_MIN = 45
_FIRST_MIN = 120
_ATTEMPTS = 200


class FaultPlan:
    def __init__(
        self,
        scenario: Scenario,
        hardware: Hardware,
        bookings: list[Booking],
        closed: list[tuple[int, int]],
    ) -> None:
        """No fault touches a `closed` span."""
        self._scenario, self._hardware = scenario, hardware
        self._random = np.random.default_rng([scenario.seed, 3])
        self._bookings: defaultdict[int, list[Booking]] = defaultdict(list)
        for booking in bookings:
            for row in booking.rows:
                self._bookings[row].append(booking)
        self._taken = {row: list(closed) for row in range(hardware.size)}
        self.faults = list(scenario.faults)
        quiet = int(scenario.quiet_days * 1440)
        self._add(_FIRST_MIN, quiet, scenario.background_rate)
        self._add(max(quiet, _FIRST_MIN), scenario.minutes, scenario.fault_rate)

    def labels(self) -> list[Label]:
        fleet, time = self._hardware.fleet, self._scenario.time
        return [
            Label(time(fault.start_min), time(fault.end_min), *place, fault.kind.value)
            for fault in sorted(self.faults, key=lambda fault: fault.start_min)
            for place in [
                ("rack", fleet.racks[fault.row])
                if FAULT_KINDS[fault.kind].of_rack
                else ("node", fleet.nodes[fault.row])
            ]
        ]

    def _add(self, first: int, last: int, rate: float) -> None:
        random = self._random
        count = round(rate * self._scenario.nodes * max(last - first, 0) / 1440 / 1000)
        odds = np.array([shape.odds for shape in FAULT_KINDS.values()], float)
        drawn = random.choice(len(odds), count, p=odds / odds.sum())
        kinds = [list(FAULT_KINDS)[index] for index in drawn]
        for kind in sorted(kinds, key=lambda kind: not FAULT_KINDS[kind].of_rack):
            for _ in range(_ATTEMPTS):
                start = int(random.integers(first, last))
                end = start + int(random.uniform(*FAULT_KINDS[kind].hours) * 60)
                row = int(random.integers(self._scenario.nodes))
                fault = Fault(kind, row, start, end, random.random(), int(random.integers(6)))
                if end < last - 30 and self._claim(fault):
                    break

    def _claim(self, fault: Fault) -> bool:
        rack_of = self._hardware.rack_of
        of_rack = FAULT_KINDS[fault.kind].of_rack
        rows = np.flatnonzero(rack_of == rack_of[fault.row]).tolist() if of_rack else [fault.row]
        clashes = any(
            start - _APART_MIN < fault.end_min and fault.start_min < end + _APART_MIN
            for row in rows
            for start, end in self._taken[row]
        )
        if clashes or not (of_rack or self._can_happen(fault)):
            return False
        for row in rows:
            self._taken[row].append((fault.start_min, fault.end_min))
        self.faults.append(fault)
        return True

    def _can_happen(self, fault: Fault) -> bool:
        during = [
            booking
            for booking in self._bookings[fault.row]
            if booking.start_min < fault.end_min
            and fault.start_min - _INTO_JOB_MIN < booking.end_min
        ]
        needs = FAULT_KINDS[fault.kind].needs
        if not all(booking.is_job for booking in during):
            return False
        if needs in ("idle", "any"):
            return needs == "any" or not during
        if len(during) != 1:
            return False
        job = during[0]
        application = APPLICATIONS[job.application]
        throughout = job.start_min < fault.start_min - _INTO_JOB_MIN and job.end_min > fault.end_min
        working = application.use > 0.5 and job.cpus == CPUS
        suits = {
            "job": True,
            "gpu": application.gpu_use > 0,
            "peers": len(job.rows) > 2 and working,
            "alone": len(job.rows) == 1 and working,
            "memory": application.memory_pct < 40 and not application.cache_pct,
        }
        return throughout and suits[needs]
