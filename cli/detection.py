"""What `train` and `replay` share."""

from pathlib import Path

import click

from rackwatch.cli.progress import progress_bar
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.core.config.loading import load_config
from rackwatch.lab.recording.reader import Recording
from rackwatch.models.bundle import Bundle

recording_argument = click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
settings_option = click.option(
    "--config",
    "settings",
    type=click.Path(path_type=Path),
    callback=lambda _context, _option, path: (
        load_config(path).detection if path else DetectionConfig()
    ),
    help="Take the detection settings from this configuration file.",
)
slurm_option = click.option("--slurm", is_flag=True, help="Run training's tasks as Slurm jobs.")


def open_recording(folder: Path) -> Recording:
    with progress_bar("Reading"):
        return Recording(folder)


def train_on(
    recording: Recording, settings: DetectionConfig, until: int | None, slurm: bool
) -> Bundle:
    from rackwatch.lab.workers import workers  # these load scikit-learn, which takes a second
    from rackwatch.models.training.train import train

    with workers(slurm) as run, progress_bar("Training") as progress:
        return train(recording, settings, until, progress=progress, run=run)
