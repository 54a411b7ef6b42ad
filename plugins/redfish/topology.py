"""Which nodes a BMC serves, and which Systems and Chassis make up each."""

import re
from typing import NamedTuple

from rackwatch.plugins.redfish.documents import Json, at, last_step, link, links, natural, text
from rackwatch.plugins.redfish.rules import RULES, Place

Resources = dict[str, Json]  # by URL


class Node(NamedTuple):
    id: str
    systems: list[str]  # the host first; empty if the BMC lists only chassis
    chassis: dict[str, Place]  # the closest first


def find_nodes(systems: Resources, chassis: Resources) -> list[Node]:
    real = [url for url, body in systems.items() if body.get("SystemType") != "Virtual"]
    hosts = [url for url in real if not _is_helper(url, systems[url])] or real[:1]
    if len(hosts) > 1:
        return [
            Node(_id(url, systems[url]), [url], _share_of(url, systems, chassis))
            for url in sorted(hosts, key=natural)
        ]
    linked = [url for host in hosts for url in _named_by(host, systems[host], chassis)]
    ordered = list(dict.fromkeys([*linked, *chassis]))
    if not hosts and not ordered:
        return []
    name = _id(hosts[0], systems[hosts[0]]) if hosts else last_step(ordered[0])
    return [Node(name, list(dict.fromkeys(hosts + real)), _places(ordered, linked, chassis))]


def _id(url: str, body: Json) -> str:
    return text(body.get("Id")) or last_step(url)


def _is_helper(url: str, body: Json) -> bool:
    return body.get("SystemType") == "DPU" or bool(re.search(RULES.helper_systems, last_step(url)))


def _among(urls: list[str], resources: Resources) -> list[str]:
    """Links to one resource differ in trailing slashes, and on some BMCs in case."""
    known = {url.rstrip("/").lower(): url for url in resources}
    return [known[key] for url in urls if (key := url.rstrip("/").lower()) in known]


def _named_by(system: str, body: Json, chassis: Resources) -> list[str]:
    stated = _among(links(at(body, "Links", "Chassis")), chassis)
    return stated or [url for url in chassis if last_step(url) == last_step(system)]


def _places(urls: list[str], linked: list[str], chassis: Resources) -> dict[str, Place]:
    """An enclosure is shared where the node has a chassis of its own inside it."""
    kinds = {url: text(chassis[url].get("ChassisType")) for url in urls}
    blades = [url for url in linked if kinds[url] in ("Blade", "Sled", "Cartridge")]
    around = {url for blade in blades for url in _ancestors(blade, chassis)}
    whole = [url for url in urls if kinds[url] not in RULES.part_chassis]
    own = [url for url in whole if kinds[url] not in RULES.shared_chassis and url not in around]
    own = own or [url for url in whole if url in linked] or linked[:1] or whole[:1] or urls[:1]
    return {url: "own" if url in own else "shared" if url in whole else "part" for url in urls}


def _share_of(system: str, systems: Resources, chassis: Resources) -> dict[str, Place]:
    """One node's chassis, on a BMC that serves several."""
    users = {
        url: set(_among(links(at(body, "Links", "ComputerSystems")), systems))
        for url, body in chassis.items()
    }
    for other, body in systems.items():
        for url in _named_by(other, body, chassis):
            users[url].add(other)
    own = [url for url in chassis if users[url] == {system}]
    inside = [url for url in chassis if not users[url] and set(_ancestors(url, chassis)) & set(own)]
    around = [url for url in chassis if system in users[url]]
    around += [url for inner in own for url in _ancestors(inner, chassis)]
    places = _places(list(dict.fromkeys(own + inside)), own, chassis)
    return places | {url: "shared" for url in around if url not in places}


def _ancestors(url: str, chassis: Resources) -> list[str]:
    line = [url]
    while True:
        parents = _among([link(at(chassis[line[-1]], "Links", "ContainedBy"))], chassis) or [
            other
            for other, body in chassis.items()
            if line[-1] in links(at(body, "Links", "Contains"))
        ]
        if not parents or parents[0] in line:
            return line[1:]
        line.append(parents[0])
