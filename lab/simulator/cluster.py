"""A simulated cluster as a `History`. Any stretch is made on demand, and is the same each time."""

from collections.abc import Iterator

import numpy as np

from rackwatch.core.alerts import Kind
from rackwatch.core.jobs import Job, Maintenance, NodeState
from rackwatch.core.times import MINUTE
from rackwatch.lab.recording.jobs import JobTimeline
from rackwatch.lab.simulator.faults import FaultPlan
from rackwatch.lab.simulator.hardware import Hardware
from rackwatch.lab.simulator.physics import Block
from rackwatch.lab.simulator.queue import Booking, Queue
from rackwatch.lab.simulator.scenario import Scenario
from rackwatch.lab.simulator.sensors import read_pdus, read_sensors, signal_names, stuck_signals
from rackwatch.lab.simulator.site_life import SiteLife
from rackwatch.models.arrays import Array
from rackwatch.models.minute import Minute

_BLOCK_CELLS = 100_000  # node-minutes made at once
_RUN_IN_MIN = 40  # made before a block and thrown away, so that lags have settled


class Simulation:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self._hardware = hardware = Hardware(scenario)
        self.fleet, self.signals = hardware.fleet, signal_names(scenario)
        self._life = life = SiteLife(scenario, hardware)
        self._bookings = Queue(scenario, hardware, life.maintenance).bookings
        self._spans = np.array([(b.start_min, b.end_min) for b in self._bookings]).reshape(-1, 2)
        plan = FaultPlan(scenario, hardware, self._bookings, [life.maintenance, life.slurm_outage])
        self._faults, self.labels = plan.faults, plan.labels()
        jobs = (booking for booking in self._bookings if booking.is_job)
        self._jobs = JobTimeline(self._job(number, job) for number, job in enumerate(jobs, 1000))
        self._block_min = int(np.clip(_BLOCK_CELLS // hardware.size, 60, 720))
        self.start = scenario.start
        self.end = scenario.time(
            (scenario.minutes - 1) // scenario.cadence_min * scenario.cadence_min
        )

    def minutes(self, start: int, end: int) -> Iterator[Minute]:
        scenario, life = self.scenario, self._life
        first, last = (-((self.start - time) // MINUTE) for time in (start, min(end, self.end + 1)))
        span_s = scenario.cadence_min * MINUTE
        jobs_at = self._jobs.cursor(span_s)
        window = Maintenance(scenario.time(life.maintenance[0]), scenario.time(life.maintenance[1]))
        firmware, updated = {}, -1
        for minute, values, states, pdus in self._rows(max(first, 0), last):
            if updated != (updated := int((life.firmware_min <= minute).sum())):
                versions = np.where(life.firmware_min <= minute, "2.0", "1.0").tolist()
                firmware = dict(zip(self.fleet.nodes, versions, strict=True))
            time = scenario.time(minute)
            blind = life.slurm_outage[0] <= minute < life.slurm_outage[1]
            yield Minute(
                time=time,
                span_s=span_s,
                fleet=self.fleet,
                signals=self.signals,
                values=values,
                states=np.full_like(states, NodeState.UNKNOWN) if blind else states,
                jobs=() if blind else jobs_at(time),
                pdu_power_w={
                    r: w for r, w in zip(self._hardware.racks, pdus, strict=True) if w == w
                },
                firmware={} if scenario.bmc_only else firmware,
                maintenance=(window,) if window.start <= time < window.end else (),
            )

    def _rows(self, first: int, last: int) -> Iterator[tuple[int, Array, Array, list[float]]]:
        size = self._block_min
        for begin in range(first - first % size, last, size):
            block, readings, pdus = self._measure(begin)
            for fault, on in block.during(Kind.STUCK_SENSOR):
                onset = fault.start_min - fault.start_min % size
                then = readings if onset == begin else self._measure(onset)[1]
                for name in stuck_signals(fault):
                    step = fault.start_min - onset + _RUN_IN_MIN
                    held = np.fmax.reduce(then[name][step - 4 : step, fault.row])
                    readings[name][on > 0, fault.row] = held
            values = np.stack([readings[name] for name in self.signals], axis=2, dtype=np.float32)
            for step, minute in enumerate(block.minutes.tolist()):
                if max(first, begin) <= minute < last and minute % self.scenario.cadence_min == 0:
                    yield minute, values[step], block.states[step], pdus[step].tolist()

    def _measure(self, begin: int) -> tuple[Block, dict[str, Array], Array]:
        minutes = np.arange(begin - _RUN_IN_MIN, begin + self._block_min)
        near = (self._spans[:, 0] <= minutes[-1]) & (self._spans[:, 1] > minutes[0])
        bookings = (self._bookings[index] for index in np.flatnonzero(near))
        block = Block(minutes, self._hardware, self._life, bookings, self._faults)
        random = np.random.default_rng([self.scenario.seed, 5, begin])
        readings = read_sensors(block, self._hardware, self.scenario, random)
        return block, readings, read_pdus(block, self._hardware, random)

    def _job(self, number: int, booking: Booking) -> Job:
        start, end = (
            self.scenario.start + int(m * MINUTE) for m in (booking.start_min, booking.end_min)
        )
        nodes = tuple(self.fleet.nodes[row] for row in booking.rows)
        user = f"user{booking.seed % 23:02}"
        return Job(
            str(number), user, booking.application, nodes, booking.cpus * len(nodes), start, end
        )
