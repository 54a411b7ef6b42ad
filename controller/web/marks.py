"""The labelling tool's edits. They run on the controller's writing thread, each as a whole."""

import secrets
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct, structs
from sqlite_utils import Database

from rackwatch.controller.api import Caller, Handler
from rackwatch.controller.store.labels import Verdict, delete_verdict, read_verdicts, save_verdict
from rackwatch.core.alerts import Kind
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError
from rackwatch.core.hostlist import expand, fold
from rackwatch.core.times import MINUTE
from rackwatch.models.detectors.interface import PIN_PREFIX

VERDICTS = dict.fromkeys(Kind, "missed") | {"healthy": "false", "unsure": "unsure"}


class Interval(Struct, frozen=True):
    node: str
    start: int
    end: int


class _Mark(Interval, frozen=True):
    kind: str | None  # None only clears


class _Move(Struct, frozen=True):
    segments: list[Interval]
    beside: Interval | None = None  # a segment of the cluster to join; None starts a new one
    release: bool = False  # hand the segments back to the clustering


def requests(config: Config, db: Database) -> dict[str, Handler]:
    return {"mark": partial(_mark, config, db), "move_segments": partial(_move, config, db)}


def is_on(verdict: Verdict, node: str) -> bool:
    return verdict.scope in ("node", "group") and node in expand(verdict.target)


def _mark(config: Config, db: Database, caller: Caller, arguments: dict[str, Any]) -> None:
    """A mark takes the place of whatever the interval was labelled as."""
    mark, now = msgspec.convert(arguments, _Mark), int(config.clock.now())
    _check(config, mark, now)
    if mark.kind is not None and mark.kind not in VERDICTS:
        raise InputError(f"{mark.kind!r} is not a kind of fault, `healthy` or `unsure`")
    _cut_out(db, mark, now, pins=False)
    if mark.kind is not None:
        _save(db, mark, VERDICTS[mark.kind], mark.kind, caller, now)


def _move(config: Config, db: Database, caller: Caller, arguments: dict[str, Any]) -> None:
    """Clusters are numbered anew at each training, so a move says which segments go together."""
    move, now = msgspec.convert(arguments, _Move), int(config.clock.now())
    together = [*move.segments, *filter(None, [move.beside])]
    for segment in together:
        _check(config, segment, now)
    pins = _overlapping(db, move.beside, now, pins=True) if move.beside else []
    kind = pins[-1].kind if pins else PIN_PREFIX + secrets.token_hex(3)
    for segment in together:
        _cut_out(db, segment, now, pins=True)
        if not move.release:
            _save(db, segment, "pattern", kind, caller, now)


def _check(config: Config, interval: Interval, now: int) -> None:
    if not any(interval.node in rack.node_names for rack in config.racks.values()):
        raise InputError(f"there is no node called {interval.node!r}")
    if not interval.start < interval.end <= now + MINUTE:
        raise InputError("an interval ends after it starts, and not in the future")


def _overlapping(db: Database, interval: Interval, now: int, pins: bool) -> list[Verdict]:
    return [
        verdict
        for verdict in read_verdicts(db.conn)
        if verdict.kind.startswith(PIN_PREFIX) == pins
        and verdict.start < interval.end
        and (verdict.end or now) > interval.start
        and is_on(verdict, interval.node)
    ]


def _cut_out(db: Database, interval: Interval, now: int, pins: bool) -> None:
    """Keep what each label says of other nodes, and of the time before and after."""
    for verdict in _overlapping(db, interval, now, pins):
        delete_verdict(db, verdict.id or 0)
        end = verdict.end or now
        others = fold(node for node in expand(verdict.target) if node != interval.node)
        for target, since, until in (
            (others, verdict.start, end),
            (interval.node, verdict.start, interval.start),
            (interval.node, interval.end, end),
        ):
            if target and since < until:
                rest = {"target": target, "start": since, "end": until}
                save_verdict(db, structs.replace(verdict, id=None, alert_id=None, **rest))


def _save(db: Database, where: Interval, verdict: str, kind: str, caller: Caller, now: int) -> None:
    label = Verdict(
        verdict=verdict,
        start=where.start,
        end=where.end,
        scope="node",
        target=where.node,
        kind=kind,
        user=caller.user,
        time=now,
    )
    save_verdict(db, label)
