"""What a job's owner is told: plain words that blame nobody, and nothing of another user's job."""

import textwrap
from collections.abc import Iterable, Sequence
from sqlite3 import Connection
from typing import Literal

from msgspec import Struct

from rackwatch.controller.store.alerts import AlertFilter, find_alerts
from rackwatch.core.alerts import Alert, Kind, Tier
from rackwatch.core.hostlist import fold
from rackwatch.core.jobs import Job
from rackwatch.core.times import format_time
from rackwatch.plugins.slurm.records import Run
from rackwatch.plugins.text import printable

Cause = Literal["hardware", "job", "other work", "sensors", "silence", "unclear"]

# The one is about Rackwatch itself, and the other about a node while it has no job.
_TOUCH_NO_JOB = {Kind.MONITORING, Kind.IDLE_POWER}
_INSTRUMENTS: dict[Kind, Cause] = {
    Kind.SENSOR_DROPOUT: "silence",
    Kind.STUCK_SENSOR: "sensors",
    Kind.CROSS_PLANE_DRIFT: "sensors",
}
_HARDWARE = {
    Kind.RACK_COMMON_MODE,
    Kind.FAN_DROP,
    Kind.GPU_THERMAL_RUNAWAY,
    Kind.COOLING_FAILURE,
    Kind.THERMAL_DRIFT,
    Kind.OVERHEAT,
    Kind.FLEET_OUTLIER,
    Kind.HARDWARE_HEALTH,
}
_ADVICE_ON_THE_JOB = {
    Kind.CPU_EXHAUSTION: "Check that its threads and processes fit the CPUs that it asks for.",
    Kind.MEMORY_LEAK: "Check whether its memory keeps growing, and whether it asks for enough.",
    Kind.ARCHETYPE_DRIFT: "If it was not meant to behave differently, check its results.",
    Kind.IDLE_ALLOCATION: "Check whether it was stuck or waiting, or could ask for less.",
}
_CAUSES: dict[Cause, tuple[str, str]] = {
    "hardware": (
        "This looks like the hardware or its cooling, not like anything in your job.",
        "If the job failed or was slow, run it again. You need not report this.",
    ),
    "job": ("This looks like something in the job rather than the hardware.", ""),
    "other work": (
        "The node was shared, and this looks more like other work on it than like your job.",
        "If the job failed or was slow, run it again, perhaps with --exclusive.",
    ),
    "sensors": (
        "This looks like the hardware's sensors, not like anything in your job.",
        "Nothing: it does not affect your results, though the job's energy figure may be off.",
    ),
    "silence": (
        "This looks like the hardware that reports readings, not like anything in your job.",
        "Nothing, unless the job failed then: the node may have gone down, so run it again.",
    ),
    "unclear": (
        "We cannot tell whether the hardware or the job is the cause.",
        "If the job failed or was slow, run it again on other nodes; tell support if it recurs.",
    ),
}


class Finding(Struct, frozen=True):
    """An alert, cut down to what concerns one job."""

    alert_id: str
    kind: Kind
    tier: Tier
    nodes: tuple[str, ...]
    start: int
    end: int | None  # None while both the job and the alert go on
    seen: str
    cause: Cause
    advice: str


def paged_alerts(db: Connection, jobs: Sequence[Job]) -> list[Alert]:
    """All that could have touched these jobs, in one query."""
    if not jobs:
        return []
    wanted = AlertFilter(
        tiers=(Tier.CONFIRMED, Tier.CRITICAL),
        kinds=[kind for kind in Kind if kind not in _TOUCH_NO_JOB],
        nodes={node for job in jobs for node in job.nodes},
        since=min(job.start for job in jobs),
    )
    return find_alerts(db, wanted)


def findings(job: Job, alerts: Iterable[Alert]) -> list[Finding]:
    nodes = set(job.nodes)
    touching = [alert for alert in alerts if not nodes.isdisjoint(alert.nodes) and _met(job, alert)]
    ids = {alert.id for alert in touching}
    leading = (alert for alert in touching if alert.parent not in ids)
    return [_finding(job, alert) for alert in sorted(leading, key=lambda alert: alert.start)]


def note_text(run: Run, found: Sequence[Finding]) -> str:
    lines = [f"Rackwatch, the cluster's monitor, noticed something while {_title(run)} ran."]
    for finding in found:
        lines += ["", *finding_lines(finding)]
    lines += ["", f"For the full report: rackwatch job {run.alias or run.job.job_id}"]
    return "\n".join(lines) + "\n"


def finding_lines(finding: Finding) -> list[str]:
    rows = {
        "Where:": fold(finding.nodes),
        "When:": _span(finding),
        "Seen:": f"{finding.seen} (alert {finding.alert_id})",
        "Cause:": _CAUSES[finding.cause][0],
        "To do:": finding.advice,
    }
    wrapper = textwrap.TextWrapper(78, subsequent_indent=" " * 9, break_on_hyphens=False)
    return [wrapper.fill(f"  {label:<6} {printable(text)}") for label, text in rows.items()]


def note_line(run: Run, found: Sequence[Finding]) -> str:
    """The same in one line, for syslog."""
    parts = (
        f"{fold(one.nodes)}, {_span(one)}: {one.seen} {_CAUSES[one.cause][0]} {one.advice} "
        f"(alert {one.alert_id})"
        for one in found
    )
    job = run.job
    return f"Note to {job.user} on job {run.alias or job.job_id}: {' '.join(parts)}"


def _met(job: Job, alert: Alert) -> bool:
    if job.end is not None and alert.start >= job.end:
        return False
    if alert.end is not None and alert.end <= job.start:
        return False
    was_there = job.start <= alert.raised_at and (job.end is None or alert.raised_at <= job.end)
    if alert.kind in _INSTRUMENTS:
        return was_there  # a sensor can stay broken for weeks, and harms none of the later jobs
    # An alert on a workload stays open a while after it, which says nothing of the next job.
    named = any(share.job_id == job.job_id for share in alert.jobs)
    return alert.kind in _HARDWARE or named or was_there


def _finding(job: Job, alert: Alert) -> Finding:
    cause = _cause(job, alert)
    affected = set(alert.nodes)
    return Finding(
        alert_id=alert.id,
        kind=alert.kind,
        tier=alert.tier,
        nodes=tuple(node for node in job.nodes if node in affected),
        start=max(alert.start, job.start),
        end=min(filter(None, (alert.end, job.end)), default=None),
        seen=alert.summary,
        cause=cause,
        advice=_CAUSES[cause][1] or _ADVICE_ON_THE_JOB[alert.kind],
    )


def _cause(job: Job, alert: Alert) -> Cause:
    if alert.kind in _HARDWARE:
        return "hardware"
    if alert.kind in _INSTRUMENTS:
        return _INSTRUMENTS[alert.kind]
    if alert.kind not in _ADVICE_ON_THE_JOB or not alert.jobs:
        return "unclear"
    return "job" if alert.jobs[0].job_id == job.job_id else "other work"


def _title(run: Run) -> str:
    name = f" ({printable(run.job.name[:60])})" if run.job.name else ""
    return f"job {run.alias or run.job.job_id}{name}"


def _span(finding: Finding) -> str:
    start = format_time(finding.start)
    return f"{start} to {format_time(finding.end)}" if finding.end else f"since {start}"
