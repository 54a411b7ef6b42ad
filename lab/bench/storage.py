"""Bytes for each node-minute before and after compaction, and the commands that move history."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from time import process_time

import numpy as np
from sqlite_utils import Database

from rackwatch.controller.history import StoredHistory
from rackwatch.controller.store import telemetry
from rackwatch.controller.store.database import writing
from rackwatch.controller.store.reading import database_path
from rackwatch.core.times import DAY
from rackwatch.lab.feeder import rack_minutes
from rackwatch.lab.recording.writer import write_recording
from rackwatch.lab.simulator.cluster import Simulation
from rackwatch.lab.simulator.scenario import Scenario
from rackwatch.lab.site import Site, racks_of
from rackwatch.models.minute import Minute

SIGNALS = 16
SAMPLES = 4  # in a minute, as by default


def run(large: bool) -> Iterator[tuple[str, str]]:
    for nodes in (120, 1200) if large else (120,):
        scenario = Scenario(nodes=nodes, days=0.5, seed=13, rack_size=40, gpu_share=0)
        for part in (_sizes, _commands):
            with tempfile.TemporaryDirectory() as folder:
                for what, figure in part(Path(folder), Simulation(scenario)):
                    yield f"{what} ({nodes:,} nodes, 12 h)", figure


def _sizes(folder: Path, simulation: Simulation) -> Iterator[tuple[str, str]]:
    node_minutes = 0
    with Site(folder, racks=racks_of(simulation.fleet)) as site, writing(site.config) as db:
        empty = _used_bytes(db)
        with db.atomic():
            for minute in _as_agents_send(simulation):
                node_minutes += len(minute.values)
                for message in rack_minutes(minute).values():
                    telemetry.save_minute(db, message, late=False)
        size = f"bytes a node-minute for {SIGNALS} signals"
        yield "as received", f"{(_used_bytes(db) - empty) / node_minutes:.1f} {size}"
        began = process_time()
        while telemetry.compact_one(db, simulation.end + DAY):
            pass
        spent_s = process_time() - began
        yield "compacted", f"{(_used_bytes(db) - empty) / node_minutes:.1f} {size}"
        yield "compaction", f"{1e6 * spent_s / node_minutes:.1f} us of CPU a node-minute"


def _as_agents_send(simulation: Simulation) -> Iterator[Minute]:
    """Means of several readings take more room than one reading, and so do signals that move."""
    minutes = list(simulation.minutes(simulation.start, simulation.end + 1))
    values = np.stack([minute.values for minute in minutes])
    moves = (np.abs(np.diff(values, axis=0)) > 0).mean(axis=(0, 1))
    kept = np.sort(np.argsort(-moves)[:SIGNALS])
    signals = tuple(minutes[0].signals[column] for column in kept)
    for index in range(SAMPLES, len(minutes)):
        means = values[index - SAMPLES : index, :, kept].mean(axis=0)
        yield replace(minutes[index], signals=signals, values=means)


def _commands(folder: Path, simulation: Simulation) -> Iterator[tuple[str, str]]:
    write_recording(folder / "recording", simulation)
    node_minutes = len(simulation.fleet.nodes) * simulation.scenario.minutes
    with Site(folder, racks=racks_of(simulation.fleet)) as site:
        for command, path in (
            ("import", "recording"),
            ("export", "export"),
            ("backup", "backup.tar"),
            ("restore", "backup.tar"),
        ):
            yield command, f"{site.cpu_s(command, folder / path):.1f} s of CPU"
        size = database_path(site.config).stat().st_size
        figure = f"{size / node_minutes:.1f} bytes a node-minute"
        yield f"the whole database, with jobs and {len(simulation.signals)} signals", figure
        began = process_time()
        history = StoredHistory(site.config, simulation.start, simulation.end)
        read = sum(len(minute.values) for minute in history.minutes(history.start, history.end + 1))
        yield "reading it to train", f"{1e6 * (process_time() - began) / read:.1f} us a node-minute"


def _used_bytes(db: Database) -> int:
    pages, free, size = (
        int(db.execute(f"PRAGMA {name}").fetchone()[0])
        for name in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free) * size
