import json
from collections.abc import Iterator

import click

from rackwatch.cli.commands.maintenance import describe_window
from rackwatch.cli.options import config_option, json_option
from rackwatch.cli.records import with_iso_times
from rackwatch.controller.node_report import NodeReport, NodeReporter, SignalSummary
from rackwatch.controller.store.reading import reading
from rackwatch.controller.store.state import read_status
from rackwatch.core.alerts import alert_to_json
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError, RackwatchError
from rackwatch.core.hostlist import expand, fold
from rackwatch.core.times import DAY, MINUTE, format_time, parse_duration
from rackwatch.plugins.text import printable

BARS = "▁▂▃▄▅▆▇█"
MAX_JOBS = 10


@click.command()
@click.argument("hostlist")
@config_option
@click.option(
    "--last",
    "length",
    metavar="DURATION",
    default="1h",
    show_default=True,
    help="How far back to look; at most 30d.",
)
@json_option
def command(hostlist: str, config: Config, length: str, as_json: bool) -> None:
    """Show nodes' readings, state, jobs and alerts."""
    span_s, wanted = parse_duration(length), set(expand(hostlist))
    if not MINUTE <= span_s <= 30 * DAY:
        raise InputError("--last takes from 1m to 30d")
    racks = {name: [n for n in r.node_names if n in wanted] for name, r in config.racks.items()}
    if (strangers := wanted.difference(*racks.values())) or not wanted:
        raise InputError(f"{fold(strangers)!r} is in no rack of the configuration")
    with reading(config) as conn:
        last = read_status(conn).minute
        if last is None:
            raise RackwatchError("no minute has closed yet: try again in a minute")
        reporter = NodeReporter(conn, last - span_s, last)
        for rack in filter(racks.get, racks):
            for report in reporter.reports(rack, racks[rack]):
                lines = [_json(report)] if as_json else map(printable, _lines(report, length))
                click.echo("\n".join(lines))


def _json(report: NodeReport) -> str:
    parts = {
        "jobs": [with_iso_times(job) for job in report.jobs],
        "alerts": [alert_to_json(alert) for alert in report.alerts],
        "maintenance": [with_iso_times(window) for window in report.maintenance],
    }
    return json.dumps(with_iso_times(report) | parts)


def _lines(report: NodeReport, length: str) -> Iterator[str]:
    kind = f" ({report.type})" if report.type else ""
    yield f"{report.node}{kind} in rack {report.rack}, at {format_time(report.minute)}"
    facts = [report.state.replace("_", " "), *(f"{k} {v:g}" for k, v in report.slurm.items())]
    yield f"  Slurm: {', '.join(facts)}"
    width = max(map(len, report.signals), default=0)
    if report.signals:
        yield f"  {'':<{width}}{'now':>9}{'min':>9}{'mean':>9}{'max':>9}  last {length}"
    else:
        yield f"  No readings in the last {length}."
    for signal, s in report.signals.items():
        figures = ("-" if v is None else f"{v:.1f}" for v in (s.latest, s.min, s.mean, s.max))
        yield f"  {signal:<{width}}{''.join(f'{figure:>9}' for figure in figures)}  {_trend(s)}"
    for job in report.jobs[-MAX_JOBS:]:
        until = f"to {format_time(job.end)}" if job.end else "on"
        yield f"  Job {job.job_id} ({job.name}, {job.user}) from {format_time(job.start)} {until}"
    if len(report.jobs) > MAX_JOBS:
        yield f"  and {len(report.jobs) - MAX_JOBS} earlier jobs, which --json lists"
    for alert in report.alerts:
        state = "open" if alert.end is None else "recovered"
        yield f"  Alert {alert.id}, {alert.tier} {alert.kind}, {state}: {alert.summary}"
    yield from (f"  {describe_window(window)}" for window in report.maintenance)
    yield ""


def _trend(summary: SignalSummary) -> str:
    scale = (len(BARS) - 1) / ((summary.max - summary.min) or 1)
    return "".join(
        " " if v is None else BARS[round((v - summary.min) * scale)] for v in summary.trend
    )
