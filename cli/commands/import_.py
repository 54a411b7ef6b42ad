from pathlib import Path

import click

from rackwatch.cli.options import config_option
from rackwatch.cli.progress import progress_bar
from rackwatch.core.config.site import Config
from rackwatch.core.hostlist import fold
from rackwatch.core.times import DAY, format_time
from rackwatch.plugins.text import printable


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@config_option
def command(folder: Path, config: Config) -> None:
    """Load a recording as history, so that the controller can train without waiting.

    Stop the controller first. Only what precedes the stored history is taken, and only the nodes
    that the configuration has. It raises no alert.
    """
    from rackwatch.controller.importing import import_history  # these are slow to load
    from rackwatch.controller.store.database import writing
    from rackwatch.lab.recording.reader import Recording

    with writing(config) as db, progress_bar("Importing") as progress:
        recording = Recording(folder)
        done = import_history(config, db, recording, progress)
    span = f"from {format_time(done.start)} to {format_time(done.end)}"
    click.echo(f"Imported {done.nodes:,} nodes {span}.")
    if done.strangers:
        click.echo(printable(f"Left out, since they are in no rack: {fold(done.strangers)}"))
    if done.end < recording.end:
        click.echo("Left out the rest, which overlaps the stored history or lies in the future.")
    if done.end - done.start > (days := config.controller.keep_telemetry_days) * DAY:
        click.echo(f"Only {days} days will be kept: see controller.keep_telemetry_days.")
