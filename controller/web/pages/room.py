"""The room and its racks, coloured by state, power or inlet temperature."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rackwatch.controller.store.alerts import AlertFilter
from rackwatch.controller.web import words
from rackwatch.controller.web.charts import Array, Line, Window, chart
from rackwatch.controller.web.pages.alerts import by_urgency, listing
from rackwatch.controller.web.pages.page import NotFoundError, Page
from rackwatch.controller.web.pages.parts import alert_spans
from rackwatch.controller.web.source import Source
from rackwatch.core import signals
from rackwatch.core.alerts import Alert, Tier
from rackwatch.core.jobs import Job, NodeState
from rackwatch.core.times import HOUR
from rackwatch.models.minute import Minute

COLOURINGS = {"state": None, "power": signals.POWER, "inlet": signals.INLET}
SHADES = 7
NO_RACK = "(no rack)"
MOST_NODES_BY_NAME = 130
MOST_ALERTS_BESIDE = 7
MOST_NODES_CHARTED = 128
_NOT_FROM_BMC = (signals.CPU_LOAD, signals.MEM_USED, signals.OUTLET_POWER)
_LEAST_SCALE = {signals.POWER: 140.0, signals.INLET: 14.0}  # an even room must look even


@dataclass(frozen=True)
class Rack:
    name: str
    rows: list[int]
    worst: Tier | None


@dataclass(frozen=True)
class Room:
    """Every node at the last minute, by its row in the fleet."""

    minute: Minute
    open_alerts: Sequence[Alert]  # most urgent first
    colouring: str = "state"

    def column(self, signal: str) -> Array:
        if signal not in self.minute.signals:
            return np.full(len(self.minute.fleet.nodes), np.nan)
        return self.minute.values[:, self.minute.signals.index(signal)]

    @cached_property
    def alert_on(self) -> dict[str, Alert]:
        return {node: alert for alert in reversed(self.open_alerts) for node in alert.nodes}

    @cached_property
    def reporting(self) -> Array:
        """Slurm and the PDU go on giving figures for a node whose BMC is silent."""
        own = [signal not in _NOT_FROM_BMC for signal in self.minute.signals]
        return np.asarray(np.isfinite(self.minute.values[:, own]).any(axis=1))

    @cached_property
    def job_on(self) -> dict[str, Job]:
        return {node: job for job in self.minute.jobs if job.end is None for node in job.nodes}

    @cached_property
    def states(self) -> list[str]:
        """What each node is doing, whatever its alerts."""
        minute, nodes = self.minute, self.minute.fleet.nodes
        serviced = {node for window in minute.maintenance for node in window.nodes or nodes}
        off = (self.column(signals.POWER_ON) == 0).tolist()

        def state(row: int, scheduled: int) -> str:
            if nodes[row] in serviced:
                return "maintenance"
            if off[row] or not self.reporting[row]:
                return "off" if off[row] else "no data"
            return "busy" if nodes[row] in self.job_on else words.NODE_STATES[NodeState(scheduled)]

        return [state(row, scheduled) for row, scheduled in enumerate(minute.states.tolist())]

    @cached_property
    def scale(self) -> tuple[float, float] | None:
        signal = COLOURINGS[self.colouring]
        if signal is None or not np.isfinite(self.column(signal)).any():
            return None
        low, high = np.nanpercentile(self.column(signal), (1, 99.5))
        return float(low), float(max(high, low + _LEAST_SCALE[signal]))

    @cached_property
    def styles(self) -> list[str]:
        signal = COLOURINGS[self.colouring]
        if signal is None:
            return [self._state_style(row) for row in range(len(self.states))]
        low, high = self.scale or (0, 1)
        shades = np.clip((self.column(signal) - low) / (high - low) * SHADES, 0, SHADES - 1)
        whole = np.nan_to_num(shades, nan=-1).astype(int).tolist()
        return ["no-data" if shade < 0 else f"{self.colouring}{shade}" for shade in whole]

    def _state_style(self, row: int) -> str:
        if alert := self.alert_on.get(self.minute.fleet.nodes[row]):
            return alert.tier.lower()
        state = self.states[row].replace(" ", "-")
        return state if state in ("busy", "idle", "reporting", "no-data") else "out-of-service"

    @cached_property
    def racks(self) -> dict[str, Rack]:
        rows = defaultdict(list)
        for row, name in enumerate(self.minute.fleet.racks):
            rows[name or NO_RACK].append(row)
        return {
            name: Rack(name, rows[name], self._worst(rows[name]))
            for name in sorted(rows, key=words.in_natural_order)
        }

    def _worst(self, rows: list[int]) -> Tier | None:
        alerts = (self.alert_on.get(self.minute.fleet.nodes[row]) for row in rows)
        return max((alert.tier for alert in alerts if alert), key=lambda t: t.rank, default=None)

    def cells(self, rack: Rack, columns: int) -> dict[str, str]:
        """The rack as one SVG path a colour: an element a node would stall a large room."""
        paths: dict[str, str] = defaultdict(str)
        for place, row in enumerate(rack.rows):
            paths[self.styles[row]] += f"M{place % columns * 8} {place // columns * 8}h7v7h-7z"
        return paths

    def totals(self, rows: Sequence[int]) -> dict[str, float | None]:
        power, inlet = (self.column(name)[rows] for name in (signals.POWER, signals.INLET))
        power, inlet = power[np.isfinite(power)], inlet[np.isfinite(inlet)]
        states = Counter(self.states[row] for row in rows)
        return {
            "nodes": len(rows),
            "reporting": int(self.reporting[rows].sum()),
            "busy": states["busy"],
            "power": float(power.sum()) if len(power) else None,
            "inlet": float(np.median(inlet)) if len(inlet) else None,
            "hottest": float(inlet.max()) if len(inlet) else None,
        }


def room_page(source: Source, colouring: str = "state") -> Page:
    minute = source.latest()
    alerts = by_urgency(source.alerts(AlertFilter(open=True)))
    if minute is None:
        return Page("waiting.html", "Waiting for the first minute", listing(source, alerts))
    room = Room(minute, alerts, colouring)
    context = _overview(source, room, list(range(len(minute.fleet.nodes))), alerts)
    tallest = max((len(rack.rows) for rack in room.racks.values()), default=0)
    layout = {
        "by_name": len(minute.fleet.nodes) <= MOST_NODES_BY_NAME,
        "columns": max(4, round((tallest / 1.6) ** 0.5)),
    }
    return Page("room.html", "Room", context | layout)


def rack_page(source: Source, name: str, colouring: str = "state") -> Page:
    minute = source.latest()
    if minute is None:
        return room_page(source)
    room = Room(minute, by_urgency(source.alerts(AlertFilter(open=True))), colouring)
    if name not in room.racks:
        raise NotFoundError(f"There is no rack called {name}.")
    rack = room.racks[name]
    nodes = [room.minute.fleet.nodes[row] for row in rack.rows]
    alerts = [alert for alert in room.open_alerts if not set(nodes).isdisjoint(alert.nodes)]
    window = Window(room.minute.time - 6 * HOUR, room.minute.time)
    readings = source.readings(nodes[:MOST_NODES_CHARTED], window, devices_only=True)
    window = window.from_first(readings.times)
    power = np.array([readings.of(node, signals.POWER) for node in nodes[:MOST_NODES_CHARTED]])
    total = np.where(np.isfinite(power).any(axis=0), np.nansum(power, axis=0), np.nan)
    pdu = readings.pdu_power_w.get(name, np.full(len(total), np.nan))
    power_lines = [Line("PDUs", readings.times, pdu, "series1")]
    if len(nodes) <= MOST_NODES_CHARTED:
        power_lines.append(Line("Sum of the BMCs", readings.times, total, "measured"))
    inlets = np.array([readings.of(node, signals.INLET) for node in nodes])
    inlet_lines = [
        Line("Coolest node", readings.times, np.fmin.reduce(inlets), "series0"),
        Line("Hottest node", readings.times, np.fmax.reduce(inlets), "series3"),
    ]
    spans = alert_spans([alert for alert in alerts if alert.scope in ("rack", "cluster")])
    charts = [
        chart("Rack power", "W", window, power_lines, spans),
        chart("Inlet temperature", "C", window, inlet_lines, spans),
    ]
    context = _overview(source, room, rack.rows, alerts) | {"rack": rack, "charts": charts}
    return Page("rack.html", f"Rack {name}", context | {"nodes": nodes})


def _overview(
    source: Source, room: Room, rows: list[int], alerts: Sequence[Alert]
) -> dict[str, object]:
    leading = [alert for alert in alerts if alert.parent is None]
    return listing(source, leading[:MOST_ALERTS_BESIDE]) | {
        "room": room,
        "totals": room.totals(rows),
        "tiers": Counter(alert.tier for alert in leading),
        "legend": Counter(room.styles[row] for row in rows),
        "more_alerts": max(len(leading) - MOST_ALERTS_BESIDE, 0),
        "colourings": COLOURINGS,
        "shades": SHADES,
    }
