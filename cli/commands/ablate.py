from pathlib import Path

import click

from rackwatch.cli import detection
from rackwatch.cli.options import TIME
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.lab.recording.context import read_labels
from rackwatch.models.scoring import Score

_DETECTORS = ("iforest", "lstm-ae", "ruad", "nodesentry", "cloudens")


@click.command("ablate")
@detection.recording_argument
@click.argument("labels", metavar="LABELS.csv", type=click.Path(path_type=Path))
@click.option("--learn-until", type=TIME, required=True, help="Score only what follows this time.")
@click.option(
    "--table",
    type=click.Choice(["phases", "detectors", "left-out"]),
    default="phases",
    show_default=True,
    help="Phases and their combinations; each detector; or fusion with a kind left out.",
)
@detection.settings_option
def command(
    folder: Path, labels: Path, learn_until: int, table: str, settings: DetectionConfig
) -> None:
    """Measure what each part of the pipeline adds, on a labelled recording."""
    from rackwatch.lab.ablation import Study  # it loads scikit-learn, which takes a second

    recording = detection.open_recording(folder)
    study = Study(recording, recording.fleet, read_labels(labels), learn_until, settings)
    if table == "phases":
        _row("Method", "Strict P", "R", "F1", "Paper P", "R", "F1")
        for name, evaluation in study.phases():
            _row(name, *_figures(evaluation.strict), *_figures(evaluation.paper))
    elif table == "detectors":
        _row("Detectors", "Strict P", "R", "F1", "us/nm")
        for name, evaluation, cost_us in study.detectors(_DETECTORS):
            _row(name, *_figures(evaluation.strict), f"{cost_us:.1f}")
    else:
        _row("Left out", "Faults", "Paged")
        for kind, faults, paged in study.left_out():
            _row(kind, faults, paged)


def _figures(score: Score) -> list[str]:
    return [f"{value:.3f}" for value in (score.precision, score.recall, score.f1)]


def _row(name: str, *cells: object) -> None:
    click.echo(f"{name:<26}" + "".join(f"{cell!s:>10}" for cell in cells))
