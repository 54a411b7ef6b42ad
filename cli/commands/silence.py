import click
import msgspec

from rackwatch.cli.client import ask
from rackwatch.cli.commands.alerts import KINDS
from rackwatch.cli.options import config_option, json_option
from rackwatch.cli.records import print_rows
from rackwatch.controller.paging.silences import Silence, in_force
from rackwatch.controller.store.reading import reading
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError
from rackwatch.core.times import format_time, parse_duration


@click.command()
@click.argument("nodes", metavar="[HOSTLIST]", default="")
@config_option
@click.option("--for", "length", metavar="DURATION", help="How long, such as 4h; at most 30d.")
@click.option("--kind", type=KINDS, metavar="KIND", help="Only alerts of this kind.")
@click.option("--all", "everything", is_flag=True, help="Every node and every kind.")
@click.option("--hard-limits", is_flag=True, help="Even alerts past a hard temperature limit.")
@click.option("--reason", "-m", default="", help="Why, for whoever is on call next.")
@click.option("--end", type=click.IntRange(1, 10**9), metavar="ID", help="End this silence now.")
@click.option("--list", "listing", is_flag=True, help="List the silences in force.")
@json_option
def command(
    nodes: str,
    config: Config,
    length: str | None,
    kind: str | None,
    everything: bool,
    hard_limits: bool,
    reason: str,
    end: int | None,
    listing: bool,
    as_json: bool,
) -> None:
    """Hold back pages for some nodes, or of one kind, for a while.

    Alerts are still raised and listed, and any that is open when the silence ends is sent then.
    With no arguments, list the silences in force.
    """
    starting = bool(nodes or length or kind or everything or hard_limits or reason)
    if starting + bool(end) + listing > 1:
        raise InputError("start a silence, --end one or --list them, but one at a time")
    if end:
        ask(config, "unsilence", id=end)
        click.echo(f"Ended silence {end}.")
    elif starting:
        if not length:
            raise InputError("a silence must expire: add --for, as in --for 4h")
        if everything == bool(nodes or kind):
            raise InputError("say what to silence: a hostlist, --kind or both; or else --all")
        what = {"nodes": nodes, "kind": kind, "hard_limits": hard_limits, "reason": reason}
        made = ask(config, "silence", length_s=parse_duration(length), **what)
        print_rows([msgspec.convert(made, Silence)], _describe, as_json)
    else:
        with reading(config) as conn:
            silences = in_force(conn, config.clock.now())
        print_rows(silences, _describe, as_json, "No silence is in force.")


def _describe(silence: Silence) -> str:
    what = f"{silence.kind or 'every kind'} on {silence.nodes or 'every node'}"
    limits = "hard limits too" if silence.hard_limits else "sparing hard limits"
    reason = f": {silence.reason}" if silence.reason else ""
    until = format_time(silence.end)
    return f"Silence {silence.id}: {what}, {limits}, until {until}, by {silence.user}{reason}"
