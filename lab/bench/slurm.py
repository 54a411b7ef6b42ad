"""The hook as Slurm runs it, and a minute of job context through slurmrestd."""

import random
import resource
import shutil
import statistics
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace
from sqlite_utils import Database

from rackwatch.controller.jobs.context import JobContext
from rackwatch.controller.jobs.views import stored_views
from rackwatch.controller.store.database import writing
from rackwatch.core.clock import Clock
from rackwatch.core.config.racks import RackConfig
from rackwatch.core.config.site import Config
from rackwatch.core.config.slurm import SlurmConfig
from rackwatch.core.jobs import Job, NodeState
from rackwatch.core.signals import CPU_LOAD, MEM_USED
from rackwatch.core.times import MINUTE
from rackwatch.lab.fake_slurm import Cluster, FakeSlurm
from rackwatch.lab.site import free_port
from rackwatch.plugins.slurm.hook_keys import hook_key_path

HOOK_CALLS = 30
MINUTES = 20
TURNOVER = 0.01  # of the jobs each minute, so that one lasts 100 minutes


def run(large: bool) -> Iterator[tuple[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _hook(Path(folder))
    for nodes in (1_000, 10_000) if large else (1_000,):
        with tempfile.TemporaryDirectory() as folder:
            yield from _minutes(Path(folder), nodes)


def _config(folder: Path, nodes: int, slurm: SlurmConfig) -> Config:
    rack = RackConfig(nodes=f"c[1-{nodes}]", bmc="https://127.0.0.1:1/{node}")
    return Config(racks={"r": rack}, state_dir=folder, slurm=slurm)


def _hook(folder: Path) -> Iterator[tuple[str, str]]:
    address = f"tcp://127.0.0.1:{free_port()}"
    config = _config(folder, 1, SlurmConfig(url=f"unix://{folder}/none", hook_address=address))
    with writing(config) as db:
        context = JobContext(config, db)
        context.start()
        shutil.copy(hook_key_path(config, "slurmctld"), folder / "slurmctld.key")
        held, arrived = [], []
        for job_id in range(HOOK_CALLS):
            began = time.perf_counter()
            held.append(_call_hook(folder, job_id))
            while db["jobs"].count <= job_id and time.perf_counter() < began + 10:
                context.tick()
                time.sleep(0.002)
            arrived.append(time.perf_counter() - began)
        context.stop()
    yield "hook: Slurm waits", _milliseconds(held)
    yield "hook: until the controller has the event", _milliseconds(arrived)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    down = [_call_hook(folder, job_id) for job_id in range(HOOK_CALLS)]
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    used = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    yield "hook: Slurm waits, controller down", _milliseconds(down)
    yield "hook: CPU before it exits", _milliseconds([used / HOOK_CALLS])


def _call_hook(folder: Path, job_id: int) -> float:
    environment = {
        "RACKWATCH_HOOK_DIR": str(folder),
        "SLURM_SCRIPT_CONTEXT": "prolog_slurmctld",
        "SLURM_JOB_ID": str(job_id),
        "SLURM_JOB_NODELIST": "c1",
    }
    program = Path(sysconfig.get_path("scripts"), "rackwatch-hook")
    began = time.perf_counter()
    subprocess.run(program, env=environment, capture_output=True, check=True)
    return time.perf_counter() - began


class _BusyCluster:
    """A job on every node, which is the most that a site of this size commonly has."""

    def __init__(self, nodes: tuple[str, ...], now: int) -> None:
        self._chance = random.Random(0)
        self._states = dict.fromkeys(nodes, NodeState.IN_SERVICE)
        self._running = [Job(str(n), "u", "sim", (node,), 64, now) for n, node in enumerate(nodes)]
        self._ended: list[Job] = []
        self._figures = {node: self._draw() for node in nodes}

    def advance(self, now: int) -> None:
        count = len(self._running)
        for place in self._chance.sample(range(count), int(count * TURNOVER)):
            old = self._running[place]
            self._ended.append(replace(old, end=now - 30))
            self._running[place] = replace(old, job_id=str(int(old.job_id) + count), start=now - 29)
        self._ended = [job for job in self._ended if (job.end or 0) > now - 5 * MINUTE]
        # slurmd reports a node's load and memory about every 100 seconds.
        self._figures |= {
            node: self._draw() for node in self._states if self._chance.random() < 0.6
        }

    def __call__(self) -> Cluster:
        return self._running + self._ended, self._states, self._figures

    def _draw(self) -> dict[str, float]:
        return {CPU_LOAD: self._chance.gauss(64, 1), MEM_USED: self._chance.gauss(50, 1)}


def _minutes(folder: Path, nodes: int) -> Iterator[tuple[str, str]]:
    start = int(time.time()) // MINUTE * MINUTE
    cluster = _BusyCluster(tuple(f"c{n + 1}" for n in range(nodes)), start)
    with FakeSlurm(folder / "rest", cluster) as slurm:
        config = _config(folder, nodes, SlurmConfig(url=slurm.url))
        with writing(config) as db:
            yield from _time_minutes(config, db, cluster, start)


def _time_minutes(
    config: Config, db: Database, cluster: _BusyCluster, start: int
) -> Iterator[tuple[str, str]]:
    now = start

    class SetClock(Clock, frozen=True):
        def now(self) -> float:
            return now

    context = JobContext(replace(config, clock=SetClock()), db)
    assert context.poller
    polling, closing = [], []
    for now in range(start + MINUTE, start + (MINUTES + 1) * MINUTE, MINUTE):
        cluster.advance(now)
        began = time.thread_time()
        context.poller.poll()
        polled = time.thread_time()
        with db.atomic():
            nodes = len(context.view(now).states)
            context.after_minute(now, [])
        polling.append(polled - began)
        closing.append(time.thread_time() - polled)
    began = time.thread_time()
    minutes = sum(1 for _ in stored_views(db.conn, start + MINUTE, now + 1))
    reading = (time.thread_time() - began) / minutes
    stored = db.execute("SELECT sum(length(view)) FROM job_minutes").fetchone()[0]
    yield f"{nodes:,} nodes and jobs: a poll, CPU", _milliseconds(polling)
    yield f"{nodes:,} nodes and jobs: a minute, CPU", _milliseconds(closing)
    yield f"{nodes:,} nodes and jobs: a stored minute, CPU", _milliseconds([reading])
    yield f"{nodes:,} nodes and jobs: storage", f"{stored / minutes / nodes:.1f} bytes/node-minute"


def _milliseconds(seconds: list[float]) -> str:
    return f"{1000 * statistics.median(seconds):.0f} ms"
