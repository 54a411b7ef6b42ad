from pathlib import Path

import click

from rackwatch.cli.detection import open_recording, recording_argument
from rackwatch.cli.labelled import write_labelled
from rackwatch.cli.options import TIME
from rackwatch.core.errors import InputError
from rackwatch.core.times import format_time
from rackwatch.lab.injected import Injected


@click.command("inject", context_settings={"show_default": True})
@recording_argument
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The new recording.")
@click.option("--since", type=TIME, help="Add no fault before this time.  [default: halfway]")
@click.option("--rate", type=click.FloatRange(0, 2000), default=300, help="In 1,000 node-days.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Another seed, other faults.")
def command(folder: Path, out: Path, since: int | None, rate: float, seed: int) -> None:
    """Copy a recording with faults added, and list them in OUT.labels.csv."""
    recording = open_recording(folder)
    since = since or (recording.start + recording.end) // 2
    if since >= recording.end:
        end = format_time(recording.end)
        raise InputError(f"{folder} ends at {end}: give --since an earlier time")
    write_labelled(out, Injected(recording, since, rate, seed))
