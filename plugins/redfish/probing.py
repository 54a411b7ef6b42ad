"""Discovers a service once, and accounts for every sensor that it has."""

from rackwatch.core import signals
from rackwatch.plugins.findings import Findings, LeftOut, NodeFindings, PduFindings
from rackwatch.plugins.redfish.client import Client
from rackwatch.plugins.redfish.crawl import Crawl
from rackwatch.plugins.redfish.discovery import Overrides, discover
from rackwatch.plugins.redfish.health import critical_parts, is_on, model_of, with_power_state
from rackwatch.plugins.redfish.mapping import Mapping, point_of
from rackwatch.plugins.redfish.pdu import Unit, find_units
from rackwatch.plugins.redfish.plan import NodePlan, Plan, Series, Snapshot
from rackwatch.plugins.redfish.rules import respell
from rackwatch.plugins.redfish.survey import Inventory, Sighting


def probe_service(client: Client, resource: str, overrides: Overrides) -> Findings:
    """`resource` narrows it to one System, PDU or Sensor."""
    return Crawl(client).run(lambda crawl: _findings(crawl, resource, overrides))


def _findings(crawl: Crawl, resource: str, overrides: Overrides) -> Findings:
    found = Findings()
    if "/Systems/" not in resource:
        found.pdus = [_pdu(unit, crawl) for unit in find_units(crawl, resource)]
    root = crawl.root()
    is_pdu = found.pdus if resource else "PowerEquipment" in root and "Systems" not in root
    if not is_pdu:
        plan, inventories, mappings = discover(crawl, overrides)
        found.requests_per_poll = len(plan.each_poll)
        found.nodes = [
            _node(plan, node, inventory, mapping, crawl)
            for node, inventory, mapping in zip(plan.nodes, inventories, mappings, strict=True)
            if (node.system or not found.pdus)
            and ("/Systems/" not in resource or node.system.rstrip("/") == resource.rstrip("/"))
        ]
    found.unread = crawl.unread
    return found


def _snapshot(every: list[Series], crawl: Crawl) -> Snapshot:
    return Snapshot({point.url: crawl.get(point.url) for it in every for point in it.points})


def _source(series: Series, snapshot: Snapshot) -> str:
    sensors = ((point.url, snapshot.sensor(point)) for point in series.points)
    return " + ".join(f"{url}#{sensor.pointer}" for url, sensor in sensors if sensor)


def _pdu(unit: Unit, crawl: Crawl) -> PduFindings:
    every = ({signals.POWER: unit.total} if unit.total else {}) | unit.outlets
    snapshot = _snapshot(list(every.values()), crawl)
    watts = {name: w for name, series in every.items() if (w := snapshot.value(series)) is not None}
    return PduFindings(
        id=unit.id,
        power_w=watts.pop(signals.POWER, None),
        outlets=watts,
        sources={name: _source(series, snapshot) for name, series in every.items()},
    )


def _node(
    plan: Plan, node: NodePlan, inventory: Inventory, mapping: Mapping, crawl: Crawl
) -> NodeFindings:
    snapshot = _snapshot(list(node.series.values()), crawl)
    system = crawl.get(node.system)
    values = with_power_state(snapshot.signals(node), is_on(system))
    given = {name: series for name, series in node.series.items() if name in values}
    measured = {name: values.pop(name) for name in given}
    used = {point for series in given.values() for point in series.points}
    names = {point_of(it): it.sensor.name for it in inventory.sightings}
    return NodeFindings(
        id=node.id,
        model=model_of(system),
        firmware=plan.firmware(node),
        signals=measured,
        status=values,
        sources={name: _source(series, snapshot) for name, series in given.items()},
        sensors={name: names.get(series.points[0], "") for name, series in given.items()},
        critical_parts=[
            name
            for url in (node.system, *node.parts)
            for name, critical in critical_parts(url, crawl.get(url), url == node.system)
            if critical
        ],
        left_out=[
            LeftOut(it.sensor.name, it.sensor.value, it.sensor.unit, it.source, _why(it, mapping))
            for it in inventory.sightings
            if point_of(it) not in used
        ],
    )


def _why(it: Sighting, mapping: Mapping) -> str:
    sensor = it.sensor
    if sensor.reading is None:
        return "it has no reading" if sensor.value is None else f"its state is {sensor.state}"
    if sensor.is_margin or "margin" in respell(sensor.name):
        return "it is a margin or a limit, not a measurement"
    if any(point_of(it) in series.points for series in mapping.awaited):
        return "such a value stands for no reading"
    if signal := mapping.passed_over.get(it.source):
        return f"{signal} has a better source"
    if it.place == "shared":
        return "it belongs to an enclosure that nodes share"
    return "no signal is made from such a sensor"
