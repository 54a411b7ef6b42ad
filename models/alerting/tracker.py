"""Keeps the open alerts in step with the episodes: one fault, one page.

An episode has a CANDIDATE alert of its own. Once confirmed it gets a host, which is its own alert
raised, an alert that already speaks for its cause, or a new incident.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from rackwatch.core.alerts import Alert, AlertChange, Event, Kind, Tier
from rackwatch.models import checks
from rackwatch.models.alerting import grouping
from rackwatch.models.alerting.explanation import explain
from rackwatch.models.alerting.identity import alert_id
from rackwatch.models.diagnosis.causes import explains, precedence
from rackwatch.models.fusion.episodes import Episode, Episodes
from rackwatch.models.fusion.model import Fusion
from rackwatch.models.phases import Phases

_MOST_NEW_CANDIDATES = 100  # in one minute; a storm is an incident, and must not stall the loop
_REDIAGNOSIS_S = 3600  # after this a page keeps the diagnosis that people have acted on
_WORSE = 1.5  # a departure that has grown by this factor is put into words again


class Round:
    """One minute's changes to the open `alerts`."""

    def __init__(
        self, alerts: dict[str, Alert], episodes: Episodes, phases: Phases, fusion: Fusion | None
    ) -> None:
        self._alerts, self._episodes, self._phases, self._fusion = alerts, episodes, phases, fusion
        self._time = phases.frame.time
        self._changes: dict[str, AlertChange] = {}
        self._hosted: defaultdict[str, list[Episode]] = defaultdict(list)
        for episode in episodes:
            if episode.host_id:
                self._hosted[episode.host_id].append(episode)

    def run(self, ended: list[Episode]) -> list[AlertChange]:
        self._close(ended)
        waiting = [episode for episode in self._episodes if episode.tier and not episode.host_id]
        for episode in sorted(waiting, key=lambda e: (precedence(e.check.kind), -e.score)):
            if episode.tier is not Tier.CANDIDATE and episode.firing and not episode.host_id:
                self._confirm(episode)
        unspoken = [episode for episode in waiting if not (episode.alert_id or episode.host_id)]
        for episode in unspoken[:_MOST_NEW_CANDIDATES]:
            episode.alert_id = self._open(episode, [episode]).id
        for host_id in list(self._hosted):
            self._refresh(self._alerts[host_id])
        return list(self._changes.values())

    def _close(self, ended: list[Episode]) -> None:
        """Recover every alert that no episode keeps open."""
        span_s = self._phases.frame.minute.span_s
        ends = {
            alert_id: min(episode.last_hit + span_s, self._time)
            for episode in sorted(ended, key=lambda episode: episode.last_hit)
            for alert_id in (episode.alert_id, episode.host_id)
        }
        candidates = {e.alert_id for e in self._episodes if e.alert_id != e.host_id}
        for alert in list(self._alerts.values()):
            if alert.id not in candidates and not self._sustaining(alert):
                self._recover(alert.id, ends.get(alert.id, self._time))
                # What an incident covered, and is still wrong, now speaks for itself.
                for member in self._hosted.pop(alert.id, []):
                    member.host_id = member.tier = None
                    member.alert_id = None if member.alert_id == alert.id else member.alert_id

    def _confirm(self, episode: Episode) -> None:
        host = self._find_host(episode)
        if host is None:
            lead = grouping.root_cause(episode, self._episodes, self._phases.layout)
            lead.tier, lead.probability = episode.tier, max(lead.probability, episode.probability)
            host = self._find_host(lead) or self._raise(lead)
            self._join(lead, host)
        self._join(episode, host)

    def _find_host(self, episode: Episode) -> Alert | None:
        if not episode.check.of_rack:
            for other in self._episodes.on(episode.subject):
                if other.host_id and grouping.same_fault(episode, other, self._time):
                    return self._alerts[other.host_id]
        for host_id, members in self._hosted.items():
            alert = self._alerts[host_id]
            if grouping.joins(episode, alert, members, self._phases) or grouping.covers(
                alert, episode, self._phases.layout
            ):
                return alert
        return None

    def _raise(self, lead: Episode) -> Alert:
        members = grouping.crowd(lead, self._episodes, self._phases)
        if lead.alert_id:
            self._change(lead.alert_id, Event.UPDATED, parent=None, **self._explain(lead, members))
        else:
            lead.alert_id = self._open(lead, members).id
        alert = self._change(
            lead.alert_id, Event.ESCALATED, tier=Tier.CONFIRMED, raised_at=self._time
        )
        for member in members:
            self._join(member, alert)
        if alert.kind is Kind.RACK_COMMON_MODE:
            self._take_in_earlier_pages(alert)
        return alert

    def _take_in_earlier_pages(self, incident: Alert) -> None:
        for host_id, members in self._hosted.items():
            if host_id != incident.id and all(
                member.start >= incident.start - _REDIAGNOSIS_S
                and grouping.covers(incident, member, self._phases.layout)
                for member in members
            ):
                self._change(host_id, Event.UPDATED, parent=incident.id)

    def _join(self, episode: Episode, host: Alert) -> None:
        if episode.host_id:
            return
        episode.host_id = host.id
        self._hosted[host.id].append(episode)
        if episode.alert_id not in (None, host.id):
            self._change(episode.alert_id, Event.UPDATED, parent=host.id)
        self._changes.setdefault(host.id, AlertChange(Event.UPDATED, self._alerts[host.id]))

    def _refresh(self, alert: Alert) -> None:
        members = self._sustaining(alert)
        lead = self._lead(alert, members)
        if alert.id in self._changes or _has_worsened(lead, alert):
            fields = self._explain(lead, members, alert)
            spread = len(fields["nodes"]) >= 2 * len(alert.nodes) + 2 and not lead.check.standing
            self._change(alert.id, Event.WORSENED if spread else Event.UPDATED, **fields)
        if not alert.hard_limit and any(
            member.check.kind is Kind.OVERHEAT for member in self._hosted[alert.id]
        ):
            self._change(alert.id, Event.WORSENED, hard_limit=True)
        surest = max(members, key=lambda member: member.tier is Tier.CRITICAL)
        if alert.tier is Tier.CONFIRMED and surest.tier is Tier.CRITICAL:
            fields = self._explain(lead, members, alert) | {
                "probability": round(surest.probability, 4)
            }
            self._change(
                alert.id, Event.ESCALATED, tier=Tier.CRITICAL, critical_at=self._time, **fields
            )

    def _sustaining(self, alert: Alert) -> list[Episode]:
        """The members that keep an alert open: all, but for a rack incident's consequences."""
        members = self._hosted.get(alert.id, [])
        if alert.kind is not Kind.RACK_COMMON_MODE:
            return members
        return [m for m in members if m.check_name == alert.check or m.check.of_rack]

    def _lead(self, alert: Alert, members: list[Episode]) -> Episode:
        leading = [member for member in members if member.check_name == alert.check]
        if alert.scope == "node" and self._time - alert.raised_at <= _REDIAGNOSIS_S:
            leading += [m for m in members if explains(m.check.kind, alert.kind)]
        return min(leading or members, key=lambda m: (precedence(m.check.kind), not m.firing))

    def _explain(
        self, lead: Episode, members: list[Episode], known: Alert | None = None
    ) -> dict[str, Any]:
        extent = grouping.extent(lead, members, self._phases)
        if known:
            if lead.check_name != known.check and precedence(extent.kind) >= precedence(known.kind):
                return {"nodes": known.nodes}  # only a consequence is left to speak
            if len(extent.nodes) < len(known.nodes):
                extent = extent._replace(kind=known.kind, scope=known.scope)
            nodes, racks = grouping.in_order({*known.nodes, *extent.nodes}, self._phases.layout)
            extent = extent._replace(nodes=nodes, racks=racks)
            if not lead.reading.signal:
                return extent._asdict()  # adopted, and not yet read again
        hosted = self._hosted[known.id] if known else []
        hot = next((m for m in hosted if m.check is checks.HARD_LIMIT and m.firing), None)
        fields = explain(lead, members, hot, extent, self._episodes, self._phases, self._fusion)
        return fields | {"jobs": fields["jobs"] or (known.jobs if known else ())}

    def _open(self, lead: Episode, members: list[Episode]) -> Alert:
        alert = Alert(
            id=alert_id(lead.check_name, lead.subject, self._time),
            tier=Tier.CANDIDATE,
            start=min(member.start for member in members),
            raised_at=self._time,
            **self._explain(lead, members),
        )
        self._alerts[alert.id] = alert
        self._changes[alert.id] = AlertChange(Event.OPENED, alert)
        return alert

    def _recover(self, alert_id: str, end: int) -> None:
        alert = self._alerts.pop(alert_id)
        end = max(end, alert.raised_at)
        self._changes[alert_id] = AlertChange(Event.RECOVERED, replace(alert, end=end))

    def _change(self, alert_id: Any, event: Event, **fields: Any) -> Alert:
        """An alert changes once a minute, by the weightiest of its events."""
        alert = self._alerts[alert_id] = replace(self._alerts[alert_id], **fields)
        earlier = self._changes.get(alert_id)
        self._changes[alert_id] = AlertChange(_weightiest(event, earlier), alert)
        return alert


def _weightiest(event: Event, earlier: AlertChange | None) -> Event:
    events: Iterable[Event] = (event, earlier.event) if earlier else (event,)
    return min(events, key=list(Event).index)


def _has_worsened(lead: Episode, alert: Alert) -> bool:
    if not alert.evidence or lead.check_name != alert.check:
        return False
    told, now = alert.evidence[0], lead.reading
    if told.observed is None or told.expected is None:
        return False
    return abs(now.observed - now.expected) > _WORSE * abs(told.observed - told.expected) + 1
