"""Fills an alert in: its words, its evidence, its jobs and its attribution."""

import math
from typing import Any

from rackwatch.core.alerts import Evidence, JobShare, Kind
from rackwatch.core.hostlist import fold
from rackwatch.core.times import format_duration
from rackwatch.models import checks
from rackwatch.models.alerting.grouping import Extent
from rackwatch.models.diagnosis.advice import ADVICE
from rackwatch.models.diagnosis.sentences import describe
from rackwatch.models.fusion.episodes import Episode, Episodes
from rackwatch.models.fusion.model import Fusion
from rackwatch.models.phases import Phases
from rackwatch.models.workload.attribution import rank_jobs

_MOST_EVIDENCE = 8
_MOST_JOBS = 20
_LONGEST_HOSTLIST = 120
_NEAR_LIMIT_C = 10  # 85 C under the default limit: evidence, never a page
_UNGRADED = (checks.OUTLIER, checks.UNUSED)  # their scores say yes or no, not how far


def explain(
    lead: Episode,
    members: list[Episode],
    hot: Episode | None,
    extent: Extent,
    episodes: Episodes,
    phases: Phases,
    fusion: Fusion | None,
) -> dict[str, Any]:
    """Fields of an `Alert`. `hot` is a member past a hard limit, which no diagnosis may hide."""
    beside = [] if lead.check.of_rack else [e for e in episodes.on(lead.subject) if e.firing]
    read = [member for member in members if member.reading.signal]  # adopted ones are not, yet
    shown = list(dict.fromkeys([lead, *beside, *read]))[:_MOST_EVIDENCE]
    advice, summary = ADVICE[extent.kind], _summary(lead, extent)
    if hot and hot.check is not lead.check:
        summary += f"; now {describe(hot.check, hot.subject, hot.reading)}"
        if extent.scope == "node":
            advice = advice._replace(action=ADVICE[Kind.OVERHEAT].action)
    return extent._asdict() | {
        "check": lead.check_name,
        "summary": f"{summary}.",
        "cause": advice.cause,
        "action": advice.action,
        "probability": round(lead.probability, 4),
        "evidence": (*map(_evidence, shown), *_screening_evidence(lead, phases)),
        "jobs": _jobs(lead, extent, episodes, phases),
        "attribution": fusion.explain(lead.features) if fusion and lead.features else {},
    }


def finite(value: float) -> float | None:
    return round(value, 2) if math.isfinite(value) else None


def _summary(lead: Episode, extent: Extent) -> str:
    sentence = describe(lead.check, lead.subject, lead.reading)
    if extent.scope == "node" or (lead.check.of_rack and len(extent.racks) == 1):
        return sentence
    if extent.scope == "cluster":  # a pager may show only the first words
        return f"{len(extent.nodes)} nodes across the cluster are affected: {sentence}"
    hostlist = fold(extent.racks if extent.scope == "rack" or lead.check.of_rack else extent.nodes)
    where = f" ({hostlist})" if 0 < len(hostlist) <= _LONGEST_HOSTLIST else ""
    return f"{sentence}; {len(extent.nodes)} nodes are affected{where}"


def _evidence(episode: Episode) -> Evidence:
    check, reading = episode.check, episode.reading
    text = describe(check, episode.subject, reading)
    if check.phase != "I" and check not in _UNGRADED:
        times = episode.score_minutes / max(episode.minutes, 1)
        text += (
            f": {times:.1f} times the edge of normal, over {format_duration(episode.minutes * 60)}"
        )
    observed, expected = finite(reading.observed), finite(reading.expected)
    return Evidence(check.phase, reading.signal, observed, expected, f"{text}.")


def _screening_evidence(lead: Episode, phases: Phases) -> list[Evidence]:
    if lead.check.of_rack:
        return []
    row, screening = lead.row(phases.layout), phases.screening
    found = [
        Evidence("I", name, finite(excess), 1.0, f"The {name} detector ranks this in its top 0.5%.")
        for name, excess in zip(
            screening.names, screening.by_detector[:, row].tolist(), strict=True
        )
        if excess > 1
    ]
    room = -float(phases.limits.margin_c[row])
    if 0 < room <= _NEAR_LIMIT_C and lead.check.kind is not Kind.OVERHEAT:
        text = f"A temperature is within {room:.0f} C of its hard limit."
        found.append(Evidence("I", "limit_margin_c", finite(room), None, text))
    return found


def _jobs(
    lead: Episode, extent: Extent, episodes: Episodes, phases: Phases
) -> tuple[JobShare, ...]:
    fleet = phases.layout.fleet
    jobs = phases.allocation.jobs_on([fleet.row[node] for node in extent.nodes])
    alike = episodes.by_check[lead.check_name]
    return rank_jobs(jobs, lead.start, alike, phases.archetypes.scores, fleet)[:_MOST_JOBS]
