"""Streams a recording as the `Minute`s that a controller would have closed."""

import logging
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import numpy as np

from rackwatch.core import signals
from rackwatch.core.alerts import BlindSpot
from rackwatch.core.errors import InputError
from rackwatch.core.jobs import Job, NodeState
from rackwatch.lab.recording import context
from rackwatch.lab.recording.jobs import JobTimeline
from rackwatch.lab.recording.pdus import PduTable
from rackwatch.lab.recording.states import parse_state, usual_states
from rackwatch.lab.recording.tables import SUFFIXES, Table, connect, find_table
from rackwatch.lab.recording.telemetry import Telemetry
from rackwatch.models.arrays import Array
from rackwatch.models.minute import Minute
from rackwatch.models.preprocess.layout import Layout

log = logging.getLogger(__name__)

_CHUNK_CELLS = 200_000  # node-steps fetched at once
_MOST_NAMED = 8


class Recording:
    def __init__(self, folder: Path) -> None:
        path = find_table(folder, "telemetry")
        if path is None:
            names = ", ".join(f"telemetry{suffix}" for suffix in SUFFIXES)
            raise InputError(f"{folder} is not a recording: it needs one of {names}")
        self._scratch = tempfile.TemporaryDirectory(prefix="rackwatch-")
        connection = connect(Path(self._scratch.name))
        self._telemetry = telemetry = Telemetry(connection, path)
        self.fleet = context.read_fleet(connection, find_table(folder, "nodes"), telemetry.nodes)
        self._rows = np.array([self.fleet.row[node] for node in telemetry.nodes])
        self._grid, self.start, self.end = telemetry.grid, telemetry.start, telemetry.end

        jobs, maintenance, pdus, blind = (
            find_table(folder, name) for name in ("jobs", "maintenance", "pdu", "blind_spots")
        )
        listed = context.read_jobs(connection, jobs) if jobs else []
        on_fleet = any(node in self.fleet.row for job in listed for node in job.nodes)
        # Jobs under other names would leave every working node looking idle.
        self._jobs, self._has_jobs = JobTimeline(listed), bool(jobs) and (on_fleet or not listed)
        if jobs and not self._has_jobs:
            log.warning("%s is left out: it names no node as %s does", jobs, path.name)
        self._usual_states = usual_states(self.fleet, self._has_jobs)
        self._windows = context.read_maintenance(connection, maintenance) if maintenance else []
        self._pdus = PduTable(connection, pdus, self.fleet, self._grid) if pdus else None
        self._blind_spots = _read_blind_spots(Table(connection, blind, ["time"])) if blind else {}
        self._outlets = bool(self._pdus and self._pdus.has_node_outlets)
        self._outlets &= signals.OUTLET_POWER not in telemetry.signals
        self.signals = telemetry.signals + (signals.OUTLET_POWER,) * self._outlets
        self._warn_of_unused(path, pdus)

    def _warn_of_unused(self, telemetry: Path, pdus: Path | None) -> None:
        checked = Layout(self.fleet, self.signals).row
        if extras := [name for name in self.signals if name not in checked]:
            names = ", ".join(extras[:_MOST_NAMED]) + ", ..." * (len(extras) > _MOST_NAMED)
            log.warning("%s: kept, but not signals that a check reads: %s", telemetry, names)
        if self._pdus and (strays := self._pdus.racks - set(self.fleet.racks)):
            names = ", ".join(sorted(map(str, strays))[:_MOST_NAMED])
            log.warning("%s: the nodes table puts no node in these racks: %s", pdus, names)

    def minutes(self, start: int, end: int) -> Iterator[Minute]:
        bounds = np.array([max(start, self.start), min(end, self.end + 1)])
        first, last = self._grid.step(bounds).tolist()
        jobs_at = self._jobs.cursor(self._grid.span_s)
        size = max(_CHUNK_CELLS // len(self.fleet.nodes), 1)
        while first < last:
            yield from self._chunk(first, min(first + size, last), jobs_at)
            first = self._telemetry.next_step(first + size) or last

    def _chunk(
        self, first: int, last: int, jobs_at: Callable[[int], tuple[Job, ...]]
    ) -> Iterator[Minute]:
        telemetry, nodes = self._telemetry, self.fleet.nodes
        values, texts, stepped = telemetry.read(first, last, self._rows, len(nodes))
        feeds, outlets = self._pdus.read(first, last) if self._pdus else ({}, None)
        if self._outlets and outlets is not None:
            values = np.concatenate([values, outlets[..., None]], axis=2)
        states = self._states(texts.get("slurm_state"), values.shape[:2])
        firmware, failed = (self._by_node(name, texts) for name in ("firmware", "failed_parts"))
        for step in range(last - first):
            time = self._grid.time(first + step)
            if stepped[step] or time in self._blind_spots:
                yield Minute(
                    time=time,
                    span_s=self._grid.span_s,
                    fleet=self.fleet,
                    signals=self.signals,
                    values=values[step],
                    states=states[step],
                    jobs=jobs_at(time),
                    pdu_power_w=feeds.get(first + step, {}),
                    failed_parts={n: tuple(text.split(";")) for n, text in failed(step).items()},
                    firmware=firmware(step),
                    maintenance=tuple(w for w in self._windows if w.start <= time < w.end),
                    blind_spots=self._blind_spots.get(time, ()),
                )

    def _states(self, codes: Array | None, shape: tuple[int, ...]) -> Array:
        if codes is None or not self._has_jobs:
            return np.broadcast_to(self._usual_states, shape)
        words = self._telemetry.words["slurm_state"]
        states: Array = np.array([*map(parse_state, words), NodeState.UNKNOWN], np.int8)[codes]
        return states

    def _by_node(self, column: str, texts: dict[str, Array]) -> Callable[[int], dict[str, str]]:
        """A text column at each step, built again only when it changes."""
        codes, words = texts.get(column), self._telemetry.words.get(column, [])
        found: dict[str, str] = {}

        def at(step: int) -> dict[str, str]:
            nonlocal found
            if codes is not None and (not found or (codes[step] != codes[step - 1]).any()):
                rows = np.flatnonzero(codes[step] >= 0).tolist()
                found = {self.fleet.nodes[row]: words[codes[step, row]] for row in rows}
            return found

        return at


def _read_blind_spots(table: Table) -> dict[int, tuple[BlindSpot, ...]]:
    try:
        return {
            int(time): msgspec.json.decode(spots, type=tuple[BlindSpot, ...])
            for time, spots in table.rows(table.time("time"), table.text("spots"))
        }
    except (msgspec.DecodeError, TypeError) as error:
        raise InputError(f"{table.path}, column spots: {error}: export it again") from None
