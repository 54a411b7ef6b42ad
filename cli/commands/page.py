import json
import time

import click

from rackwatch.cli.client import ask
from rackwatch.cli.options import config_option, json_option
from rackwatch.controller.paging import outbox
from rackwatch.controller.store.reading import reading
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError, RackwatchError
from rackwatch.core.times import format_time, parse_duration
from rackwatch.deploy.doctor.pager import check_forwarding

DELIVERY_WAIT_S = 30


@click.command()
@config_option
@click.option("--test", is_flag=True, help="Send a real page, even in observe-only mode.")
@click.option("--log", is_flag=True, help="List what paged, or would have in observe-only mode.")
@click.option("--last", default="7d", show_default=True, metavar="DURATION", help="For --log.")
@json_option
def command(config: Config, test: bool, log: bool, last: str, as_json: bool) -> None:
    """Prove the path to the pager, or list what has paged."""
    if test == log:
        raise InputError("say which: --test sends a page, and --log lists those sent")
    if test:
        entries = [_await_delivery(config, ask(config, "test_page"))]
    else:
        with reading(config) as conn:
            since = max(0, int(config.clock.now()) - parse_duration(last))
            entries = outbox.pages_since(conn, since)
    for entry in entries:
        fields = {"time": format_time(entry.time), "state": _state(entry), "line": entry.text}
        click.echo(json.dumps(fields) if as_json else "  ".join(fields.values()))
    if test:
        _check_forwarding(config)
        click.echo(f"Handed to {config.syslog.address}. Check that it reached you.", err=True)
    elif not entries:
        click.echo(f"Nothing paged in the last {last}.", err=True)


def _await_delivery(config: Config, entry_id: int) -> outbox.Entry:
    deadline = time.monotonic() + DELIVERY_WAIT_S
    with reading(config) as conn:
        while (entry := outbox.entry(conn, entry_id)).sent_at is None:
            if entry.error or time.monotonic() > deadline:
                raise RackwatchError(
                    f"the test page waits in the outbox ({entry.error or 'it is long'}): "
                    f"check that a syslog daemon listens at {config.syslog.address}"
                )
            time.sleep(0.05)
    return entry


def _check_forwarding(config: Config) -> None:
    for finding in check_forwarding(config):
        text = f"{finding.text}. {finding.cure}".strip()
        if finding.state == "broken":
            raise RackwatchError(text)
        click.echo(text, err=True)


def _state(entry: outbox.Entry) -> str:
    if entry.severity == "info":
        return "observed"
    return "waiting" if entry.sent_at is None else "sent"
