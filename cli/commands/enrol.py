from pathlib import Path

import click

from rackwatch.cli.options import config_path_option
from rackwatch.deploy.enrolment import enrol_rack
from rackwatch.plugins.text import printable


@click.command()
@click.argument("rack")
@config_path_option
@click.option("--nodes", metavar="HOSTLIST", help="Its nodes, unless the configuration has it.")
@click.option("--bmc", metavar="PATTERN", help="Its BMCs' address; by default, as in every rack.")
def command(rack: str, config_path: Path, nodes: str | None, bmc: str | None) -> None:
    """Add a rack: its settings, its key, its certificates and its running agent.

    Run it on the controller's host. `rackwatch keys --revoke RACK` shuts an agent out again.
    """
    for step in enrol_rack(config_path, rack, nodes, bmc):
        click.echo(printable(step))
