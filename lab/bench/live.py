"""A real controller fed over ZeroMQ: a minute's work, memory, the delay to syslog, a restart."""

import os
import re
import statistics
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rackwatch.controller.scorer import CHECKPOINT_MINUTES
from rackwatch.controller.store import bundles
from rackwatch.controller.store.database import writing
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.core.errors import RackwatchError
from rackwatch.lab.fake_slurm import FakeSlurm
from rackwatch.lab.feeder import Feeder, rack_minutes, slurm_of
from rackwatch.lab.simulator.cluster import Simulation
from rackwatch.lab.simulator.scenario import Scenario
from rackwatch.lab.site import Site, racks_of
from rackwatch.models.bundle import Bundle
from rackwatch.models.minute import Minute
from rackwatch.models.training.train import train

WARM_UP_MINUTES = 2 * CHECKPOINT_MINUTES + 1  # fills the detectors' windows, ends on a checkpoint
TIMED_MINUTES = CHECKPOINT_MINUTES
TAIL_MINUTES = CHECKPOINT_MINUTES - 1  # the most that a restart has to replay
RACK_SIZE = 40


def run(large: bool) -> Iterator[tuple[str, str]]:
    bundle = train(Simulation(Scenario(nodes=RACK_SIZE, days=0.5, seed=11)), DetectionConfig())
    for nodes in (1000, 10_000) if large else (120,):
        with tempfile.TemporaryDirectory() as folder:
            for what, figure in measure(Path(folder), bundle, nodes):
                yield f"{what} ({nodes:,} nodes)", figure


def measure(folder: Path, bundle: Bundle, nodes: int) -> Iterator[tuple[str, str]]:
    scenario = Scenario(nodes=nodes, days=0.1, seed=12, rack_size=RACK_SIZE, ordinary_life=False)
    cluster = _Cluster(scenario)
    with (
        FakeSlurm(folder / "slurm", lambda: slurm_of(cluster.minute), cluster.cpus) as slurm,
        Site(
            folder, racks=racks_of(cluster.fleet), slurm={"source": "rest", "url": slurm.url}
        ) as site,
        Feeder(site.config) as feeder,
    ):
        with writing(site.config) as db:
            bundle.save(bundles.models_folder(site.config) / "trained")
            bundles.save_event(db, bundles.BundleEvent(0, "trained", "trained", ""))
        site.configure(clock={"speed": 600})  # so that Slurm's poller looks at the clock often
        site.set_time(cluster.minute.time + 1)
        site.start_controller()
        bench = _Bench(site, feeder, cluster)
        bench.play(WARM_UP_MINUTES)
        yield from bench.steady()
        bench.play(TAIL_MINUTES - 2)
        yield "a minute's end to its syslog line", f"{bench.page_delay_s():.2f} s"
        yield from bench.restart()


class _Cluster:
    def __init__(self, scenario: Scenario) -> None:
        simulation = Simulation(scenario)
        self.fleet = simulation.fleet
        self.cpus = dict(zip(self.fleet.nodes, self.fleet.cpus, strict=True))
        self._minutes = simulation.minutes(simulation.start, simulation.end)
        self.minute = next(self._minutes)

    def advance(self) -> Minute:
        self.minute = next(self._minutes)
        return self.minute


class _Bench:
    def __init__(self, site: Site, feeder: Feeder, cluster: _Cluster) -> None:
        self._site, self._feeder, self._cluster = site, feeder, cluster
        self._ended_at = 0.0

    def play(self, minutes: int) -> None:
        for _ in range(minutes):
            self._send(self._cluster.advance())
            self._wait_until_scored()

    def steady(self) -> Iterator[tuple[str, str]]:
        began, scoring_s = self._cpu_s(), []
        for _ in range(TIMED_MINUTES):
            self.play(1)
            scoring_s.append(self._site.status().work_s)
        cpu_s = (self._cpu_s() - began) / TIMED_MINUTES
        yield "a minute's work, all threads", f"{cpu_s:.2f} s of CPU"
        yield "building, scoring and storing a minute", f"{statistics.median(scoring_s):.2f} s"
        yield "peak memory", f"{self._peak_mb():,.0f} MB"

    def page_delay_s(self) -> float:
        """A node passes its hard limit for the second minute running."""
        for _ in range(2):
            self._wait_until_scored()
            minute = self._cluster.advance()
            values = minute.values.copy()
            values[0, minute.signals.index("cpu1_temp_c")] = 99
            self._send(replace(minute, values=values))
        self._site.syslog.settimeout(600)
        line = ""
        while not ("overheat" in line and minute.fleet.nodes[0] in line):
            line = self._site.syslog.recv(2048).decode()
        return time.monotonic() - self._ended_at

    def restart(self) -> Iterator[tuple[str, str]]:
        self._site.kill()
        began = time.monotonic()
        self._site.start_controller()
        self.play(1)
        elapsed_s = time.monotonic() - began
        if "rebuilding baselines" in self._site.log():
            raise RackwatchError(f"the baselines were lost:\n{self._site.log()}")
        tail = re.findall(r"replaying (\d+) minutes", self._site.log())[-1]
        figure = f"{elapsed_s:.1f} s ({self._cpu_s():.1f} s of CPU), replaying {tail} minutes"
        yield "kill -9 to the next scored minute", figure
        yield "peak memory of the restart", f"{self._peak_mb():,.0f} MB"

    def _send(self, minute: Minute) -> None:
        messages = rack_minutes(minute)
        self._site.set_time(minute.time + 1)
        self._ended_at = time.monotonic()
        self._feeder.send(messages)

    def _wait_until_scored(self) -> None:
        self._site.wait_for(self._feeder.settled)
        self._site.wait_for(lambda: (self._site.status().minute or 0) >= self._cluster.minute.time)

    def _process_file(self, name: str) -> str:
        return Path(f"/proc/{self._site.processes['controller'].pid}/{name}").read_text()

    def _cpu_s(self) -> float:
        user, system = self._process_file("stat").rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def _peak_mb(self) -> float:
        return int(re.findall(r"VmHWM:\s*(\d+)", self._process_file("status"))[0]) / 1024
