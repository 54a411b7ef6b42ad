import csv
import sys
from pathlib import Path

import click
import numpy as np

from rackwatch.core.errors import InputError
from rackwatch.core.times import format_time
from rackwatch.lab.recording.writer import spreadsheet_safe
from rackwatch.lab.series import scoring

_TABLE = click.Path(dir_okay=False, path_type=Path)


@click.command("score")
@click.argument("train_path", metavar="TRAIN", type=_TABLE)
@click.argument("test_path", metavar="TEST", type=_TABLE)
@click.option("--detector", "name", default="ensemble", show_default=True, help="See above.")
@click.option("--set", "options", metavar="KEY=VALUE", multiple=True, help="A detector's option.")
@click.option("--skip-labelled", is_flag=True, help="Do not learn from rows that TRAIN labels 1.")
@click.option(
    "--alarms", is_flag=True, help="Add a column that is 1 where the threshold is passed."
)
@click.option("--seed", type=click.IntRange(0, 2**31), default=0, help="For training.")
def command(
    train_path: Path,
    test_path: Path,
    name: str,
    options: tuple[str, ...],
    skip_labelled: bool,
    alarms: bool,
    seed: int,
) -> None:
    """Learn from one table of signals and score each row of another.

    Prints CSV; a higher score is stranger. A table has a time column and a column for each signal,
    and may have node, rack, pdu, type, job and label.

    \b
    Detectors and their options:
      ensemble, iforest, lstm-ae, ruad
      nodesentry  patterns=1..16  experts=1..16
      cloudens    forecaster=a3t-gcn|gru  scoring=mahalanobis|likelihood
                  fill=usual|zero|mean|median
      baselines: pca, smoothing, kmeans, dense-ae
    """
    detector = scoring.configured(name, scoring.parse_options(options))
    train, test = scoring.read_pair(train_path, test_path)
    if skip_labelled and "label" not in train.texts:
        raise InputError(f"{train_path} has no label column: add one, or drop --skip-labelled")
    scorer = scoring.learn(detector, train, exclude_faulty=skip_labelled, seed=seed)
    scores = scoring.score(scorer, train, test)
    if empty := int(np.isnan(scores).sum()):
        click.echo(f"{test_path}: rows with no readings, which score 0: {empty}", err=True)

    columns = {
        "time": [format_time(time) for time in test.times.tolist()],
        "score": [f"{score:.7g}" for score in np.nan_to_num(scores).tolist()],
    }
    if "node" in test.texts:
        columns["node"] = [spreadsheet_safe(node) for node in test.text("node").tolist()]
    if alarms:
        columns["alarm"] = scoring.alarms(scorer, test, scores).astype(int).astype(str).tolist()
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(zip(*columns.values(), strict=True))
