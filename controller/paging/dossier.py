"""Alerts together with what has been done about them, as one user may see them."""

from sqlite3 import Connection

from msgspec import Struct
from msgspec.structs import replace

from rackwatch.controller.api import Caller
from rackwatch.controller.jobs.ledger import runs_of
from rackwatch.controller.jobs.notes import findings, paged_alerts
from rackwatch.controller.paging import acks, outbox, silences
from rackwatch.controller.paging.routes import is_page
from rackwatch.controller.store.alerts import AlertFilter, find_alerts, get_alert
from rackwatch.controller.store.labels import read_verdicts
from rackwatch.core.alerts import Alert

ADMIN = Caller("", is_admin=True)  # whoever can read the database


class Listed(Struct, frozen=True):
    alert: Alert
    acknowledged_by: str | None
    silence: int | None


class Dossier(Struct, frozen=True):
    alert: Alert
    members: list[Alert]
    history: list[tuple[int, str]]


def listing(
    conn: Connection, wanted: AlertFilter, now: float, limit: int | None, viewer: Caller = ADMIN
) -> list[Listed]:
    acknowledged = {alert_id: ack.user for alert_id, ack in acks.holding(conn).items()}
    in_force = silences.in_force(conn, now)
    found = (
        _of_job(conn, wanted, wanted.job_id, viewer)[:limit]
        if wanted.job_id
        else find_alerts(conn, wanted, limit)
    )
    alerts = [_seen_by(viewer, alert) for alert in found]
    return [
        Listed(
            alert,
            acknowledged.get(alert.id),
            next((s.id for s in in_force if alert.end is None and s.covers(alert)), None),
        )
        for alert in alerts
    ]


def dossier(conn: Connection, alert_id: str, viewer: Caller = ADMIN) -> Dossier:
    alert = get_alert(conn, alert_id)
    members = find_alerts(conn, AlertFilter(parent=alert.id))
    return Dossier(
        _seen_by(viewer, alert),
        [_seen_by(viewer, member) for member in members],
        _history(conn, alert.id) if viewer.is_admin else [],  # remarks may name anybody's job
    )


def _of_job(conn: Connection, wanted: AlertFilter, job_id: str, viewer: Caller) -> list[Alert]:
    """Those that name the job, and those that its report lists. An alert names only a few jobs."""
    found = {
        alert.id: alert
        for alert in find_alerts(conn, wanted)
        if viewer.is_admin or any(job.job_id == job_id for job in _seen_by(viewer, alert).jobs)
    }
    runs = runs_of(conn, job_id)
    jobs = [run.job for run in runs if viewer.is_admin or run.job.user == viewer.user]
    paged = paged_alerts(conn, jobs)
    if touched := {finding.alert_id for job in jobs for finding in findings(job, paged)}:
        since = min(job.start for job in jobs) if wanted.since is None else wanted.since
        near = find_alerts(conn, replace(wanted, job_id=None, since=since))
        found |= {alert.id: alert for alert in near if alert.id in touched}
    return sorted(found.values(), key=lambda alert: (-alert.raised_at, alert.id))


def _seen_by(viewer: Caller, alert: Alert) -> Alert:
    if viewer.is_admin:
        return alert
    return replace(alert, jobs=tuple(job for job in alert.jobs if job.user == viewer.user))


def _history(conn: Connection, alert_id: str) -> list[tuple[int, str]]:
    lines = [line for line in outbox.lines_of(conn, alert_id) if line.event != "acknowledged"]
    events = [(line.time, f"{line.event}: {_fate(line)}") for line in lines]
    for ack in acks.history(conn, alert_id):
        events.append((ack.time, _remark(f"acknowledged by {ack.user}", ack.note)))
    for label in read_verdicts(conn, alert_id):
        said = f"labelled {label.verdict} by {label.user}"
        events.append((label.time, _remark(said, label.comment)))
    return sorted(events, key=lambda event: event[0])


def _fate(line: outbox.Entry) -> str:
    if line.sent_at is None:
        return _remark("not delivered yet", line.error or "")
    if line.page and not is_page(line.severity):
        return "would have paged"
    return f"{'paged' if line.page else 'logged'} at severity {line.severity}"


def _remark(fact: str, comment: str) -> str:
    return f"{fact} ({comment})" if comment else fact
