import json

import click
from rich.console import Console

from rackwatch.cli.card import alert_line, render_card
from rackwatch.cli.completion import open_alert_ids
from rackwatch.cli.lookup import look_up_alert
from rackwatch.cli.options import config_option, json_option
from rackwatch.core.alerts import alert_to_json
from rackwatch.core.config.site import Config
from rackwatch.core.times import format_time

MAX_MEMBERS = 20


@click.command()
@click.argument("alert_id", metavar="ID", shell_complete=open_alert_ids)
@config_option
@json_option
def command(alert_id: str, config: Config, as_json: bool) -> None:
    """Explain one alert: what is wrong, the evidence, and what to do.

    The beginning of an ID is enough.
    """
    found = look_up_alert(config, alert_id)
    if as_json:
        history = [{"time": format_time(time), "text": text} for time, text in found.history]
        more = {"members": [member.id for member in found.members], "history": history}
        click.echo(json.dumps(alert_to_json(found.alert) | more))
        return
    console = Console()
    console.print(render_card(found.alert, found.history))
    if found.members:
        console.print("It has taken in:")
    for member in found.members[:MAX_MEMBERS]:
        console.print(alert_line(member), soft_wrap=True)
    if len(found.members) > MAX_MEMBERS:
        console.print(f"and {len(found.members) - MAX_MEMBERS} more, which --json lists")
