"""Chooses, by rules.yaml, which of a node's sensors gives each signal."""

import re
from collections import defaultdict
from fnmatch import fnmatchcase
from typing import NamedTuple, get_args

from rackwatch.core import signals
from rackwatch.plugins.redfish.documents import last_step, natural
from rackwatch.plugins.redfish.plan import Combine, Point, Series
from rackwatch.plugins.redfish.rules import (
    RULES,
    Origin,
    Place,
    Rule,
    SignalRules,
    name_fits,
    respell,
    telling_words,
)
from rackwatch.plugins.redfish.survey import Inventory, Sighting

CONTRADICTION_C = 15
_ORIGINS: tuple[Origin, ...] = get_args(Origin)
_PLACES: tuple[Place, ...] = get_args(Place)
_Part = tuple[tuple[int, str], ...]


class Family(NamedTuple):
    """Sensors that fit one rule and are read in one way. A signal never mixes families."""

    name: str
    tier: int
    place: Place
    origin: Origin
    parts: list[list[Sighting]]

    @property
    def signal(self) -> SignalRules:
        return RULES.signals[self.name]

    @property
    def sightings(self) -> list[Sighting]:
        return [sighting for part in self.parts for sighting in part]


class Mapping(NamedTuple):
    series: dict[str, Series]
    awaited: list[Series]
    passed_over: dict[str, str]  # by source: the signal that another sensor gives instead


def map_signals(node: Inventory, thrifty: bool = False) -> Mapping:
    """With `thrifty`, a source that takes fewer requests beats a more trusted one."""
    mapping = Mapping({}, [], {})
    rivals: dict[str, list[Family]] = defaultdict(list)  # fans in rpm and in percent compete
    for name, signal in RULES.signals.items():
        if signal.stands_in_for_gpus and (not node.has_gpus or rivals["gpu{n}"]):
            continue
        rivals["".join(name.partition("{n}")[:2])] += _families(name, node, mapping.awaited)
    for families in filter(None, rivals.values()):
        best = min(families, key=lambda family: _rank(family, families, thrifty))
        mapping.series.update(_series_of(best))
        label = best.name.replace("{n}", "N")
        mapping.passed_over.update({it.source: label for f in families for it in f.sightings})
    return mapping


def override(name: str, wanted: str, node: Inventory) -> Series | None:
    """A site's own source for a signal: `URL#/pointer`, or a pattern for sensors' names."""
    if wanted.startswith("/"):
        url, _, pointer = wanted.replace("{system}", node.id).partition("#")
        return Series((Point(url, f"#{pointer or '/Reading'}"),))
    found = [
        it
        for it in node.sightings
        if it.sensor.reading is not None
        and any(
            text.lower() == wanted.lower() or fnmatchcase(text.lower(), wanted.lower())
            for text in (it.sensor.name, last_step(it.sensor.same_as))
        )
    ]
    if not found:
        return None
    origin = min((it.sensor.origin for it in found), key=_ORIGINS.index)
    by_name = {it.sensor.name: it for it in reversed(found) if it.sensor.origin == origin}
    template = re.sub(r"(?<=[a-z])\d+(?=_)", "{n}", name)
    combine: Combine = "sum" if signals.unit_of(name) == "W" else "max"
    if template in RULES.signals:
        return _series(template, list(by_name.values()), combine)
    return Series(tuple(point_of(it) for it in by_name.values()), combine)


def point_of(sighting: Sighting) -> Point:
    return Point(sighting.url, sighting.sensor.key)


def _families(name: str, node: Inventory, awaited: list[Series]) -> list[Family]:
    signal = RULES.signals[name]
    candidates = [it for it in node.sightings if it.sensor.unit == signal.unit]
    meaningless = _meaningless_contexts(candidates)
    groups: dict[tuple[int, Place, Origin], list[Sighting]] = defaultdict(list)
    for it in candidates:
        context = "" if (it.sensor.origin, it.sensor.context) in meaningless else it.sensor.context
        tiers = (n for n, rule in enumerate(signal.rules) if _fits(it, context, signal, rule))
        if (tier := next(tiers, None)) is None:
            continue
        if not _is_live(it, signal):
            awaited.append(_series(name, [it], "max"))
            continue
        place = it.place if signal.combine == "one" else "own"
        groups[tier, place, it.sensor.origin].append(it)
    return [
        Family(name, tier, place, origin, _parts(members, signal, signal.rules[tier]))
        for (tier, place, origin), members in groups.items()
    ]


def _meaningless_contexts(sightings: list[Sighting]) -> set[tuple[Origin, str]]:
    """Some BMCs give every sensor the same PhysicalContext."""
    contexts: dict[Origin, list[str]] = defaultdict(list)
    for it in sightings:
        if it.place == "own" and it.sensor.context:
            contexts[it.sensor.origin].append(it.sensor.context)
    return {
        (origin, all_[0])
        for origin, all_ in contexts.items()
        if len(set(all_)) == 1 < len(all_) - 1
    }


def _fits(it: Sighting, context: str, signal: SignalRules, rule: Rule) -> bool:
    if it.sensor.is_margin or context in signal.not_contexts:
        return False
    if it.place not in (rule.places or signal.places):
        return False
    if rule.contexts and context not in rule.contexts:
        return False
    if rule.origins and it.sensor.origin not in rule.origins:
        return False
    if signal.combine == "one" and it.place != "shared" and _is_some_part(it):
        return False
    return name_fits(respell(it.sensor.name), signal, rule)


def _is_some_part(it: Sighting) -> bool:
    """The inlet of a chassis called `PSU1` or `HGX_Chassis_0` is not the node's."""
    telling = telling_words(respell(it.owner)) & RULES.foreign
    return bool(telling - {"system", "board", "bmc"}) and (
        it.place == "part" or bool(telling & {"psu", "hgx", "gpu", "riser", "backplane"})
    )


def _is_live(it: Sighting, signal: SignalRules) -> bool:
    reading = it.sensor.reading
    if reading is None or not signal.range[0] <= reading <= signal.range[1]:
        return False
    # An empty fan bay reads 0 too. Only a fan that says it is enabled has really stopped.
    return reading != 0 or signal.unit != "RPM" or it.sensor.state == "Enabled"


def _parts(members: list[Sighting], signal: SignalRules, rule: Rule) -> list[list[Sighting]]:
    """Each physical part once, in the order of its number."""
    if signal.combine == "one" or rule.first:
        return [members[:1]]
    parts: dict[_Part, list[Sighting]] = defaultdict(list)
    for it in members:
        parts[_part_of(it, signal)].append(it)
    if len(parts) > 1:
        parts.pop((), None)  # a "GPU Temp" beside "GPU1 Temp" stands for all of them
    return [parts[key] if rule.hottest else parts[key][:1] for key in sorted(parts)]


def _part_of(it: Sighting, signal: SignalRules) -> _Part:
    name, key = it.sensor.name, it.sensor.key
    repeat = key.removeprefix(name) if key.startswith(f"{name} (") else ""
    if not signal.part:
        return tuple(natural(name + repeat))
    words = respell(name)
    numbered = re.match(rf".*?\b({signal.part})\b\D*\d+", words)
    numbers = re.findall(r"\d{1,9}", (numbered[0] if numbered else words) + repeat)
    if repeat and len(numbers) == 1:
        return ((0, repeat),)
    if not numbers and it.place == "part":
        numbers = re.findall(r"\d{1,9}", it.owner)
    return tuple((int(number), "") for number in numbers)


def _rank(family: Family, rivals: list[Family], thrifty: bool) -> tuple[float, ...]:
    signal = family.signal
    requests = len({it.url for it in family.sightings}) if thrifty else 0
    origin = _ORIGINS.index(family.origin)
    if signal.combine == "each" and not signal.part:  # fans
        return (requests, origin, signal.unit != "RPM")
    return (
        signal.rules[family.tier].guess,
        -len(family.parts) if signal.combine == "each" else 0,
        _is_contradicted(family, rivals),
        family.origin in ("report", "processor"),
        _PLACES.index(family.place),
        family.tier,
        -len(family.parts),
        requests,
        # ThermalMetrics holds every temperature, so one request may serve all of them.
        thrifty and family.origin == "sensor" and "$expand" not in family.sightings[0].url,
        origin,
    )


def _is_contradicted(family: Family, rivals: list[Family]) -> bool:
    """Thermal is deprecated, and some firmware no longer keeps it up to date.

    Only a reading that is too low is given up, since that is the one that can hide a fault.
    """
    if family.origin != "legacy" or family.signal.unit != "Cel":
        return False
    direct = {
        it.sensor.name: it.sensor.value or 0
        for rival in rivals
        if rival.origin == "sensor"
        for it in rival.sightings
    }
    return all(
        it.sensor.name in direct
        and direct[it.sensor.name] - (it.sensor.value or 0) > CONTRADICTION_C
        for it in family.sightings
    )


def _series_of(family: Family) -> dict[str, Series]:
    combine = family.signal.combine
    if combine == "each":
        return {
            family.name.format(n=n): _series(family.name, part, "max")
            for n, part in enumerate(family.parts, 1)
        }
    return {
        family.name: _series(family.name, family.sightings, "max" if combine == "one" else combine)
    }


def _series(name: str, sightings: list[Sighting], combine: Combine) -> Series:
    signal = RULES.signals[name]
    # A threshold seldom changes, but a power cap does: only the polled resource may tell that.
    limit = sightings[0].sensor.limit if signal.unit == "Cel" else None
    return Series(tuple(map(point_of, sightings)), combine, *signal.range, signal.limit, limit)
