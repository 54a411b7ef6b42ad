from pathlib import Path

import click

from rackwatch.agent.service import Agent
from rackwatch.cli.options import config_path_option


@click.command("agent")
@config_path_option
@click.option("--rack", required=True, metavar="NAME", help="The rack to poll.")
def command(config_path: Path, rack: str) -> None:
    """Poll one rack's BMCs and PDUs, in the foreground.

    Sends a summary of each minute to the controller. SIGHUP reloads the configuration.
    """
    Agent(config_path, rack).run()
