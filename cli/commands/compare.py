from pathlib import Path

import click

from rackwatch.lab.series.comparison import CONTESTANTS, Result, find_series, measure

_COLUMNS = ("AUROC", "AP", "Adj. F1", "NAB", "NAB low FN", "Train s", "Score us", "AP by series")


@click.command("compare")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--detector",
    "contestants",
    multiple=True,
    default=CONTESTANTS,
    help="Only this one, with any options: 'nodesentry experts=1'. May be repeated.",
)
@click.option(
    "--injected", is_flag=True, help="Score faults added to the training files; open no test file."
)
@click.option("--seed", type=click.IntRange(0, 2**31), default=0, help="For training and faults.")
def command(folder: Path, contestants: tuple[str, ...], injected: bool, seed: int) -> None:
    """Measure detectors, baselines and ablations on labelled series.

    FOLDER holds NAME.train.csv and NAME.test.csv, at any depth. Each folder that has some gets a
    Markdown table, printed row by row. AUROC and average precision (AP) are without point
    adjustment; times are of the CPU, for a series and for a row.
    """
    width = max(map(len, ("Detector", *contestants)))
    for name, series in find_series(folder, injected=injected, seed=seed).items():
        click.echo(f"{name}: {len(series)} series\n")
        click.echo(_line("Detector".ljust(width), *_COLUMNS))
        click.echo(_line("-" * width, *("-" * len(column.rjust(6)) for column in _COLUMNS)))
        for contestant in contestants:
            click.echo(_line(contestant.ljust(width), *_cells(measure(contestant, series, seed))))
        click.echo()


def _cells(result: Result) -> list[str]:
    return [
        *(f"{share:.3f}" for share in (result.auroc, result.average_precision, result.adjusted_f1)),
        *(f"{score:.1f}" for score in (result.nab_standard, result.nab_low_fn, result.train_s)),
        f"{result.score_us:.0f}",
        " ".join(f"{share:.2f}" for share in result.by_series),
    ]


def _line(name: str, *cells: str) -> str:
    padded = (cell.rjust(max(6, len(column))) for cell, column in zip(cells, _COLUMNS, strict=True))
    return f"| {' | '.join((name, *padded))} |"
