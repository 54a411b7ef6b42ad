"""Which episodes belong together: on one node, in one job, across a rack or the room."""

from collections import Counter
from typing import NamedTuple

from rackwatch.core.alerts import Alert, Kind, Scope
from rackwatch.models import checks
from rackwatch.models.diagnosis.causes import explains, precedence
from rackwatch.models.fusion.episodes import WATCHED, Episode, Episodes
from rackwatch.models.phases import Phases
from rackwatch.models.preprocess.layout import Layout

_TOGETHER_S = 900  # onsets this close are taken to share a cause
_SPREADING_S = 3600  # heat takes this long to cross a room
# Many nodes may have these at once, yet neither the rack's air nor its power is the cause.
_NODES_OWN = (Kind.MEMORY_LEAK, Kind.CPU_EXHAUSTION, Kind.IDLE_ALLOCATION, Kind.STUCK_SENSOR)
_RACK_SHARE = 0.4
_FEWEST_IN_RACK = 3
_FEWEST_SCATTERED = 4  # fewer may well be coincidence, and are each worth a page
_OF_SOFTWARE = (Kind.MEMORY_LEAK, Kind.CPU_EXHAUSTION)  # a hot room causes anything but these


class Extent(NamedTuple):
    kind: Kind
    scope: Scope
    nodes: tuple[str, ...]
    racks: tuple[str, ...]


def root_cause(episode: Episode, episodes: Episodes, layout: Layout) -> Episode:
    """The episode, or a firing one of its node or rack that comes first and accounts for it."""
    if episode.check.of_rack or episode.check.standing:
        return episode
    air = episodes.by_check[checks.RACK_AIR.name].get(_rack(episode, layout))
    causes = [
        other
        for other in (*episodes.on(episode.subject), *([air] if air else []))
        if other.firing
        and not other.host_id
        and not other.check.standing
        and (other.evidence >= WATCHED or other.check is checks.UNALLOCATED)
        and explains(other.check.kind, episode.check.kind)
    ]
    return min([episode, *causes], key=lambda cause: precedence(cause.check.kind))


def same_fault(episode: Episode, other: Episode, time: int) -> bool:
    """Of two episodes on one node, where `other` has been reported."""
    if other.check.standing or not other.active(time):
        return other.check.kind is episode.check.kind
    together = abs(episode.start - other.start) <= _TOGETHER_S
    found_late = episode.start <= other.start and explains(episode.check.kind, other.check.kind)
    return together or found_late or explains(other.check.kind, episode.check.kind)


def crowd(episode: Episode, episodes: Episodes, phases: Phases) -> list[Episode]:
    """The episode, first, and the others of its check that make one incident with it."""
    check, layout = episode.check, phases.layout
    alike = [
        other
        for other in episodes.by_check[check.name].values()
        if other is not episode and not other.host_id and other.firing
    ]
    if check.standing:
        return [episode, *alike]
    if check.of_rack:
        return [episode, *(other for other in alike if check is checks.RACK_AIR)]
    of_job = [other for other in alike if _same_job(episode, other, phases)]
    alike = [other for other in alike if abs(other.start - episode.start) <= _TOGETHER_S]
    sure = [other for other in alike if other.evidence >= WATCHED]
    crowded = _crowded_racks([episode, *alike], layout)
    if _rack(episode, layout) in crowded:
        return [episode, *(other for other in alike if _rack(other, layout) in crowded)]
    return [episode, *(sure if len(sure) + 1 >= _FEWEST_SCATTERED else of_job)]


def joins(episode: Episode, alert: Alert, members: list[Episode], phases: Phases) -> bool:
    """Whether the episode is more of what this alert already reports."""
    check, layout = episode.check, phases.layout
    if check is checks.RACK_AIR and alert.kind is Kind.RACK_COMMON_MODE:
        window_s = _SPREADING_S if len(alert.racks) > 1 else _TOGETHER_S
        return episode.subject in alert.racks or abs(episode.start - alert.start) <= window_s
    if check.name != alert.check or check.of_rack:
        return False
    if check.standing or any(_same_job(episode, member, phases) for member in members):
        return True
    if alert.scope in ("rack", "cluster") and _rack(episode, layout) in alert.racks:
        return True
    starts = (member.start for member in members)
    return alert.scope != "node" and any(abs(episode.start - s) <= _TOGETHER_S for s in starts)


def covers(alert: Alert, episode: Episode, layout: Layout) -> bool:
    """Whether the episode is a consequence of this rack or room incident."""
    of_room = alert.scope == "cluster" and episode.check.kind not in _OF_SOFTWARE
    return (
        alert.kind is Kind.RACK_COMMON_MODE
        and not episode.check.of_rack
        and _rack(episode, layout) in alert.racks
        and (explains(alert.kind, episode.check.kind) or of_room)
    )


def extent(lead: Episode, members: list[Episode], phases: Phases) -> Extent:
    layout, check = phases.layout, lead.check
    alike = [member for member in members if member.check is check and not check.of_rack]
    racks = {member.subject for member in members if member.check.of_rack}
    one_job = all(_same_job(lead, member, phases) for member in alike)
    if check.kind not in _NODES_OWN and not (check.standing or one_job):
        racks |= _crowded_racks(alike, layout)
    scope: Scope = "group" if len(alike) > 1 or len(racks) > 1 else "node"
    if "" in racks or (len(racks) > 1 and 2 * len(racks) >= len(layout.racks)):
        scope, racks = "cluster", set(layout.racks)
    elif len(racks) == 1:
        scope = "rack"
    kind = check.kind
    if racks and not check.of_rack:
        kind = Kind.MONITORING if check is checks.DROPOUT else Kind.RACK_COMMON_MODE
    nodes = {member.subject for member in alike}
    nodes.update(node for rack in racks for node in layout.rack_nodes(rack))
    return Extent(kind, scope, *in_order(nodes, layout))


def in_order(nodes: set[str], layout: Layout) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The nodes as the fleet lists them, and their racks."""
    fleet = layout.fleet
    rows = sorted(fleet.row[node] for node in nodes if node in fleet.row)
    return tuple(fleet.nodes[row] for row in rows), tuple(sorted({fleet.racks[r] for r in rows}))


def _crowded_racks(episodes: list[Episode], layout: Layout) -> set[str]:
    counts = Counter(_rack(episode, layout) for episode in episodes)
    return {
        rack
        for rack, count in counts.items()
        if count >= max(_FEWEST_IN_RACK, _RACK_SHARE * layout.rack_sizes[layout.rack_row[rack]])
    }


def _rack(episode: Episode, layout: Layout) -> str:
    return layout.fleet.racks[episode.row(layout)]


def _same_job(episode: Episode, other: Episode, phases: Phases) -> bool:
    if not episode.check.of_job or other.check is not episode.check:
        return False
    if abs(episode.start - other.start) > max(_TOGETHER_S, 120 * episode.check.patience_min):
        return False
    keys, layout = phases.allocation.main_key, phases.layout
    return bool(keys[episode.row(layout)] == keys[other.row(layout)] != 0)
