import click
import msgspec

from rackwatch.cli.client import ask
from rackwatch.cli.commands.alerts import KINDS
from rackwatch.cli.options import TIME, config_option, json_option
from rackwatch.cli.records import print_rows
from rackwatch.controller.store.labels import Verdict, read_verdicts
from rackwatch.controller.store.reading import reading
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError
from rackwatch.core.times import format_time


@click.command()
@click.argument("subject", metavar="[ALERT|HOSTLIST]", default="")
@click.argument(
    "verdict", type=click.Choice(["true", "false", "missed"], case_sensitive=False), required=False
)
@config_option
@click.option("--start", type=TIME, help="When the fault that was missed began.")
@click.option("--end", type=TIME, help="When it ended; by default now.")
@click.option("--kind", type=KINDS, metavar="KIND", help="What the fault really was.")
@click.option("--comment", "-m", default="", help="What was found.")
@click.option("--remove", type=click.IntRange(1, 10**9), metavar="ID", help="Take a label back.")
@json_option
def command(
    subject: str,
    verdict: str | None,
    config: Config,
    start: int | None,
    end: int | None,
    kind: str | None,
    comment: str,
    remove: int | None,
    as_json: bool,
) -> None:
    """Say that an alert was true or false, or that a fault was missed. Retraining learns from it.

    \b
    rackwatch label ALERT false -m "burn-in"
    rackwatch label c[03-04] missed --start 2026-03-10T20:00Z --kind fan_drop

    With no arguments, list the labels.
    """
    labelling = bool(subject or start or end or kind or comment)
    if remove and labelling:
        raise InputError("add a label or --remove one, but one at a time")
    if remove:
        ask(config, "unlabel", id=remove)
        click.echo(f"Removed label {remove}.")
        return
    if not labelling:
        with reading(config) as conn:
            print_rows(read_verdicts(conn), _describe, as_json, "There are no labels.")
        return
    if verdict is None:
        raise InputError("say what it was: ALERT true, ALERT false, or HOSTLIST missed")
    if start is None and (verdict == "missed" or end is not None):
        raise InputError("say when it began: add --start")
    span = {"nodes": subject, "start": start, "end": end or int(config.clock.now())}
    what = {"alert_id": subject} if start is None else span
    made = ask(config, "label", verdict=verdict, kind=kind, comment=comment, **what)
    print_rows([msgspec.convert(made, Verdict)], _describe, as_json)


def _describe(label: Verdict) -> str:
    what = f"alert {label.alert_id} was {label.verdict}" if label.alert_id else label.verdict
    until = f"to {format_time(label.end)}" if label.end else "on"
    comment = f": {label.comment}" if label.comment else ""
    return (
        f"Label {label.id}: {what} ({label.kind} on {label.target or 'no node'} "
        f"from {format_time(label.start)} {until}), by {label.user}{comment}"
    )
