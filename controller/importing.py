"""Loads a history from elsewhere into the store, for training. It raises no alert."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from sqlite_utils import Database

from rackwatch.controller.jobs.views import JobView, ViewWriter
from rackwatch.controller.store import minutes, telemetry
from rackwatch.controller.store.readings import Notes, Readings
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError
from rackwatch.core.hostlist import fold
from rackwatch.core.jobs import NodeState
from rackwatch.core.times import HOUR, format_time
from rackwatch.models.minute import Fleet, History, Minute


@dataclass(frozen=True)
class Imported:
    start: int
    end: int
    nodes: int
    strangers: tuple[str, ...]  # in the history but in no rack, and so left out


def import_history(
    config: Config, db: Database, history: History, progress: Callable[[float], None]
) -> Imported:
    """Take all that precedes the stored history, or nothing."""
    days = minutes.stored_days(db.conn, 2**62)
    limit = days[0][0] if days else int(config.clock.now())
    if history.start >= limit:
        what = "the stored history begins at" if days else "it is now"
        raise InputError(
            f"the recording begins at {format_time(history.start)}, and {what} "
            f"{format_time(limit)}: only what is earlier can be imported"
        )
    racks = {node: name for name, rack in config.racks.items() for node in rack.node_names}
    source = history.minutes(history.start, min(history.end + 1, limit))
    closed, views = minutes.MinuteWriter(db), ViewWriter(db.conn)
    placing: _Placing | None = None
    seen: set[str] = set()
    with db.atomic():
        for _, hour in groupby(source, lambda minute: minute.time // HOUR):
            readings: list[Readings] = []
            for minute in hour:
                if placing is None or placing.source is not minute.fleet:
                    placing = _Placing(minute.fleet, racks)
                    seen.update(minute.fleet.nodes)
                closed.write(replace(minute, fleet=placing.fleet))
                views.write(minute.time, _view(minute))
                readings += placing.by_rack(minute)
            _save_hour(db, readings)
            progress((minute.time - history.start) / max(history.end - history.start, 1))
    strangers = seen - racks.keys()
    return Imported(history.start, minute.time, len(seen - strangers), tuple(strangers))


class _Placing:
    """Puts a history's nodes into the racks that the configuration has them in."""

    def __init__(self, source: Fleet, racks: dict[str, str]) -> None:
        self.source = source
        nodes = [node for node in racks if node in source.row]
        if not nodes:
            raise InputError(
                f"none of the recording's nodes ({fold(source.nodes)[:200]}) is in a rack of the "
                "configuration: they must have the same names"
            )
        rows = [source.row[node] for node in nodes]
        self.fleet = Fleet(
            tuple(nodes),
            tuple(racks[node] for node in nodes),
            tuple(source.types[row] for row in rows),
            tuple(source.cpus[row] for row in rows),
        )
        self._nodes = _by_rack(nodes, self.fleet.racks)
        self._rows = {rack: [source.row[n] for n in own] for rack, own in self._nodes.items()}
        # A PDU's reading means the same here only if its rack holds the same nodes.
        named = {frozenset(own): name for name, own in _by_rack(source.nodes, source.racks).items()}
        self._pdus = {rack: named.get(frozenset(own), "") for rack, own in self._nodes.items()}

    def by_rack(self, minute: Minute) -> Iterable[Readings]:
        for rack, nodes in self._nodes.items():
            failed = {
                node: minute.failed_parts[node] for node in minute.failed_parts.keys() & nodes
            }
            firmware = {node: minute.firmware[node] for node in nodes if node in minute.firmware}
            watts = minute.pdu_power_w.get(self._pdus[rack])
            notes = Notes(minute.time, False, watts and float(watts), failed, firmware)
            yield Readings(rack, nodes, minute.signals, minute.values[self._rows[rack]], notes)


def _by_rack(nodes: Iterable[str], racks: Iterable[str]) -> dict[str, tuple[str, ...]]:
    found: dict[str, list[str]] = {}
    for node, rack in zip(nodes, racks, strict=True):
        found.setdefault(rack, []).append(node)
    return {rack: tuple(own) for rack, own in found.items()}


def _view(minute: Minute) -> JobView:
    nodes, states = minute.fleet.nodes, minute.states
    known = {nodes[row]: NodeState(states[row]) for row in np.flatnonzero(states)}
    return JobView(jobs=minute.jobs, states=known, maintenance=minute.maintenance)


def _save_hour(db: Database, readings: list[Readings]) -> None:
    """What is stored for that hour already stays."""
    hour = readings[0].notes.time // HOUR * HOUR
    racks: dict[str, dict[int, Readings]] = {}
    for each in (*readings, *telemetry.read_readings(db.conn, hour, hour + HOUR)):
        racks.setdefault(each.rack, {})[each.notes.time] = each
    for by_time in racks.values():
        telemetry.save_hour(db, [by_time[time] for time in sorted(by_time)])
