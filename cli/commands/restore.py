from pathlib import Path

import click

from rackwatch.cli.options import config_option
from rackwatch.controller.backup import restore
from rackwatch.core.config.site import Config
from rackwatch.plugins.curve import CONTROLLER_KEY, keys_folder


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@config_option
def command(file: Path, config: Config) -> None:
    """Put a backup in place. Stop the controller first.

    What it replaces is moved aside, not deleted. Keys are restored only where there are none.
    """
    had_keys = (keys_folder(config) / CONTROLLER_KEY).exists()
    replaced = restore(config, file)
    click.echo(f"Restored {file} into {config.state_dir}.")
    if had_keys:
        click.echo(
            "The keys that were there stay. For the backup's, remove them and restore again."
        )
    if replaced:
        click.echo(f"What it replaced is in {replaced}: delete that when all is well.")
