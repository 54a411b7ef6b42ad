import json
import sqlite3
import sys
from collections.abc import Iterator

import click
import msgspec
from msgspec import Struct

from rackwatch.cli.options import config_option, json_option
from rackwatch.cli.records import with_iso_times
from rackwatch.controller.local_socket import ControllerDown, send_request
from rackwatch.controller.paging import outbox, silences
from rackwatch.controller.store import alerts, maintenance, state
from rackwatch.controller.store.reading import database_bytes, reading
from rackwatch.controller.store.state import AgentStatus, Status
from rackwatch.core.config.site import Config
from rackwatch.core.hostlist import fold
from rackwatch.core.times import MINUTE, format_duration, format_time
from rackwatch.plugins.text import printable

ANSWER_WITHIN_S = 10


class Overview(Struct, kw_only=True):
    running: bool
    open_alerts: dict[str, int]  # by tier, an incident standing for its members
    lines_waiting: int
    paging_error: str | None
    observe_only: bool
    silences: int
    maintenance_windows: int
    database_bytes: int


@click.command()
@config_option
@json_option
def command(config: Config, as_json: bool) -> None:
    """Say whether Rackwatch is watching, and what is open. Exit 1 if the controller is down."""
    with reading(config) as conn:
        try:
            live = msgspec.convert(send_request(config, "status", {}, ANSWER_WITHIN_S), Status)
        except ControllerDown:
            live = None
        status, overview = live or state.read_status(conn), _overview(conn, config, bool(live))
    if as_json:
        agents = {rack: with_iso_times(agent) for rack, agent in status.agents.items()}
        fields = msgspec.to_builtins(overview) | with_iso_times(status) | {"agents": agents}
        click.echo(json.dumps(fields))
    else:
        for name, text in _lines(status, overview, config.clock.now()):
            click.echo(f"{click.style(f'{name:<12}', bold=True)}{printable(text)}")
    sys.exit(0 if overview.running else 1)


def _overview(conn: sqlite3.Connection, config: Config, running: bool) -> Overview:
    now = config.clock.now()
    counts = alerts.count_alerts(conn, alerts.AlertFilter(open=True, top_level=True))
    return Overview(
        running=running,
        open_alerts={str(tier): count for tier, count in reversed(counts.items())},
        lines_waiting=outbox.count_waiting(conn),
        paging_error=next((line.error for line in outbox.waiting(conn, 1)), None),
        observe_only=config.paging.observe_only,
        silences=len(silences.in_force(conn, now)),
        maintenance_windows=len(maintenance.in_force(conn, int(now) + 1)),
        database_bytes=database_bytes(conn),
    )


def _lines(status: Status, overview: Overview, now: float) -> Iterator[tuple[str, str]]:
    scored = "no minute has closed yet"
    if status.minute is not None:
        scored = f"last minute {format_time(status.minute)}, {_ago(status.minute, now)}"
    yield "Controller", f"{'running' if overview.running else 'NOT ANSWERING'}; {scored}"
    yield "Alerts", ", ".join(f"{count} {tier}" for tier, count in overview.open_alerts.items())
    yield "Nodes", f"{status.reporting:,} of {status.nodes:,} reporting; {status.jobs:,} jobs"
    yield "Agents", _agents(status.agents)
    for spot in {spot.key: spot for spot in status.blind_spots}.values():
        yield "Blind spot", f"{spot.summary} {spot.action}"
    yield "Paging", _paging(overview)
    if overview.silences or overview.maintenance_windows:
        windows = overview.maintenance_windows
        yield "Held back", f"silences: {overview.silences}; maintenance windows: {windows}"
    if status.refused:
        yield "Refused", ", ".join(f"{n:,} {reason}" for reason, n in status.refused.items())
    since = status.training_since
    yield "Models", status.bundle + (f"; training began {_ago(since, now)}" if since else "")
    yield "Database", f"{overview.database_bytes / 1e6:,.1f} MB"


def _agents(agents: dict[str, AgentStatus]) -> str:
    troubles = {
        "silent": [rack for rack, agent in agents.items() if agent.silent],
        "late": [rack for rack, agent in agents.items() if agent.missed and not agent.silent],
        "sending a backlog": [rack for rack, agent in agents.items() if agent.spooled > 2],
        "has dropped minutes": [rack for rack, agent in agents.items() if agent.dropped],
    }
    timely = sum(agent.newest is not None and not agent.missed for agent in agents.values())
    notes = [f"{trouble}: {fold(racks)}" for trouble, racks in troubles.items() if racks]
    return "; ".join([f"{timely} of {len(agents)} on time", *notes])


def _paging(overview: Overview) -> str:
    mode = "OBSERVE ONLY, so nobody is paged; " if overview.observe_only else ""
    if not overview.lines_waiting:
        return f"{mode}every line has been sent"
    return f"{mode}{overview.lines_waiting:,} lines waiting: {overview.paging_error or 'under way'}"


def _ago(time: float, now: float) -> str:
    age = now - time
    return f"{age:.0f} s ago" if abs(age) < 2 * MINUTE else f"{format_duration(age)} ago"
