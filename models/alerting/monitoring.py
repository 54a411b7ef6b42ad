"""One `monitoring` alert for each reason why Rackwatch cannot see."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from rackwatch.core.alerts import Alert, AlertChange, BlindSpot, Event, Evidence, Kind, Scope, Tier
from rackwatch.core.hostlist import fold
from rackwatch.models.alerting.identity import alert_id
from rackwatch.models.minute import Minute
from rackwatch.models.preprocess.layout import Layout

PREFIX = "blind:"
_RECOVERY_S = 600  # a link that flaps is one alert


class Monitoring(Struct):
    open: dict[str, Alert] = {}
    last_seen: dict[str, int] = {}

    def update(self, minute: Minute, layout: Layout) -> Iterator[AlertChange]:
        spots: dict[str, list[BlindSpot]] = {}
        for spot in minute.blind_spots:
            spots.setdefault(spot.key, []).append(spot)
        for key, alike in spots.items():
            self.last_seen[key] = minute.time
            known = self.open.get(key)
            alert = self.open[key] = _alert(alike, known, minute.time, layout)
            if known is None:
                yield AlertChange(Event.OPENED, alert)
            elif alert.nodes != known.nodes:
                yield AlertChange(Event.UPDATED, alert)
            else:
                self.open[key] = known
        for key in list(self.open):
            if minute.time - self.last_seen.setdefault(key, minute.time) >= _RECOVERY_S:
                end = self.last_seen.pop(key) + minute.span_s
                yield AlertChange(Event.RECOVERED, replace(self.open.pop(key), end=end))


def _alert(spots: list[BlindSpot], known: Alert | None, time: int, layout: Layout) -> Alert:
    fleet, first = layout.fleet, spots[0]
    named = {node for spot in spots for node in spot.nodes} | set(known.nodes if known else ())
    nodes = tuple(node for node in fleet.nodes if node in named) or fleet.nodes
    racks = tuple(sorted({fleet.racks[fleet.row[node]] for node in nodes}))
    scope: Scope = "group" if len(nodes) > 1 else "node"
    if named and len(racks) == 1 and len(nodes) == len(layout.rack_nodes(racks[0])):
        scope = "rack"
    elif len(nodes) == len(fleet.nodes):
        scope = "cluster"
    others = f" In all, {fold(nodes)} cannot be seen." if len(spots) > 1 else ""
    opened = known.start if known else time
    return Alert(
        id=known.id if known else alert_id(first.key, time),
        tier=Tier.CRITICAL,
        kind=Kind.MONITORING,
        scope=scope,
        nodes=nodes,
        racks=racks,
        start=opened,
        raised_at=opened,
        critical_at=opened,
        probability=1.0,
        summary=first.summary + others,
        action=first.action,
        cause="Rackwatch cannot see",
        check=PREFIX + first.key,
        evidence=(Evidence("I", "monitoring", None, None, first.summary),),
    )
