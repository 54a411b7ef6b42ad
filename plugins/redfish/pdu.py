"""Reads a PDU: a PowerEquipment tree, one unit of it, or a single Sensor."""

import time
from contextlib import suppress

from msgspec import Struct

from rackwatch.core.times import MINUTE
from rackwatch.plugins.redfish.client import Client, Missing
from rackwatch.plugins.redfish.connection import BadReply
from rackwatch.plugins.redfish.crawl import Crawl, Unfinished
from rackwatch.plugins.redfish.documents import Json, last_step, link
from rackwatch.plugins.redfish.plan import Point, Series, Snapshot
from rackwatch.plugins.redfish.rota import Rota
from rackwatch.plugins.redfish.sensors import sensors_in
from rackwatch.plugins.source import Gap, Rack, Reading, check_outlets

MAX_WATTS = 10e6


class Unit(Struct):
    """One PDU. Several may be chained behind one address."""

    id: str
    total: Series | None
    outlets: dict[str, Series]


def find_units(crawl: Crawl, resource: str, with_outlets: bool = True) -> list[Unit]:
    """`resource` is the one that the address names, if any."""
    bodies = {resource: crawl.get(resource)} if resource else {}
    if not (bodies.get(resource, {}).keys() & {"Outlets", "Mains", "Metrics"}):
        if total := metered({resource: crawl.get(resource)}):
            return [Unit(last_step(resource), total, {})]
        bodies = {} if resource else _equipment(crawl)
    units = []
    for url, body in bodies.items():
        total = metered(dict([crawl.follow(body, "Metrics")])) or metered(
            dict(crawl.members(link(body.get("Mains"))))
        )
        prefix = f"{last_step(url)}/" if len(bodies) > 1 else ""
        outlets = {
            prefix + last_step(member): series
            for member, outlet in crawl.members(link(body.get("Outlets")) if with_outlets else "")
            if (series := metered({member: outlet}))
        }
        units.append(Unit(last_step(url), total, outlets))
    return units


def _equipment(crawl: Crawl) -> dict[str, Json]:
    """A floor PDU feeds rack PDUs, and those feed shelves, so only one kind may count."""
    equipment = crawl.follow(crawl.root(), "PowerEquipment")[1]
    for kind in ("RackPDUs", "PowerShelves", "FloorPDUs"):
        if bodies := dict(crawl.members(link(equipment.get(kind)))):
            return bodies
    return {}


def metered(bodies: dict[str, Json]) -> Series | None:
    """The sum of these resources' own power, if each of them is metered."""
    points = []
    for url, body in bodies.items():
        sensors = sensors_in(body)
        sensor = sensors.get("PowerWatts") or sensors.get("Reading")
        if sensor is None or sensor.unit not in ("W", "") or sensor.value is None:
            return None
        points.append(Point(url, sensor.key))
    return Series(tuple(points), "sum", 0, MAX_WATTS) if points else None


class Pdu:
    nodes: tuple[str, ...] = ()

    def __init__(
        self, client: Client, name: str, resource: str, outlets: set[str], rack: Rack
    ) -> None:
        """Of the outlets it reads only those named, once a minute each."""
        self.client = client
        self.name = name
        self._resource = resource
        self._wanted = outlets
        self._rack = rack
        self._crawl: Crawl | None = None
        self._totals: list[Series] = []
        self._outlets: dict[str, Series] = {}
        self._rota: Rota | None = None

    def read(self) -> Reading:
        try:
            self._rota = self._rota or self._discover()
        except Unfinished:
            return Reading(pending=True)
        began = time.monotonic()
        try:
            bodies = {p.url: self.client.get(p.url) for it in self._totals for p in it.points}
        except Missing:
            self._rota = None
            raise
        for url in self._rota.due(began):
            with suppress(BadReply):
                bodies[url] = self.client.get(url)
        return self._reading(Snapshot(bodies))

    def close(self) -> None:
        self.client.close()

    def _discover(self) -> Rota:
        interval_s = self._rack.agent.sample_interval_s
        crawl = self._crawl = self._crawl or Crawl(self.client)
        units = crawl.run(lambda it: find_units(it, self._resource, bool(self._wanted)), interval_s)
        self._crawl = None
        totals = [unit.total for unit in units if unit.total]
        self._totals = totals if len(totals) == len(units) else []
        found = {name: series for unit in units for name, series in unit.outlets.items()}
        self._outlets = {name: found[name] for name in found if name in self._wanted}
        if crawl.may_heal or not (self._totals or self._outlets):
            raise Gap(next(iter(crawl.unread.values()), "it has no power reading"))
        check_outlets(self.name, self._wanted, found)
        urls = [series.points[0].url for series in self._outlets.values()]
        rota = Rota({(url,): MINUTE for url in urls}, interval_s, self._rack.clock)
        rota.hasten(*urls)
        return rota

    def _reading(self, snapshot: Snapshot) -> Reading:
        totals = [watts for it in self._totals if (watts := snapshot.value(it)) is not None]
        outlets = {
            name: watts
            for name, series in self._outlets.items()
            if (watts := snapshot.value(series)) is not None
        }
        whole = bool(totals) and len(totals) == len(self._totals)
        return Reading(
            pdu_power_w={self.name: sum(totals)} if whole else {},
            outlet_power_w={self.name: outlets},
        )
