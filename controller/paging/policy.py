"""One minute's decisions: which alerts get a line, and which lines wake somebody."""

from collections.abc import Iterable

from msgspec.structs import replace
from sqlite_utils import Database

from rackwatch.controller.paging import acks, cases, outbox, silences
from rackwatch.controller.paging.cases import Case
from rackwatch.controller.paging.routes import FOLLOW_UP, MORNING, PAGE, RECORD, is_page, route
from rackwatch.controller.paging.wording import Fields, alert_fields, digest_fields
from rackwatch.core.alerts import Alert, AlertChange, Event, Tier
from rackwatch.core.config.paging import SEVERITIES, PagingConfig, Severity
from rackwatch.core.times import DAY, MINUTE


class Round:
    def __init__(self, db: Database, settings: PagingConfig, now: int) -> None:
        self._db, self._settings, self._now = db, settings, now
        self._cases = {
            alert_id: Case(case.alert) if case.observed and not settings.observe_only else case
            for alert_id, case in cases.load(db).items()
        }
        self._silences = silences.in_force(db.conn, now)
        self._window = (now - settings.digest_minutes * MINUTE, now)
        self._pages_left = settings.max_pages - outbox.count_pages(db.conn, *self._window)
        self._lines: list[tuple[Severity, Fields]] = []

    def run(self, changes: Iterable[AlertChange]) -> None:
        for change in changes:
            self._take(change)
        acknowledged = acks.holding(self._db.conn)
        for case in sorted(self._cases.values(), key=self._precedence):
            self._review(case, case.alert.id in acknowledged)
        self._digest()
        # Pages go first: in a storm, the lines that wake nobody take seconds to send.
        for severity, fields in sorted(self._lines, key=lambda line: not is_page(line[0])):
            outbox.add(self._db, self._now, severity, fields, muted=self._settings.observe_only)
        for case in self._cases.values():
            cases.save(self._db, case)

    def _take(self, change: AlertChange) -> None:
        alert = replace(change.alert, evidence=(), attribution={})
        if change.event in (Event.ESCALATED, Event.WORSENED, Event.RECOVERED):
            acks.lapse(self._db, alert.id, self._now)
        if change.event is Event.RECOVERED:
            self._close(alert)
        elif alert.tier is not Tier.CANDIDATE:
            case = self._cases.setdefault(alert.id, Case(alert))
            if case.announced_at is not None:
                case.news = self._news(case, change) or case.news
            case.alert = alert

    def _news(self, case: Case, change: AlertChange) -> str:
        if change.alert.tier.rank > case.alert.tier.rank:
            return Event.ESCALATED.value
        return Event.WORSENED.value if change.event is Event.WORSENED else ""

    def _close(self, alert: Alert) -> None:
        case = self._cases.pop(alert.id, None)
        cases.remove(self._db, alert.id)
        if case and (case.announced_at is not None or case.noted):
            self._send(FOLLOW_UP if case.paged else RECORD, alert_fields(alert, "recovered"))

    def _precedence(self, case: Case) -> tuple[object, ...]:
        """Incidents come before their members, and the worst gets the pages that the cap allows."""
        alert = case.alert
        urgency = SEVERITIES.index(route(alert, self._settings))
        return bool(alert.parent), urgency, not alert.hard_limit, -len(alert.nodes)

    def _review(self, case: Case, acknowledged: bool) -> None:
        severity = route(case.alert, self._settings)
        if self._incident_speaks_for(case.alert, severity):
            case.held = False
            if case.announced_at is not None:
                self._note(case, FOLLOW_UP if case.paged else RECORD, "merged")
            return
        if is_page(severity) and not case.urgent and not case.news:
            case.news = Event.ESCALATED.value  # a new diagnosis cannot wait, though the old could
            acks.lapse(self._db, case.alert.id, self._now)
        if silence := self._silence_of(case.alert):
            if case.news:
                self._note(case, RECORD, case.news, silence=silence.id)
        elif case.news:
            self._announce(case, severity, case.news)
            case.news, case.reminders = "", 0
        elif is_page(severity) and not acknowledged and self._reminder_is_due(case):
            self._announce(case, severity, "reminder")
            case.reminders += 1

    def _incident_speaks_for(self, alert: Alert, severity: Severity) -> bool:
        """An incident that would not wake anybody cannot stand in for a member that would."""
        incident = self._cases.get(alert.parent or "")
        if incident is None:
            return False
        if alert.hard_limit and self._silence_of(incident.alert):
            return False
        return is_page(route(incident.alert, self._settings)) or not is_page(severity)

    def _silence_of(self, alert: Alert) -> silences.Silence | None:
        return next((silence for silence in self._silences if silence.covers(alert)), None)

    def _reminder_is_due(self, case: Case) -> bool:
        wait_s = min(self._settings.remind_minutes * MINUTE << case.reminders, DAY)
        waited_s = self._now - (case.announced_at or 0)
        return case.alert.scope != "node" and 0 < wait_s <= waited_s

    def _announce(self, case: Case, severity: Severity, event: str) -> None:
        fields = alert_fields(case.alert, event)
        case.announced_at, case.noted = self._now, ""
        case.observed = self._settings.observe_only
        if is_page(severity):
            case.urgent = True
            # A storm of small alerts must not delay the news that the whole room is in trouble.
            case.held = self._pages_left <= 0 and case.alert.scope != "cluster"
            if case.held:
                severity, fields = MORNING, fields | {"held": "digest"}
            else:
                case.paged = True
                self._pages_left -= 1
        self._send(severity, fields)

    def _note(self, case: Case, severity: Severity, event: str, **more: object) -> None:
        if case.noted != event:
            case.noted = event
            self._send(severity, alert_fields(case.alert, event) | more)

    def _digest(self) -> None:
        held = [c for c in self._cases.values() if c.held and not self._silence_of(c.alert)]
        if held and not outbox.has_event(self._db.conn, "digest", *self._window):
            self._send(PAGE, digest_fields([case.alert for case in held], self._now))
            for case in held:
                case.held = False

    def _send(self, severity: Severity, fields: Fields) -> None:
        self._lines.append((severity, fields))
