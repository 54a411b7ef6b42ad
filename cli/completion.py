"""What the shell offers for an alert's id."""

import click
from click.shell_completion import CompletionItem

from rackwatch.cli.lookup import look_up_alerts
from rackwatch.controller.store.alerts import AlertFilter
from rackwatch.core.errors import RackwatchError
from rackwatch.core.hostlist import fold
from rackwatch.plugins.text import printable


def open_alert_ids(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    config = context.params.get("config")
    try:
        rows = look_up_alerts(config, AlertFilter(open=True), 500) if config else []
    except (RackwatchError, OSError):
        return []
    return [
        CompletionItem(row.alert.id, help=printable(f"{row.alert.kind} {fold(row.alert.nodes)}"))
        for row in rows
        if row.alert.id.startswith(typed)
    ]
