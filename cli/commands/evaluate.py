import json
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rackwatch.cli.detection import open_recording
from rackwatch.cli.options import TIME, json_option
from rackwatch.core.errors import InputError
from rackwatch.lab.evaluation import read_alerts, summarise
from rackwatch.lab.recording.context import read_labels
from rackwatch.models.scoring import UNSURE, evaluate, label_nodes

_PATH = click.Path(path_type=Path)


@click.command("evaluate")
@click.argument("alerts", metavar="ALERTS.jsonl", type=_PATH)
@click.argument("labels", metavar="LABELS.csv", type=_PATH)
@click.option("--recording", required=True, type=_PATH, help="The recording, for nodes and racks.")
@click.option("--since", type=TIME, help="Leave out events and pages from before this time.")
@json_option
def command(alerts: Path, labels: Path, recording: Path, since: int | None, as_json: bool) -> None:
    """Score alerts against labels, by the paper's rule and by the strict one."""
    pages, events = read_alerts(alerts), read_labels(labels)
    fleet = open_recording(recording).fleet
    for event in events:
        if event.kind != UNSURE and label_nodes(event, fleet).isdisjoint(fleet.nodes):
            raise InputError(f"{labels}: {recording} has no {event.scope} {event.target!r}")
    summary = summarise(evaluate(pages, events, fleet, since or 0))
    if as_json:
        click.echo(json.dumps(summary))
        return
    console = Console(width=None if Console().is_terminal else 160)
    console.print(_table("score", {name: summary[name] for name in ("strict", "paper")}))
    console.print()
    console.print(_table("kind", summary["kinds"]))


def _table(title: str, rows: dict[str, dict[str, Any]]) -> Table:
    columns = list(next(iter(rows.values()), {}))
    table = Table(title, box=None)
    for column in columns:
        table.add_column(column.replace("_", " "), justify="right")
    for name, row in rows.items():
        table.add_row(Text(name), *(_cell(column, row.get(column)) for column in columns))
    return table


def _cell(column: str, value: float | None) -> str:
    if value is None:
        return "-"
    is_share = column in ("precision", "recall", "f1", "critical_precision", "kind_right")
    return f"{value:.3f}" if is_share else f"{value:g}"
