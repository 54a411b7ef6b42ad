"""The commands that the person on call types, start-up included, with many alerts stored."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from rackwatch.controller.store.database import writing
from rackwatch.controller.store.minutes import MinuteWriter
from rackwatch.controller.store.state import Status, save_status
from rackwatch.lab.bench.web import site_config, store_site
from rackwatch.lab.feeder import Feeder, rack_minutes
from rackwatch.lab.site import NO_BMC, Site

COMMANDS = (
    "status",
    "alerts",
    "alerts --all",
    "alerts --all --tier CRITICAL --kind fan_drop --nodes c[00001-00016]",
    "alerts --since 30d --until 29d",
    "alerts --job 1000",
    "show A0",
    "node c00003",
    "node c00003 --last 1d",
)
REPEATS = 3


def run(large: bool) -> Iterator[tuple[str, str]]:
    for racks, nodes, stored in (
        ((3, 40, 100_000), (250, 40, 100_000)) if large else ((1, 16, 100),)
    ):
        with tempfile.TemporaryDirectory() as folder:
            for what, figure in _measure(Path(folder), racks, nodes, stored):
                yield f"{what} ({racks * nodes:,} nodes, {stored:,} alerts)", figure


def _measure(folder: Path, racks: int, nodes: int, stored: int) -> Iterator[tuple[str, str]]:
    layout = site_config(folder, racks, nodes).racks
    settings = {name: {"nodes": rack.nodes, "bmc": NO_BMC} for name, rack in layout.items()}
    with Site(folder, racks=settings) as site, Feeder(site.config) as feeder:
        with writing(site.config) as db:
            stand_in = store_site(site.config, db, stored)
            stand_in.api.close()
            MinuteWriter(db).write(stand_in.minute)
            save_status(db, Status(minute=stand_in.minute.time))
        site.start_controller()
        feeder.send(rack_minutes(stand_in.minute))
        site.wait_for(feeder.settled)
        for command in COMMANDS:
            cpu_s = min(site.cpu_s(*command.split()) for _ in range(REPEATS))
            yield command, f"{cpu_s:.2f} s of CPU"
