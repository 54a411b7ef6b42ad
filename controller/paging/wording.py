"""The fields of each syslog line: enough to act on from a phone."""

from collections import Counter
from collections.abc import Sequence

from rackwatch.core.alerts import Alert, Tier
from rackwatch.core.hostlist import fold
from rackwatch.core.times import format_duration, format_time

Fields = dict[str, object]
MAX_JOBS = 3


def alert_fields(alert: Alert, event: str) -> Fields:
    jobs = alert.jobs[:MAX_JOBS]
    fields: Fields = {
        "tier": alert.tier,
        "id": alert.id,
        "event": event,
        "kind": alert.kind,
        "nodes": fold(alert.nodes),
        "count": len(alert.nodes) if len(alert.nodes) > 1 else None,
        "racks": fold(rack for rack in alert.racks if rack),
        "since": format_time(alert.start),
        "jobs": ",".join(job.job_id for job in jobs),
        "users": ",".join(job.user for job in jobs),
        "parent": alert.parent,
    }
    if alert.end is None:
        return fields | {"summary": alert.summary, "action": alert.action}
    lasted = format_duration(alert.end - alert.start)
    return fields | {"summary": f"Over after {lasted}. It was: {alert.summary}"}


def ack_fields(alert: Alert, user: str, note: str) -> Fields:
    about = {"tier": alert.tier, "id": alert.id, "event": "acknowledged", "kind": alert.kind}
    return about | {"nodes": fold(alert.nodes), "by": user, "note": note}


def digest_fields(alerts: Sequence[Alert], now: int) -> Fields:
    kinds = Counter(alert.kind for alert in alerts).most_common()
    return {
        "tier": max((alert.tier for alert in alerts), key=list(Tier).index),
        "id": f"digest-{now}",
        "event": "digest",
        "nodes": fold({node for alert in alerts for node in alert.nodes}),
        "summary": "Too many alerts to page one by one. Also open: "
        + ", ".join(f"{count} {kind}" for kind, count in kinds),
        "action": "Look for a common cause with: rackwatch alerts",
    }


def trial_fields(user: str, now: int) -> Fields:
    return {
        "tier": "TEST",
        "id": f"test-{now}",
        "event": "test",
        "summary": f"A test page from {user}. Nothing is wrong.",
    }
