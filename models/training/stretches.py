"""Bounded samples of history: a few stretches of a few racks, however large the site."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from rackwatch.core.times import DAY
from rackwatch.models.minute import Fleet, History, Minute

Stretch = list[Minute]  # all with one fleet and one list of signals

_STEPS = 2000  # in one stretch
_STRETCHES = 2
_LONGEST_S = 5 * DAY
_LOOK_BACK_S = 60 * DAY
_MOST_NODES = 160


def sample_stretches(history: History, until: int) -> list[Stretch]:
    """The latest stretch before `until`, and earlier ones spread over the past."""
    first = max(history.start, until - _LOOK_BACK_S)
    opening = next(history.minutes(first, until), None)
    if opening is None:
        return []
    length = min(_STEPS * opening.span_s, _LONGEST_S)
    count = int(np.clip(round((until - opening.time) / length), 1, _STRETCHES))
    ends = [until - (until - opening.time) * number // count for number in range(count)]
    stretches = (
        read_stretch(history, max(end - length, begin), end, number)
        for number, (end, begin) in enumerate(zip(ends, [*ends[1:], first], strict=True))
    )
    return [stretch for stretch in stretches if stretch]


def read_stretch(history: History, start: int, end: int, seed: int) -> Stretch:
    narrowed: Stretch = []
    chosen: Fleet | None = None
    for minute in history.minutes(start, end):
        chosen = chosen or _choose_racks(minute.fleet, seed)
        narrowed.append(_narrow(minute, chosen))
    signals = tuple(dict.fromkeys(name for minute in narrowed for name in minute.signals))
    return [_widen(minute, signals) for minute in narrowed]


def _choose_racks(fleet: Fleet, seed: int) -> Fleet:
    """Whole racks, so that PDU sums hold, taken in turn from each node type."""
    if len(fleet.nodes) <= _MOST_NODES:
        return fleet
    racks: dict[str, list[int]] = {}
    for row, rack in enumerate(fleet.racks):
        racks.setdefault(rack, []).append(row)
    by_types: dict[frozenset[str], list[list[int]]] = {}
    for index in np.random.default_rng(seed).permutation(len(racks)).tolist():
        rows = list(racks.values())[index]
        by_types.setdefault(frozenset(fleet.types[row] for row in rows), []).append(rows)
    taken: list[int] = []
    for rows in (rows for turn in zip_longest(*by_types.values()) for rows in turn if rows):
        if len(taken) + len(rows) <= _MOST_NODES or not taken:
            taken += rows[: 2 * _MOST_NODES]
    return _subset(fleet, sorted(taken))


def _subset(fleet: Fleet, rows: Iterable[int]) -> Fleet:
    facts = list(zip(fleet.nodes, fleet.racks, fleet.types, fleet.cpus, strict=True))
    return Fleet(*zip(*(facts[row] for row in rows), strict=True))


def _narrow(minute: Minute, fleet: Fleet) -> Minute:
    if minute.fleet is fleet:
        return minute
    rows = np.array([minute.fleet.row.get(node, -1) for node in fleet.nodes])
    return replace(
        minute,
        fleet=fleet,
        values=np.where(rows[:, None] >= 0, minute.values[rows], np.nan),
        states=minute.states[rows] * (rows >= 0),
        jobs=tuple(job for job in minute.jobs if not fleet.row.keys().isdisjoint(job.nodes)),
        firmware={node: minute.firmware[node] for node in fleet.nodes if node in minute.firmware},
    )


def _widen(minute: Minute, signals: tuple[str, ...]) -> Minute:
    if minute.signals == signals:
        return minute
    values = np.full((len(minute.values), len(signals)), np.nan, np.float32)
    values[:, [signals.index(name) for name in minute.signals]] = minute.values
    return replace(minute, signals=signals, values=values)
