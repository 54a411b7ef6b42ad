"""Turns a survey of a BMC into the plan by which it is polled."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from rackwatch.core import signals
from rackwatch.plugins.redfish.crawl import Crawl
from rackwatch.plugins.redfish.health import is_on, version_in
from rackwatch.plugins.redfish.mapping import Mapping, map_signals, override
from rackwatch.plugins.redfish.plan import NodePlan, Plan
from rackwatch.plugins.redfish.rules import RULES_TEXT
from rackwatch.plugins.redfish.survey import Inventory, survey

Overrides = dict[str, str | None]
FAST_REQUESTS = 4
MAX_PARTS = 40
MAX_AWAITED_RESOURCES = 4
_PART_POWERS = (signals.CPU_POWER, signals.MEM_POWER, signals.GPU_POWER)


class Discovery(NamedTuple):
    plan: Plan
    inventories: list[Inventory]
    mappings: list[Mapping]


def basis_of(overrides: Overrides) -> str:
    return hashlib.sha256(f"{RULES_TEXT}{sorted(overrides.items())}".encode()).hexdigest()[:16]


def discover(crawl: Crawl, overrides: Overrides) -> Discovery:
    inventories = survey(crawl, every_sensor=any(overrides.values()))
    mappings = [_map(inventory, overrides) for inventory in inventories]
    nodes = tuple(map(_node_plan, inventories, mappings))
    telling = [url for node in nodes for url in (node.manager, node.system) if url]
    plan = Plan(
        basis=basis_of(overrides),
        nodes=nodes,
        each_poll=_each_poll(inventories, mappings),
        versions={url: version_in(crawl.get(url)) for url in telling},
        incomplete=crawl.may_heal
        or any(is_on(crawl.get(node.system)) is False or not node.series for node in nodes),
    )
    return Discovery(plan, inventories, mappings)


def _map(inventory: Inventory, overrides: Overrides) -> Mapping:
    mapping = map_signals(inventory)
    if len(_vital_urls(mapping)) > FAST_REQUESTS:
        thrifty = map_signals(inventory, thrifty=True)
        if len(_vital_urls(thrifty)) <= FAST_REQUESTS and len(thrifty.series) >= len(
            mapping.series
        ):
            mapping = thrifty
    for name, wanted in overrides.items():
        mapping.series.pop(name, None)
        if wanted and (series := override(name, wanted, inventory)):
            mapping.series[name] = series
    return mapping


def _urls(mapping: Mapping, names: Iterable[str]) -> list[str]:
    return _unique(point.url for name in names for point in mapping.series[name].points)


def _vital_urls(mapping: Mapping) -> list[str]:
    lesser = (*_PART_POWERS, signals.CPU_UTIL, signals.GPU_UTIL, "mem_util_pct")
    return _urls(mapping, (name for name in mapping.series if name not in lesser))


def _each_poll(inventories: list[Inventory], mappings: list[Mapping]) -> tuple[str, ...]:
    """Power, temperatures and fans are read at each poll; the rest only if that comes cheap."""
    each_poll: list[str] = []
    for inventory, mapping in zip(inventories, mappings, strict=True):
        vital = _vital_urls(mapping)
        slow = {it.url for it in inventory.sightings if it.sensor.origin in ("oem", "report")}
        powers = _urls(mapping, (name for name in _PART_POWERS if name in mapping.series))
        both = _unique([*vital, *(url for url in powers if url not in slow)])
        # A machine that is past the budget anyway has GPUs, whose power matters most.
        each_poll += both if len(both) < FAST_REQUESTS or len(vital) > FAST_REQUESTS else vital
    return tuple(_unique(each_poll))


def _node_plan(inventory: Inventory, mapping: Mapping) -> NodePlan:
    used = {point.url for series in mapping.series.values() for point in series.points}
    extra = _unique(it.points[0].url for it in mapping.awaited if it.points[0].url not in used)
    watched = used.union(extra[:MAX_AWAITED_RESOURCES])
    return NodePlan(
        id=inventory.id,
        system=inventory.system,
        manager=inventory.manager,
        series=mapping.series,
        parts=tuple(_unique(inventory.parts)[:MAX_PARTS]),
        awaited=tuple(it for it in mapping.awaited if it.points[0].url in watched),
    )


def _unique(urls: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(urls))
