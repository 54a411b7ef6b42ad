import sys
from collections import defaultdict

import click

from rackwatch.agent.enrolment import pin_certificates
from rackwatch.cli.options import config_option
from rackwatch.core.config.site import Config
from rackwatch.core.hostlist import expand, fold


@click.command("trust")
@click.argument("hostlist")
@config_option
def command(hostlist: str, config: Config) -> None:
    """Pin the certificates that BMCs and PDUs show now.

    HOSTLIST names nodes, and PDUs as NAME or RACK/NAME. Run it on their agent's host, after a
    firmware update or for a new node. A running agent resumes by itself.
    """
    outcomes = pin_certificates(config, expand(hostlist), replace=True)
    alike = defaultdict(list)
    for outcome in outcomes:
        alike[outcome.text].append(outcome.name)
    for text, names in alike.items():
        click.echo(f"{fold(names)}: {text}")
    if not outcomes:
        click.echo("Nothing to pin: these use ca_file, or plain HTTP.")
    sys.exit(not all(outcome.ok for outcome in outcomes))
