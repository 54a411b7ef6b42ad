"""A recording's small tables: nodes, jobs and maintenance; and label files."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

from duckdb import DuckDBPyConnection

from rackwatch.core.alerts import Label
from rackwatch.core.errors import InputError
from rackwatch.core.hostlist import expand
from rackwatch.core.jobs import Job, Maintenance
from rackwatch.core.times import format_time
from rackwatch.lab.recording.tables import Table, connect
from rackwatch.models.minute import Fleet

_SACCT = {
    "jobid": "job_id",
    "jobname": "name",
    "nodelist": "nodes",
    "alloccpus": "cpus",
    "ncpus": "cpus",
}
_LABEL_COLUMNS = ("start", "end", "scope", "target", "kind")


def read_fleet(connection: DuckDBPyConnection, path: Path | None, measured: Iterable[str]) -> Fleet:
    """The listed nodes and those that only telemetry names, in an order that rows do not affect."""
    known: dict[str, tuple[str, str, int]] = {}
    if path:
        table = Table(connection, path, ["node"])
        columns = (*map(table.text, ("node", "rack", "type")), table.number("cpus"))
        for node, rack, kind, cpus in table.rows(*columns):
            facts = rack or "", kind or "", int(cpus or 0)
            if node and known.setdefault(node, facts) != facts:
                raise InputError(f"{path} lists {node} twice, differently: keep one row")
    names = sorted({*known, *measured}, key=_natural)
    racks, types, counts = zip(*(known.get(node, ("", "", 0)) for node in names), strict=True)
    return Fleet(tuple(names), racks, types, counts)


def read_jobs(connection: DuckDBPyConnection, path: Path) -> list[Job]:
    table = Table(connection, path, ["job_id", "nodes", "start"], _SACCT)
    jobs = []
    for job_id, user, name, nodes, cpus, start, end, split, suspended in table.rows(
        *map(table.text, ("job_id", "user", "name", "nodes")),
        table.number("cpus"),
        *map(table.time, ("start", "end")),
        table.text("node_cpus"),
        table.number("suspended"),
    ):
        # sacct also lists a job's steps, and jobs that never started.
        if (
            start is None
            or nodes in (None, "None assigned")
            or re.search(r"\.(?!0+$)", job_id or "")
        ):
            continue
        if end is not None and end < start:
            raise InputError(f"{path}: job {job_id} ends before it starts: check its times")
        names = _hostlist(path, nodes)
        node_cpus = tuple(map(int, re.findall(r"\d+", split or "")))
        jobs.append(
            Job(
                job_id or "",
                user or "",
                name or "",
                names,
                int(cpus or 0),
                int(start),
                None if end is None else int(end),
                node_cpus if len(node_cpus) == len(names) else (),
                suspended=bool(suspended),
            )
        )
    whole = {job.job_id for job in jobs}
    return [job for job in jobs if "." not in job.job_id or job.job_id.split(".")[0] not in whole]


def read_maintenance(connection: DuckDBPyConnection, path: Path) -> list[Maintenance]:
    table = Table(connection, path, ["start", "end"])
    return [
        Maintenance(*_span(path, start, end), _hostlist(path, nodes) if nodes else ())
        for start, end, nodes in table.rows(*map(table.time, ("start", "end")), table.text("nodes"))
    ]


def read_labels(path: Path) -> list[Label]:
    table = Table(connect(), path, _LABEL_COLUMNS)
    labels = []
    for start, end, scope, target, kind in table.rows(
        *map(table.time, _LABEL_COLUMNS[:2]), *map(table.text, _LABEL_COLUMNS[2:])
    ):
        if (scope or "").lower() not in ("node", "rack", "cluster"):
            raise InputError(f"{path}, column scope: {scope!r} is not node, rack or cluster")
        span = _span(path, start, end)
        labels.append(Label(*span, scope.lower(), target or "", (kind or "").lower()))
    return labels


def write_labels(path: Path, labels: Iterable[Label]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(_LABEL_COLUMNS)
        for label in labels:
            times = format_time(label.start), format_time(label.end)
            writer.writerow((*times, label.scope, label.target, label.kind))


def _span(path: Path, start: float | None, end: float | None) -> tuple[int, int]:
    if start is None or end is None or end < start:
        known = start if start is not None else end
        place = f"the row at {format_time(known)}" if known else "a row"
        raise InputError(f"{path}: {place} needs a start, and an end that is not before it")
    return int(start), int(end)


def _hostlist(path: Path, text: str) -> tuple[str, ...]:
    try:
        return expand(text)
    except InputError as error:
        raise InputError(f"{path}, column nodes: {error}") from None


def _natural(name: str) -> list[tuple[int, str]]:
    return [(len(part) if part.isdigit() else 0, part) for part in re.split(r"(\d+)", name)]
