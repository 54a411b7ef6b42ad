from pathlib import Path

import click

from rackwatch.cli.options import config_path_option
from rackwatch.deploy.install import install, write_files


@click.command()
@config_path_option
@click.option(
    "--pager",
    metavar="HOST[:PORT]",
    help="Add the rsyslog rule that forwards pages to this TCP syslog receiver.",
)
@click.option(
    "--root",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Only write the files, below this folder, as for an image. Start nothing.",
)
def command(config_path: Path, pager: str | None, root: Path | None) -> None:
    """Install the systemd units, and start the services that this host has keys for.

    It also makes the rackwatch account, and sets up shell completion. Run it again after an
    upgrade, or when a secret has changed.
    """
    for step in write_files(config_path, pager, root) if root else install(config_path, pager):
        click.echo(step)
    if not root:
        click.echo("Next: `rackwatch page --test`, and in a minute or two `rackwatch doctor`.")
