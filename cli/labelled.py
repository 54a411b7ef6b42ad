"""What `simulate` and `inject` share."""

from pathlib import Path

import click

from rackwatch.cli.progress import progress_bar
from rackwatch.lab.injected import Injected
from rackwatch.lab.recording.context import write_labels
from rackwatch.lab.recording.writer import write_recording
from rackwatch.lab.simulator.cluster import Simulation


def write_labelled(folder: Path, history: Simulation | Injected) -> None:
    """Labels go beside the recording, never in it, so that nothing scored can read them."""
    with progress_bar("Writing") as progress:
        write_recording(folder.absolute(), history, progress)
    labels = Path(f"{folder.absolute()}.labels.csv")
    write_labels(labels, history.labels)
    click.echo(f"Wrote {folder}, and {len(history.labels)} faults to {labels}.", err=True)
