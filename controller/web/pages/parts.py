"""Chart parts that several pages share."""

from collections.abc import Iterable

from rackwatch.controller.web import words
from rackwatch.controller.web.charts import Line, Span
from rackwatch.controller.web.source import Readings
from rackwatch.core.alerts import Alert
from rackwatch.core.jobs import Job


def alert_spans(alerts: Iterable[Alert]) -> list[Span]:
    return [
        Span(
            alert.start,
            alert.end,
            words.phrase(alert.kind),
            alert.tier.lower(),
            ("alert", alert.id),
        )
        for alert in alerts
    ]


def job_spans(jobs: Iterable[Job]) -> list[Span]:
    return [
        Span(
            job.start, job.end, f"{job.job_id} {job.name} ({job.user})", "job", ("job", job.job_id)
        )
        for job in jobs
    ]


def family_lines(
    readings: Readings, nodes: Iterable[str], signal: str, label: str, style: str
) -> list[Line]:
    """One signal of many nodes, all drawn alike."""
    return [Line(label, readings.times, readings.of(node, signal), style) for node in nodes]


def spread(nodes: tuple[str, ...], most: int) -> tuple[str, ...]:
    """At most that many of the nodes, taken evenly."""
    return nodes[:: -(-len(nodes) // most) or 1]
