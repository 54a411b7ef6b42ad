"""Prints rows as sentences for people, or as a JSON object a line for programs."""

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click
import msgspec

from rackwatch.core.times import format_time
from rackwatch.plugins.text import printable

Row = TypeVar("Row")
TIME_FIELDS = {"time", "start", "end", "minute", "heard", "newest", "doubled_at", "training_since"}


def with_iso_times(row: object) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(row)
    times = (name for name in TIME_FIELDS & fields.keys() if fields[name] is not None)
    return fields | {name: format_time(fields[name]) for name in times}


def print_rows(
    rows: Sequence[Row], describe: Callable[[Row], str], as_json: bool, when_empty: str = ""
) -> None:
    for row in rows:
        click.echo(json.dumps(with_iso_times(row)) if as_json else printable(describe(row)))
    if not rows and not as_json:
        click.echo(when_empty, err=True)
