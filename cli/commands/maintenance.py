import click
import msgspec

from rackwatch.cli.client import ask
from rackwatch.cli.options import TIME, config_option, json_option
from rackwatch.cli.records import print_rows
from rackwatch.controller.store.maintenance import Window, read_windows
from rackwatch.controller.store.reading import reading
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError
from rackwatch.core.times import format_time, parse_duration


@click.command()
@click.argument("nodes", metavar="[HOSTLIST]", default="")
@config_option
@click.option("--for", "length", metavar="DURATION", help="How long, such as 4h; at most 30d.")
@click.option("--all", "everything", is_flag=True, help="Every node.")
@click.option("--start", type=TIME, help="When it begins, if not now.")
@click.option("--reason", "-m", default="", help="What is being done.")
@click.option("--end", type=click.IntRange(1, 10**9), metavar="ID", help="End this window now.")
@click.option("--past", is_flag=True, help="List the windows that have ended too.")
@json_option
def command(
    nodes: str,
    config: Config,
    length: str | None,
    everything: bool,
    start: int | None,
    reason: str,
    end: int | None,
    past: bool,
    as_json: bool,
) -> None:
    """Declare work on some nodes, after which their baselines start anew.

    The nodes are not judged inside the window. With no arguments, list the windows that are in
    force or to come. Slurm's maintenance reservations count as windows without being declared.
    """
    starting = bool(nodes or length or everything or start or reason)
    if starting + bool(end) + past > 1:
        raise InputError("start a window, --end one or list them, but one at a time")
    if end:
        windows = [msgspec.convert(ask(config, "end_maintenance", id=end), Window)]
    elif starting:
        if not length:
            raise InputError("a window must end: add --for, as in --for 4h")
        if everything == bool(nodes):
            raise InputError("say which nodes: a hostlist, or else --all")
        what = {"nodes": nodes, "start": start, "reason": reason}
        made = ask(config, "maintenance", duration_s=parse_duration(length), **what)
        windows = [msgspec.convert(made, Window)]
    else:
        with reading(config) as conn:
            windows = read_windows(conn, 0 if past else config.clock.now())
    print_rows(windows, describe_window, as_json, "No window is in force or to come.")


def describe_window(window: Window) -> str:
    span = f"from {format_time(window.start)} to {format_time(window.end)}"
    if window.end <= window.start:
        span = f"was to start at {format_time(window.start)}"
    ended = f", ended by {window.ended_by}" if window.ended_by else ""
    reason = f": {window.reason}" if window.reason else ""
    nodes = window.nodes or "every node"
    return f"Maintenance {window.id}: {nodes} {span}, by {window.user}{ended}{reason}"
