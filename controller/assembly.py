"""Builds a `Minute` from the racks' readings and job context, for the live loop and for history."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from rackwatch.controller.jobs.views import JobView
from rackwatch.controller.store.minutes import Frame
from rackwatch.controller.store.readings import Readings
from rackwatch.core.alerts import BlindSpot
from rackwatch.core.config.site import Config
from rackwatch.core.jobs import Maintenance, NodeState
from rackwatch.core.times import MINUTE
from rackwatch.core.wire import RackMinute
from rackwatch.models.minute import Fleet, Floats, Minute

MAX_SIGNALS = 256  # each is a column for every node


def next_frame(
    old: Frame | None, config: Config, messages: Collection[RackMinute], view: JobView
) -> Frame:
    """The nodes follow the configuration. Types, CPU counts and signals outlive a gap."""
    racks = {node: name for name, rack in config.racks.items() for node in rack.node_names}
    known = old.fleet if old else Fleet((), (), (), ())
    types = dict(zip(known.nodes, known.types, strict=True))
    cpus = dict(zip(known.nodes, known.cpus, strict=True)) | dict(view.cpus)
    for message in messages:
        types.update((n, t) for n, t in message.models.items() if racks.get(n) == message.rack)
    fleet = Fleet(
        tuple(racks),
        tuple(racks.values()),
        tuple(types.get(node, "") for node in racks),
        tuple(cpus.get(node, 0) for node in racks),
    )
    seen = {name for values in view.signals.values() for name in values}
    signals = _with_signals(old.signals if old else (), seen, messages)
    frame = Frame(known if fleet == known else fleet, signals)
    return old if old is not None and frame == old else frame


def _with_signals(
    old: tuple[str, ...], seen: set[str], messages: Collection[RackMinute]
) -> tuple[str, ...]:
    """Past the limit, the signals that are in use and that most racks share are the ones kept."""
    racks_with = dict.fromkeys(old, 0) | dict.fromkeys(seen, len(messages) + 1)
    for message in messages:
        for name in message.signals:
            racks_with[name] = racks_with.get(name, 0) + 1
    known = set(old)
    ranked = sorted(racks_with, key=lambda name: (-racks_with[name], name not in known, name))
    return tuple(sorted(ranked[:MAX_SIGNALS]))


class Assembler:
    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self._columns = {signal: column for column, signal in enumerate(frame.signals)}
        self._placements: dict[str, tuple[Any, Any, Any]] = {}  # by rack: layout, from, to

    def assemble(
        self,
        time: int,
        racks: Iterable[Readings],
        view: JobView,
        windows: tuple[Maintenance, ...],
        blind_spots: tuple[BlindSpot, ...],
        span_s: int = MINUTE,
    ) -> Minute:
        fleet = self.frame.fleet
        values = np.full((len(fleet.nodes), len(self._columns)), np.nan, np.float32)
        pdu_power_w, failed_parts, firmware = {}, {}, {}
        for readings in racks:
            source, target = self._placement(readings)
            values.put(target, readings.means.take(source))
            notes, rack = readings.notes, readings.rack
            if notes.pdu_power_w is not None and np.isfinite(notes.pdu_power_w):
                pdu_power_w[rack] = notes.pdu_power_w
            failed_parts.update(self._own(rack, notes.failed_parts))
            firmware.update(self._own(rack, notes.firmware))
        values[np.isinf(values)] = np.nan
        self._fill_from_slurm(values, view)
        states = [view.states.get(node, NodeState.UNKNOWN) for node in fleet.nodes]
        return Minute(
            time=time,
            span_s=span_s,
            fleet=fleet,
            signals=self.frame.signals,
            values=values,
            states=np.array(states, np.int8),
            jobs=view.jobs,
            pdu_power_w=pdu_power_w,
            failed_parts=failed_parts,
            firmware=firmware,
            maintenance=(*view.maintenance, *windows),
            blind_spots=blind_spots,
        )

    def _holds(self, rack: str, node: str) -> bool:
        """An agent speaks only for the nodes of its own rack."""
        row = self.frame.fleet.row.get(node)
        return row is not None and self.frame.fleet.racks[row] == rack

    def _own(self, rack: str, by_node: Mapping[str, Any]) -> dict[str, Any]:
        return {node: value for node, value in by_node.items() if self._holds(rack, node)}

    def _placement(self, readings: Readings) -> tuple[Any, Any]:
        """Flat indices: where each usable cell is in the rack's means, and where it goes."""
        rack, layout = readings.rack, (readings.nodes, readings.signals)
        if rack not in self._placements or self._placements[rack][0] != layout:
            row = self.frame.fleet.row
            rows = np.array([row[n] if self._holds(rack, n) else -1 for n in layout[0]], int)
            columns = np.array([self._columns.get(signal, -1) for signal in layout[1]], int)
            source = np.flatnonzero((rows[:, None] >= 0) & (columns >= 0))
            target = (rows[:, None] * len(self._columns) + columns).take(source)
            self._placements[rack] = layout, source, target
        return self._placements[rack][1:]

    def _fill_from_slurm(self, values: Floats, view: JobView) -> None:
        """Slurm's load and memory lag, so a rack's own reading of either comes first."""
        nodes = self.frame.fleet.nodes
        for signal in {name for known in view.signals.values() for name in known}:
            if signal in self._columns:
                column = values[:, self._columns[signal]]
                slurm = [view.signals.get(node, {}).get(signal, np.nan) for node in nodes]
                np.copyto(column, np.array(slurm, np.float32), where=np.isnan(column))
