"""Walks a BMC's resources, and lists each node's sensors and parts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from rackwatch.plugins.redfish.crawl import Crawl
from rackwatch.plugins.redfish.documents import (
    ROOT,
    Json,
    at,
    at_pointer,
    last_step,
    link,
    links,
    text,
)
from rackwatch.plugins.redfish.rules import RULES, Place, respell, telling_words
from rackwatch.plugins.redfish.sensors import Sensor, sensors_in
from rackwatch.plugins.redfish.topology import Node, Resources, find_nodes

_COOLING_FIELDS = {"SpeedPercent", "TemperatureReadingsCelsius", "TemperatureSummaryCelsius"}


@dataclass
class Sighting:
    """A sensor, and where it was seen."""

    url: str
    sensor: Sensor
    place: Place = "own"
    owner: str = ""  # the Id of its chassis, or a name for its processor

    @property
    def source(self) -> str:
        return f"{self.url}#{self.sensor.pointer}"


@dataclass
class Inventory:
    id: str
    system: str = ""
    manager: str = ""
    has_gpus: bool = False
    sightings: list[Sighting] = field(default_factory=list)
    parts: list[str] = field(default_factory=list)  # resources that tell of a part's health

    def see(self, url: str, body: Json, place: Place = "own", owner: str = "") -> None:
        # In a Fan, and in ThermalMetrics, PowerWatts is what the cooling draws.
        is_cooling = not _COOLING_FIELDS.isdisjoint(body)
        self.sightings += [
            Sighting(url, it, place, owner)
            for it in sensors_in(body).values()
            if not (is_cooling and it.unit == "W")
        ]


def survey(crawl: Crawl, every_sensor: bool) -> list[Inventory]:
    """With `every_sensor`, also read those whose URL shows that no rule wants them."""
    root = crawl.root()
    systems = dict(crawl.members(link(root.get("Systems"))))
    chassis = dict(crawl.members(link(root.get("Chassis"))))
    nodes = find_nodes(systems, chassis)
    return [
        _NodeSurvey(crawl, node, every_sensor).run(systems, chassis, alone=len(nodes) == 1)
        for node in nodes
    ]


class _NodeSurvey:
    def __init__(self, crawl: Crawl, node: Node, every_sensor: bool) -> None:
        self._crawl = crawl
        self._node = node
        self._every_sensor = every_sensor
        self._found = Inventory(node.id)

    def run(self, systems: Resources, chassis: Resources, alone: bool) -> Inventory:
        for url, place in self._node.chassis.items():
            self._chassis(chassis[url], place, last_step(url))
        for url in self._node.systems:
            self._system(url, systems[url])
        self._reports(alone)
        self._name_copies()
        self._found.system = next(iter(self._node.systems), "")
        self._found.manager = self._manager(systems.get(self._found.system, {}))
        return self._found

    def _chassis(self, chassis: Json, place: Place, owner: str) -> None:
        for url, body in self._readings_of(chassis, place):
            self._found.see(url, body, place, owner)

    def _readings_of(self, chassis: Json, place: Place) -> Iterator[tuple[str, Json]]:
        crawl = self._crawl
        thermal, power = crawl.follow(chassis, "Thermal"), crawl.follow(chassis, "Power")
        yield from (thermal, power, crawl.follow(chassis, "EnvironmentMetrics"))
        yield from self._oem_resources(power[1])
        yield from self._collection(link(chassis.get("Sensors")))
        if place == "part":
            return  # its subsystems only repeat its sensors
        cooling = crawl.follow(chassis, "ThermalSubsystem")[1]
        yield crawl.follow(cooling, "ThermalMetrics")
        fans = [thermal] if thermal[1].get("Fans") else self._collection(link(cooling.get("Fans")))
        yield from (fan for fan in fans if fan is not thermal)
        supplies = [power]
        if not power[1].get("PowerSupplies"):
            subsystem = crawl.follow(chassis, "PowerSubsystem")[1]
            supplies = self._collection(link(subsystem.get("PowerSupplies")))
        if place == "own":  # a shared part would fail once for each node
            self._found.parts += [url for url, _ in fans + supplies]

    def _collection(self, url: str) -> list[tuple[str, Json]]:
        if expanded := self._crawl.expanded(url):
            return [expanded]
        return list(self._crawl.members(url, self._is_wanted))

    def _is_wanted(self, name: str) -> bool:
        return self._every_sensor or not re.search(RULES.dull_sensors, name)

    def _system(self, url: str, system: Json) -> None:
        self._found.see(url, system)
        for member, body in self._crawl.members(link(system.get("Processors"))):
            self._processor(member, body)
        self._found.parts += [url for url, _ in self._crawl.members(link(system.get("Storage")))]
        for linked, body in self._oem_resources(system):
            self._found.see(linked, body)

    def _oem_resources(self, body: Json) -> list[tuple[str, Json]]:
        urls = (link(at_pointer(body, pointer)) for pointer in RULES.oem_links)
        return [(url, self._crawl.get(url)) for url in urls if url]

    def _processor(self, url: str, processor: Json) -> None:
        kind = text(processor.get("ProcessorType")) or "CPU"
        if (
            kind not in ("CPU", "GPU", "Accelerator")
            or at(processor, "Status", "State") == "Absent"
        ):
            return
        self._found.has_gpus |= kind != "CPU"
        self._found.parts.append(url)
        owner = f"{kind} {''.join(re.findall('[0-9]', last_step(url))) or 1}"
        for name in ("EnvironmentMetrics", "Metrics"):
            metrics, body = self._crawl.follow(processor, name)
            for sensor in sensors_in(body).values():
                if sensor.unit != "RPM" and "fan" not in sensor.name.lower():
                    sensor.origin = "processor"
                    sensor.name = sensor.name if sensor.same_as else f"{owner} {sensor.name}"
                    self._found.sightings.append(Sighting(metrics, sensor, "part"))

    def _reports(self, alone: bool) -> None:
        service = self._crawl.follow(self._crawl.root(), "TelemetryService")[1]
        if service.get("ServiceEnabled") is False:
            return  # whatever reports remain are frozen
        for url, report in self._crawl.members(
            link(service.get("MetricReports")), lambda name: not re.search(RULES.dull_reports, name)
        ):
            for sensor in sensors_in(report).values():
                home = sensor.same_as.partition("/Sensors/")[0]
                if place := self._node.chassis.get(home, "own" if alone else None):
                    self._found.sightings.append(Sighting(url, sensor, place, last_step(home)))

    def _name_copies(self) -> None:
        """A copy knows its Sensor only by URL, which may be as bare as `245L0`."""
        sensors = [sighting.sensor for sighting in self._found.sightings]
        originals = {it.same_as: it for it in sensors if it.origin == "sensor" and it.same_as}
        for sensor in sensors:
            if sensor.origin == "sensor" and not telling_words(respell(sensor.name)):
                sensor.name = _with_id(sensor.name, last_step(sensor.same_as))
        for sensor in sensors:
            if (original := originals.get(sensor.same_as)) and original is not sensor:
                sensor.name, sensor.is_margin = original.name, original.is_margin
                sensor.state = sensor.state or original.state
                sensor.context = sensor.context or original.context
                sensor.limit = sensor.limit or original.limit

    def _manager(self, system: Json) -> str:
        stated = [url for url in links(at(system, "Links", "ManagedBy")) if self._crawl.get(url)]
        managers = link(self._crawl.root().get("Managers")) or f"{ROOT}Managers"
        return stated[0] if stated else next(self._crawl.members(managers), ("",))[0]


def _with_id(name: str, identifier: str) -> str:
    return f"{identifier} {name}" if telling_words(respell(identifier)) else name
