"""Sets up the demo's site in a folder of its own, and takes it down again."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from rackwatch.core.clock import Clock
from rackwatch.core.hostlist import fold
from rackwatch.lab.demo.feed import Feed
from rackwatch.lab.emulator.rack import EmulatedRack
from rackwatch.lab.fake_slurm import FakeSlurm
from rackwatch.lab.site import Site, free_port


@dataclass(frozen=True)
class Stage:
    site: Site
    feed: Feed

    @property
    def rack(self) -> str:
        return next(iter(self.site.config.racks))

    def change_speed(self, speed: float) -> None:
        """A clock's speed is fixed, so both services restart with one that carries on from now."""
        self.site.stop(self.rack)
        self.site.stop()
        self.feed.clock = clock = _carried_on(self.feed.clock, speed)
        self.site.configure(clock=msgspec.to_builtins(clock))
        self.site.start_agent(self.rack)
        self.site.start_controller()
        last = self.site.status().minute
        self.site.wait_for(lambda: self.site.status().minute != last)


@contextmanager
def staged(speed: float) -> Iterator[Stage]:
    """Both services are running on return, and the scenario has just begun."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rackwatch-")))
        feed = Feed(Clock(speed, time.time()))
        fleet = feed.simulation.fleet
        rack = stack.enter_context(EmulatedRack(folder, fleet.nodes, feed.readings, feed.pdu_watts))
        for node, model in zip(fleet.nodes, fleet.types, strict=True):
            rack.servers[node].model = model
        cpus = dict(zip(fleet.nodes, fleet.cpus, strict=True))
        slurm = stack.enter_context(FakeSlurm(folder / "slurm.sock", feed.cluster, cpus))
        devices = {"bmc": rack.bmc_pattern, "pdus": {"a": {"address": rack.pdu_address}}}
        site = Site(
            folder,
            racks={fleet.racks[0]: {"nodes": fold(fleet.nodes), **devices}},
            agent={"redfish": {"ca_file": str(rack.ca_file)}, "sample_interval_s": 60},
            slurm={"source": "rest", "url": slurm.url},
            paging={"heartbeat_minutes": 0, "remind_minutes": 0},
            web={"enabled": True, "port": free_port()},
            clock=msgspec.to_builtins(feed.clock),
        )
        stage = Stage(stack.enter_context(site), feed)
        site.start_controller()
        site.start_agent(stage.rack)
        site.wait_for(lambda: site.status().reporting)
        feed.begin()
        yield stage


def _carried_on(clock: Clock, speed: float) -> Clock:
    """The clock of that speed which now shows the same time."""
    return Clock(speed, (speed * time.time() - clock.now()) / (speed - 1))
