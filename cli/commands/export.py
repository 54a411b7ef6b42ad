from pathlib import Path

import click

from rackwatch.cli.options import TIME, config_option
from rackwatch.cli.progress import progress_bar
from rackwatch.controller.history import StoredHistory, eras
from rackwatch.controller.store.reading import reading
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError
from rackwatch.core.times import format_time


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@config_option
@click.option("--since", type=TIME, help="The first minute; by default the first that is stored.")
@click.option("--until", type=TIME, help="The last minute; by default the last that has closed.")
def command(folder: Path, config: Config, since: int | None, until: int | None) -> None:
    """Write the stored history as a recording, for `replay`, `train` and `import`.

    The controller may be running. The recording names users and jobs, so it is made private.
    """
    from rackwatch.lab.recording.writer import write_recording  # slow to load

    with reading(config) as conn:
        stored = [era for era in eras(conn, until or 2**62) if era[1] >= (since or 0)]
    if not stored:
        raise InputError("no history is stored" + " for that span" * bool(since or until))
    history = StoredHistory(config, max(stored[0][0], since or 0), stored[-1][1])
    with progress_bar("Exporting") as progress:
        write_recording(folder, history, progress)
    click.echo(f"Wrote {format_time(history.start)} to {format_time(history.end)} into {folder}.")
