"""An alert on a terminal: as a card that explains it, or as one line."""

from collections.abc import Iterable

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from rackwatch.core.alerts import Alert, Tier
from rackwatch.core.hostlist import fold
from rackwatch.core.times import format_duration, format_time
from rackwatch.plugins.text import printable

TIER_STYLES = {Tier.CANDIDATE: "cyan", Tier.CONFIRMED: "yellow", Tier.CRITICAL: "red"}
CARD_WIDTH = 100
MAX_JOBS = 3
MAX_FEATURES = 4


def render_card(alert: Alert, history: Iterable[tuple[int, str]] = ()) -> RenderableType:
    """`history` is what was done about the alert, as times and sentences."""
    parts: list[RenderableType] = [_text(alert.summary, "bold"), "", _grid(_facts(alert))]
    sections = {
        "Operator action": [("", alert.action)] if alert.action else [],
        "Supporting evidence": [(f"Phase {item.phase}", item.text) for item in alert.evidence],
        "What weighed most (TreeSHAP)": _attribution(alert),
        "History": [(format_time(time), text) for time, text in history],
    }
    for heading, rows in sections.items():
        if rows:
            parts += ["", Text(heading, "bold"), _grid(rows, indent=2)]
    style = TIER_STYLES[alert.tier] if alert.end is None else "green"
    title = Text.assemble((alert.tier, f"bold {style}"), _text(f" {alert.kind} {alert.id}"))
    return Panel(
        Group(*parts), title=title, title_align="left", border_style=style, width=CARD_WIDTH
    )


def alert_line(alert: Alert) -> Text:
    """Print it with `soft_wrap=True`, to keep it one line."""
    state = "" if alert.end is None else f" (recovered {format_time(alert.end)})"
    return Text.assemble(
        f"{format_time(alert.raised_at)} ",
        (f"{alert.tier:<9}", TIER_STYLES[alert.tier]),
        _text(f" {alert.id} {alert.kind} {fold(alert.nodes) or alert.scope}: "),
        _text(alert.summary + state),
    )


def _facts(alert: Alert) -> list[tuple[str, str]]:
    jobs = [f"{job.job_id} ({job.user}, {job.confidence:.0%})" for job in alert.jobs[:MAX_JOBS]]
    if len(alert.jobs) > MAX_JOBS:
        jobs.append(f"and {len(alert.jobs) - MAX_JOBS} more")
    certainty = "past a hard limit" if alert.hard_limit else f"probability {alert.probability:.2f}"
    delay = format_duration(alert.raised_at - alert.start)
    facts = {
        "Target": _target(alert),
        "Tier": f"{alert.tier}, {certainty}",
        "Detection phase": _phases(alert),
        "Episode onset": f"{format_time(alert.start)}, raised {delay} later",
        "Recovered": _recovery(alert),
        "Part of": alert.parent and f"incident {alert.parent}",
        "Associated job": ", ".join(jobs) or "none",
        "Likely cause": alert.cause,
    }
    return [(name, value) for name, value in facts.items() if value]


def _target(alert: Alert) -> str:
    if not alert.nodes:
        return f"the {alert.scope}"
    nodes = "node" if len(alert.nodes) == 1 else f"{len(alert.nodes):,} nodes,"
    racks = [rack for rack in alert.racks if rack]
    place = f" in rack{'s' * (len(racks) > 1)} {fold(racks)}" if racks else ""
    return f"{nodes} {fold(alert.nodes)}{place}"


def _phases(alert: Alert) -> str:
    phases = [f"Phase {phase}" for phase in dict.fromkeys(item.phase for item in alert.evidence)]
    if len(phases) < 2:
        return "".join(phases)
    return f"{phases[0]}, supported by {' and '.join(phases[1:])}"


def _recovery(alert: Alert) -> str:
    if alert.end is None:
        return ""
    return f"{format_time(alert.end)}, after {format_duration(alert.end - alert.start)}"


def _attribution(alert: Alert) -> list[tuple[str, str]]:
    if alert.hard_limit:
        return []  # the limit decided, whatever the model said
    ranked = sorted(alert.attribution.items(), key=lambda item: -abs(item[1]))
    return [(f"{value:+.2f}", feature) for feature, value in ranked[:MAX_FEATURES] if value]


def _grid(rows: list[tuple[str, str]], indent: int = 0) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in rows:
        grid.add_row(_text(name and " " * indent + name), _text(value))
    return grid


def _text(text: str, style: str = "") -> Text:
    """Never markup or escape codes, whoever wrote it."""
    return Text(printable(text), style)
