import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import click
from rich.console import Console

from rackwatch.cli import detection
from rackwatch.cli.card import render_card
from rackwatch.cli.options import TIME, json_option
from rackwatch.cli.progress import progress_bar
from rackwatch.core.alerts import Alert, Tier, alert_to_json
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.core.errors import InputError
from rackwatch.core.times import format_time
from rackwatch.lab.recording.reader import Recording
from rackwatch.lab.replay import Challenge, Replay, replay
from rackwatch.models.bundle import Bundle


@click.command("replay")
@detection.recording_argument
@click.option(
    "--learn-until", type=TIME, help="Learn from what precedes this, and report the rest."
)
@click.option("--model", type=click.Path(path_type=Path), help="Run this frozen bundle.")
@click.option("--html", type=click.Path(path_type=Path), help="Also write a report to this file.")
@json_option
@detection.settings_option
@detection.slurm_option
def command(
    folder: Path,
    learn_until: int | None,
    model: Path | None,
    html: Path | None,
    as_json: bool,
    settings: DetectionConfig,
    slurm: bool,
) -> None:
    """Show what Rackwatch would have raised on a recording.

    With no option it starts as a new controller does, and learns as it goes.
    """
    if model and learn_until:
        raise InputError(
            "--model runs a frozen bundle, and --learn-until trains one: give just one"
        )
    bundle = Bundle.load(model) if model else Bundle.starter()
    recording, since = detection.open_recording(folder), learn_until or 0
    if since > recording.end:
        end = format_time(recording.end)
        raise InputError(f"{folder} ends at {end}: give --learn-until an earlier time")
    if learn_until:
        bundle = detection.train_on(recording, settings, learn_until, slurm)
    frozen = model or learn_until
    with (
        nullcontext() if frozen else _learning(recording, settings, slurm) as challenge,
        progress_bar("Replaying") as progress,
    ):
        result = replay(
            recording,
            bundle,
            settings,
            since=since,
            challenge=challenge,
            with_traces=bool(html),
            progress=progress,
        )
    alerts = result.since(since)
    _print(alerts, as_json)
    click.echo(_tally(alerts, result, since), err=True)
    if html:
        from rackwatch.lab.report import write_report

        write_report(html, recording, alerts, result.traces, title=folder.name)


@contextmanager
def _learning(recording: Recording, settings: DetectionConfig, slurm: bool) -> Iterator[Challenge]:
    from rackwatch.lab.workers import workers
    from rackwatch.models.training.gate import challenge

    with workers(slurm) as run:
        yield lambda bundle, time: challenge(recording, bundle, settings, time, run=run)


def _print(alerts: list[Alert], as_json: bool) -> None:
    console = Console()
    for alert in alerts:
        if as_json:
            click.echo(json.dumps(alert_to_json(alert)))
        elif alert.tier is not Tier.CANDIDATE:
            console.print(render_card(alert))


def _tally(alerts: list[Alert], result: Replay, since: int) -> str:
    counts = [f"{sum(alert.tier is tier for alert in alerts)} {tier}" for tier in reversed(Tier)]
    earlier = sum(
        alert.tier is not Tier.CANDIDATE and alert.raised_at < since <= (alert.end or since)
        for alert in result.alerts.values()
    )
    standing = f" {earlier} more were open already, and are left out." if earlier else ""
    return f"Alerts: {', '.join(counts)}.{standing}"
