from pathlib import Path

import click

from rackwatch.cli.options import config_path_option


@click.command()
@config_path_option
def command(config_path: Path) -> None:
    """Run the controller in the foreground. SIGHUP reloads the configuration."""
    from rackwatch.controller.service import run_controller  # slow to load, and `--help` lists us

    run_controller(config_path)
