import json
import re

import click

from rackwatch.cli.lookup import look_up_alerts
from rackwatch.cli.options import config_option, json_option
from rackwatch.controller.paging.dossier import Listed
from rackwatch.controller.store.alerts import AlertFilter
from rackwatch.core.alerts import Kind, Tier, alert_to_json
from rackwatch.core.config.site import Config
from rackwatch.core.hostlist import expand, fold
from rackwatch.core.times import format_time, parse_duration, parse_time
from rackwatch.plugins.text import printable

DEFAULT_LIMIT = 100
NODES_WIDTH = 28
HEADINGS = ("ID", "RAISED", "TIER", "KIND", "NODES", "STATE", "SUMMARY")
COLOURS = {Tier.CRITICAL: "red", Tier.CONFIRMED: "yellow"}
TIERS = click.Choice([tier.value for tier in Tier], case_sensitive=False)
KINDS = click.Choice([kind.value for kind in Kind], case_sensitive=False)


@click.command()
@config_option
@click.option("--all", "recovered", is_flag=True, help="Include alerts that have recovered.")
@click.option("--tier", "tiers", multiple=True, type=TIERS, help="Only this tier. May be repeated.")
@click.option(
    "--kind", "kinds", multiple=True, type=KINDS, metavar="KIND", help="Only this kind, likewise."
)
@click.option("--nodes", "-w", metavar="HOSTLIST", help="Only alerts on any of these nodes.")
@click.option("--job", metavar="ID", help="Only alerts that touched this job, open or not.")
@click.option("--since", metavar="TIME", help="Open at or after this time, or this long ago: 12h.")
@click.option("--until", metavar="TIME", help="Open at or before this time, or this long ago.")
@click.option(
    "--limit",
    type=click.IntRange(0, 10**9),
    metavar="N",
    help=f"The latest N; 0 is all. By default {DEFAULT_LIMIT}, or all with --json.",
)
@json_option
def command(
    config: Config,
    recovered: bool,
    tiers: tuple[str, ...],
    kinds: tuple[str, ...],
    nodes: str | None,
    job: str | None,
    since: str | None,
    until: str | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """List the open alerts, or search the past ones.

    An incident stands for its members, which `show` lists. A search, and --json, list them too.
    """
    wanted = AlertFilter(
        open=None if recovered or job or since or until else True,
        tiers=tiers,
        kinds=kinds,
        nodes=expand(nodes or ""),
        job_id=job,
        since=_moment(since, config),
        until=_moment(until, config),
    )
    if limit is None:
        limit = 0 if as_json else DEFAULT_LIMIT
    if as_json:
        for row in look_up_alerts(config, wanted, limit or None):
            state = {"acknowledged_by": row.acknowledged_by, "silence": row.silence}
            click.echo(json.dumps(alert_to_json(row.alert) | state))
        return
    if wanted == AlertFilter(open=True):
        _print_open(look_up_alerts(config, wanted, None), limit)
    else:
        rows = look_up_alerts(config, wanted, limit + 1 if limit else None)
        _print(rows, limit, "No alert matches.")


def _moment(text: str | None, config: Config) -> int | None:
    if text is None:
        return None
    if re.fullmatch(r"(\d+[a-z])+", text):
        return max(0, int(config.clock.now()) - parse_duration(text))
    return parse_time(text)


def _print_open(rows: list[Listed], limit: int) -> None:
    """The surest come first, so that a crowd of candidates never hides what paged."""
    ids = {row.alert.id for row in rows}
    leading = [row for row in rows if row.alert.parent not in ids]
    _print(sorted(leading, key=lambda row: -row.alert.tier.rank), limit, "No alert is open.")


def _print(rows: list[Listed], limit: int, when_empty: str) -> None:
    if not rows:
        click.echo(when_empty, err=True)
        return
    shown = rows[: limit or None]
    table = [HEADINGS, *(_cells(row) for row in shown)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    colours = [None, *(COLOURS.get(r.alert.tier) if r.alert.end is None else None for r in shown)]
    for cells, colour in zip(table, colours, strict=True):
        padded = [cell.ljust(width) for cell, width in zip(cells, widths, strict=True)]
        padded[2] = click.style(padded[2], fg=colour)
        click.echo("  ".join(padded).rstrip())
    if len(shown) < len(rows):
        click.echo(f"There are more than these {limit}: add --limit 0.", err=True)


def _cells(row: Listed) -> tuple[str, ...]:
    alert = row.alert
    nodes = fold(alert.nodes) or "-"
    if len(nodes) > NODES_WIDTH and len(alert.nodes) > 1:
        nodes = f"{len(alert.nodes):,} nodes"
    cells = (alert.id, format_time(alert.raised_at), alert.tier, alert.kind, nodes, _state(row))
    return tuple(printable(cell) for cell in (*cells, alert.summary))


def _state(row: Listed) -> str:
    if row.alert.end is not None:
        return "recovered"
    if row.acknowledged_by:
        return f"ack:{row.acknowledged_by}"
    if row.silence:
        return f"silence:{row.silence}"
    return f"in:{row.alert.parent}" if row.alert.parent else "open"
