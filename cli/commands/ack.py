import click

from rackwatch.cli.client import ask
from rackwatch.cli.completion import open_alert_ids
from rackwatch.cli.options import config_option
from rackwatch.core.config.site import Config


@click.command()
@click.argument(
    "alert_ids", metavar="ID...", nargs=-1, required=True, shell_complete=open_alert_ids
)
@config_option
@click.option("--note", "-m", default="", help="What you are doing about it.")
def command(alert_ids: tuple[str, ...], config: Config, note: str) -> None:
    """Say that you are dealing with an alert.

    Reminders stop. It pages again only if it escalates or worsens; its all-clear still goes out.
    """
    for alert_id in alert_ids:
        ack = ask(config, "ack", id=alert_id, note=note)
        click.echo(f"{ack['user']} acknowledged {ack['alert_id']}, until it recovers or escalates.")
