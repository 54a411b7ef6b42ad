"""Each web page over HTTP, on a small site and on one of 10,000 nodes with 100,000 alerts."""

import statistics
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import requests
from sqlite_utils import Database

from rackwatch.controller.api import Api
from rackwatch.controller.jobs.ledger import Ledger
from rackwatch.controller.jobs.views import JobView, ViewWriter
from rackwatch.controller.store import alerts, telemetry
from rackwatch.controller.store.database import writing
from rackwatch.controller.web.access import sign_in_address
from rackwatch.controller.web.server import WebServer
from rackwatch.core.alerts import Alert, Evidence, JobShare, Kind, Tier, Trace
from rackwatch.core.config.racks import RackConfig
from rackwatch.core.config.site import Config
from rackwatch.core.config.web import WebConfig
from rackwatch.core.jobs import Job, NodeState
from rackwatch.core.times import DAY, HOUR, MINUTE
from rackwatch.core.wire import RackMinute
from rackwatch.lab.site import free_port
from rackwatch.models.minute import Fleet, Floats, Minute
from rackwatch.plugins.slurm.records import Run

PAGES = {
    "room": "/",
    "room by inlet": "/?colour=inlet",
    "rack": "/racks/r001",
    "alerts": "/alerts",
    "alerts of a kind": "/alerts?kind=fan_drop&nodes=c[00001-00400]",
    "alert": "/alerts/A0",
    "node": "/nodes/c00003",
    "job": "/jobs/1000",
    "patterns": "/patterns",
    "metrics": "/metrics",
}
REPEATS = 5
JOB_WIDTH, JOB_LENGTH = 4, 2 * HOUR
# Each signal when idle, what a busy node adds, and its noise.
_SIGNALS = {
    "power_w": (316, 330, 4),
    "cpu_power_w": (110, 280, 3),
    "inlet_temp_c": (21, 0, 0.5),
    "exhaust_temp_c": (29, 9, 0.4),
    "cpu1_temp_c": (35, 13, 0.6),
    "cpu2_temp_c": (39, 13, 0.6),
    **{f"fan{number}_rpm": (4900 + number % 2 * 1050, 200, 40) for number in range(1, 7)},
}


@dataclass
class StoredSite:
    """Stands in for a controller that has run for a day, without the day's work."""

    config: Config
    minute: Minute
    api: Api = field(default_factory=Api)


def run(large: bool) -> Iterator[tuple[str, str]]:
    racks, nodes, stored = (250, 40, 100_000) if large else (1, 16, 100)
    with tempfile.TemporaryDirectory() as folder:
        config = site_config(Path(folder), racks, nodes)
        with writing(config) as db, requests.Session() as browser:
            site = store_site(config, db, stored)
            server = WebServer(config, site)
            server.start()
            try:
                browser.trust_env = False
                browser.get(sign_in_address(config))
                for name, path in PAGES.items():
                    size = f"{racks * nodes:,} nodes, {stored:,} alerts"
                    yield f"{name} ({size})", _time(browser, config.web.url + path)
            finally:
                server.stop()
                site.api.close()


def _time(browser: requests.Session, url: str) -> str:
    spent = []
    for _ in range(REPEATS):
        began = time.process_time()
        reply = browser.get(url)
        spent.append(time.process_time() - began)
        reply.raise_for_status()
    return f"{1000 * statistics.median(spent):.0f} ms of CPU, {len(reply.content) / 1000:.0f} kB"


def site_config(folder: Path, racks: int, nodes: int) -> Config:
    hostlists = (f"c[{rack * nodes + 1:05}-{(rack + 1) * nodes:05}]" for rack in range(racks))
    return Config(
        state_dir=folder,
        racks={
            f"r{number:03}": RackConfig(nodes=hostlist, bmc="https://{node}.invalid")
            for number, hostlist in enumerate(hostlists, 1)
        },
        web=WebConfig(port=free_port()),
    )


def store_site(config: Config, db: Database, stored_alerts: int) -> StoredSite:
    """A day of every node's jobs and of the first rack's readings, which is all the pages read."""
    now = int(config.clock.now()) // MINUTE * MINUTE
    rack_of = {node: name for name, rack in config.racks.items() for node in rack.node_names}
    count, random = len(rack_of), np.random.default_rng(0)
    fleet = Fleet((*rack_of,), (*rack_of.values(),), ("R6525",) * count, (64,) * count)
    first = next(iter(config.racks.values())).node_names
    jobs = _jobs(fleet, now, random)
    near = [job for job in jobs if job.nodes[0] in first]
    with db.atomic():
        Ledger(db.conn).take_accounting((Run(job) for job in jobs), now)
        for minute in range(now - DAY, now + 1, MINUTE):
            _save_minute(
                db, fleet.racks[0], first, minute, _means(first, near, minute, now, random)
            )
        _save_loads(db, fleet, now, random)
        alerts.save_alerts(db, (_alert(n, fleet, now, random) for n in range(stored_alerts)))
        alerts.save_traces(db, (_trace(now - age * MINUTE, age) for age in range(40)))
    running = tuple(job for job in jobs if job.end is None)
    values = _means(fleet.nodes, running, now, now, random)
    states = np.full(count, NodeState.IN_SERVICE, np.int8)
    return StoredSite(
        config,
        Minute(
            time=now, fleet=fleet, signals=(*_SIGNALS,), values=values, states=states, jobs=running
        ),
    )


def _jobs(fleet: Fleet, now: int, random: np.random.Generator) -> list[Job]:
    jobs: list[Job] = []
    for start in range(now - JOB_LENGTH // 2, now - DAY, -JOB_LENGTH):
        for row in range(0, len(fleet.nodes), JOB_WIDTH):
            if row == 0 or random.random() < 0.7:
                end = start + JOB_LENGTH - 10 * MINUTE
                name = ("lammps", "wrf", "gromacs")[len(jobs) % 3]
                nodes = fleet.nodes[row : row + JOB_WIDTH]
                job_id = str(1000 + len(jobs))
                jobs.append(
                    Job(job_id, "user1", name, nodes, 256, start, end if end < now else None)
                )
    return jobs


def _means(
    nodes: tuple[str, ...], jobs: Iterable[Job], minute: int, now: int, random: np.random.Generator
) -> Floats:
    levels = {"lammps": 1.0, "wrf": 0.6 + 0.3 * (minute // (10 * MINUTE) % 2), "gromacs": 0.5}
    running = (job for job in jobs if job.start < minute <= (job.end or now))
    load = {node: levels[job.name] for job in running for node in job.nodes}
    idle, busy, noise = np.array([*_SIGNALS.values()]).T
    means: Floats = idle + np.outer([load.get(node, 0) for node in nodes], busy)
    means[2, 0] += 130 * (minute > now - 40 * MINUTE)  # the fault of alert A0
    return np.asarray((means + noise * random.standard_normal(means.shape)).round(), np.float32)


def _save_minute(db: Database, rack: str, nodes: tuple[str, ...], end: int, means: Floats) -> None:
    message = RackMinute(
        rack=rack,
        time=end,
        nodes=nodes,
        signals=(*_SIGNALS,),
        statistics=np.stack([means, means - 1, means + 1, np.full_like(means, 4)]).tobytes(),
        pdu_power_w={"a": 1.03 * float(means[:, 0].sum()) + 200},
    )
    telemetry.save_minute(db, message, late=False)


def _save_loads(db: Database, fleet: Fleet, now: int, random: np.random.Generator) -> None:
    writer, states = ViewWriter(db.conn), dict.fromkeys(fleet.nodes, NodeState.IN_SERVICE)
    for minute in range(now - 6 * HOUR, now + 1, MINUTE):
        loads = zip(fleet.nodes, random.normal(60, 0.3, len(states)).tolist(), strict=True)
        signals = {node: {"cpu_load": load} for node, load in loads}
        writer.write(minute, JobView(states=states, signals=signals))


def _alert(number: int, fleet: Fleet, now: int, random: np.random.Generator) -> Alert:
    """The first is open on the third node, and so is one in 2,000 of the rest."""
    row = int(random.integers(len(fleet.nodes))) if number else 2
    start = now - 40 * MINUTE - number * 5 * MINUTE
    return Alert(
        id=f"A{number}",
        tier=list(Tier)[-1 - number % 3],
        kind=list(Kind)[(11 + number) % len(Kind)],
        scope="node",
        nodes=(fleet.nodes[row],),
        racks=(fleet.racks[row],),
        start=start,
        end=start + 4 * MINUTE if number % 1999 else None,
        raised_at=start + 3 * MINUTE,
        probability=0.99,
        summary=f"{fleet.nodes[row]} draws 776 W, 130 W more than its parts and load explain.",
        action="Look for a stray process, then check the power supplies.",
        evidence=(
            Evidence("III", "power_w", 776, 646, "Input power is 9.1 sigma above its model"),
        ),
        jobs=(JobShare("1000", "user1", 0.9),) if row < JOB_WIDTH else (),
        attribution={"power_residual": 3.1, "persistence": 1.2, "job_boundary": -0.4},
    )


def _trace(minute: int, age: int) -> Trace:
    return Trace("A0", minute, "power_w", 776, 646, (4.0, 2.5, 9.1), 1 - 0.6 ** (40 - age))
