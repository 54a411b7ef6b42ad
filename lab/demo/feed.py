"""Plays a simulation to the emulated BMCs, PDU and Slurm, by the services' clock."""

import math

from msgspec.structs import replace

from rackwatch.core.clock import Clock
from rackwatch.core.jobs import NodeState
from rackwatch.core.times import MINUTE
from rackwatch.lab.fake_slurm import Cluster
from rackwatch.lab.simulator.cluster import Simulation
from rackwatch.lab.simulator.scenario import demo_scenario
from rackwatch.models.minute import Minute


class Feed:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self._created = int(clock.now())
        self.begin()

    def begin(self) -> None:
        """Start the scenario from the top, so that a slow start-up misses none of it."""
        self.simulation = simulation = Simulation(demo_scenario(int(self.clock.now())))
        self._minutes = list(simulation.minutes(simulation.start, simulation.end + 1))

    def minute_at(self, time: float) -> Minute:
        """The minute that `time` lies in."""
        minutes = self._minutes
        return minutes[min(max(math.ceil((time - minutes[0].time) / MINUTE), 0), len(minutes) - 1)]

    def readings_at(self, time: float, node: str) -> dict[str, float]:
        return _readings(self.minute_at(time), node)

    def readings(self, node: str) -> dict[str, float]:
        return self.readings_at(self.clock.now(), node)

    def pdu_watts(self) -> float | None:
        return next(iter(self.minute_at(self.clock.now()).pdu_power_w.values()), None)

    def cluster(self) -> Cluster:
        """Slurm is asked just after each minute has ended."""
        minute = self.minute_at(self.clock.now() // MINUTE * MINUTE)
        nodes = minute.fleet.nodes
        states = dict(zip(nodes, map(NodeState, minute.states.tolist()), strict=True))
        # Jobs that precede the scenario must keep one start, however often it begins.
        jobs = [
            replace(job, start=self._created) if job.start < self.simulation.start else job
            for job in minute.jobs
        ]
        return jobs, states, {node: _readings(minute, node) for node in nodes}


def _readings(minute: Minute, node: str) -> dict[str, float]:
    row = minute.values[minute.fleet.row[node]].tolist()
    return {name: value for name, value in zip(minute.signals, row, strict=True) if value == value}
