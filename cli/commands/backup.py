from pathlib import Path

import click

from rackwatch.cli.options import config_option
from rackwatch.controller.backup import back_up
from rackwatch.core.config.site import Config


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@config_option
def command(file: Path, config: Config) -> None:
    """Write the database, models, baselines and keys to a new tar file.

    The controller may be running. The file holds secrets, so only its owner may read it.
    """
    back_up(config, file)
    click.echo(f"Wrote {file} ({file.stat().st_size / 1e6:,.1f} MB).")
