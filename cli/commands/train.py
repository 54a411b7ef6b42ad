from pathlib import Path

import click

from rackwatch.cli import detection
from rackwatch.cli.options import TIME
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.core.errors import InputError


@click.command("train")
@detection.recording_argument
@click.option("--until", type=TIME, help="Learn only from what precedes this time.")
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The bundle's folder.")
@detection.settings_option
@detection.slurm_option
def command(
    folder: Path, until: int | None, out: Path, settings: DetectionConfig, slurm: bool
) -> None:
    """Train a model bundle on a recording. No labels are needed."""
    if out.exists() and not (out / "fusion.npz").exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists and is not a bundle: give --out a new folder")
    bundle = detection.train_on(detection.open_recording(folder), settings, until, slurm)
    bundle.save(out)
    click.echo(f"Wrote {out}, with {', '.join([*bundle.detectors, 'fusion'])}.", err=True)
