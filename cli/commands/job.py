import json
from collections.abc import Iterator
from typing import Any

import click
import msgspec

from rackwatch.cli.client import ask
from rackwatch.cli.lookup import is_closed_to_us
from rackwatch.cli.options import config_option, json_option
from rackwatch.controller.jobs.energy import NodeUse
from rackwatch.controller.jobs.notes import finding_lines
from rackwatch.controller.jobs.report import JobReport, job_reports
from rackwatch.controller.store.reading import reading
from rackwatch.core.config.site import Config
from rackwatch.core.hostlist import fold
from rackwatch.core.times import format_duration, format_time
from rackwatch.plugins.text import printable

NODES_SHOWN = 16


@click.command()
@click.argument("job_id", metavar="ID")
@config_option
@json_option
def command(job_id: str, config: Config, as_json: bool) -> None:
    """Report on a job, running or ended: its energy, its nodes side by side, and its alerts.

    ID is 1234, an array task such as 1234_5, or part of a heterogeneous job such as 1234+1.
    Only root and the admin group see other users' jobs.
    """
    if is_closed_to_us(config):
        reports = msgspec.convert(ask(config, "job", job_id=job_id), list[JobReport])
    else:
        with reading(config) as db:
            reports = job_reports(db, config, job_id)
    if as_json:
        click.echo("\n".join(json.dumps(_as_json(report)) for report in reports))
    else:
        click.echo("\n\n".join("\n".join(_lines(report)) for report in reports))


def _as_json(report: JobReport) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(report)
    run = fields.pop("run")
    for timed in (run["job"], *fields["findings"]):
        timed |= {key: format_time(timed[key]) for key in ("start", "end") if timed[key]}
    return {**run["job"], "alias": run["alias"], **fields}


def _lines(report: JobReport) -> Iterator[str]:
    job = report.run.job
    until = format_time(job.end) if job.end else "now" + " (suspended)" * job.suspended
    gpus = f", {sum(job.node_gpus)} GPUs" if job.node_gpus else ""
    yield printable(f"Job {report.run.alias or job.job_id} ({job.name}) of {job.user}")
    yield f"  Ran:    {format_time(job.start)} to {until}, {format_duration(report.seconds)}"
    yield printable(f"  Nodes:  {fold(job.nodes)}, {job.cpus} CPUs{gpus}")
    yield f"  Energy: {_energy(report)}"
    if report.median_power_w is not None:
        yield from _peers(report.uses, report.median_power_w)
    for finding in report.findings:
        yield from ("", f"{finding.tier} {finding.kind}", *finding_lines(finding))
    if not report.findings:
        yield from ("", "No alert touched this job.")


def _energy(report: JobReport) -> str:
    if report.energy_kwh is None:
        return "not measured"
    text = f"{report.energy_kwh:,.3f} kWh"
    if report.measured_share < 0.99:
        text += f" in the {report.measured_share:.0%} of its node time that was measured"
    return text + (", for whole nodes, which other jobs shared" if report.shared else "")


def _peers(uses: list[NodeUse], median_w: float) -> Iterator[str]:
    """Those furthest from the job's median come first."""
    powers = {use: use.mean_power_w for use in uses if use.mean_power_w is not None}
    width = max(4, *(len(use.node) for use in powers))
    yield ""
    yield f"  {'NODE':<{width}}  MEAN POWER  FROM MEDIAN  HOTTEST"
    for use in sorted(powers, key=lambda use: -abs(powers[use] - median_w))[:NODES_SHOWN]:
        heat = "-" if use.hottest_c is None else f"{use.hottest_c:.0f} C"
        figures = f"{powers[use]:>8.0f} W  {powers[use] - median_w:>+9.0f} W  {heat:>7}"
        yield printable(f"  {use.node:<{width}}  {figures}")
    if len(powers) > NODES_SHOWN:
        yield f"  and {len(powers) - NODES_SHOWN} more, nearer the median; --json lists all"
