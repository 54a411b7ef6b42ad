"""A recording's small tables: nodes, jobs and maintenance; and label files."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

from duckdb import DuckDBPyConnection
from msgspec.structs import replace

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
}
_LABEL_COLUMNS = ("start", "end", "scope", "target", "kind")


def read_fleet(connection: DuckDBPyConnection, path: Path | None, measured: Iterable[str]) -> Fleet:
    """The listed nodes and those that only telemetry names, in an order that rows do not affect."""
    known: dict[str, tuple[str, str, int]] = {}
    if path:
        table = Table(connection, path, ["node"])
        columns = (*map(table.text, ("node", "rack", "type")), table.count("cpus"))
        for cell, rack, kind, cpus in table.rows(*columns):
            facts = rack or "", kind or "", cpus or 0
            for node in _hostlist(path, cell) if "[" in (cell or "") else filter(None, [cell]):
                if known.setdefault(node, facts) != facts:
                    raise InputError(f"{path} lists {node} twice, differently: keep one row")
    racked = (node for node, (rack, _, _) in known.items() if rack)  # a "Total" row has none
    names = sorted({*racked, *measured}, key=_natural)
    racks, types, counts = zip(*(known.get(node, ("", "", 0)) for node in names), strict=True)
    return Fleet(tuple(names), racks, types, counts)


def read_jobs(connection: DuckDBPyConnection, path: Path) -> list[Job]:
    table = Table(connection, path, ["job_id", "nodes", "start"], _SACCT)
    jobs = []
    for job_id, user, name, nodes, cpus, start, end, split, suspended in table.rows(
        *map(table.text, ("job_id", "user", "name", "nodes")),
        table.count("cpus" if "cpus" in table.columns else "ncpus"),
        *map(table.time, ("start", "end")),
        table.text("node_cpus"),
        table.flag("suspended"),  # sacct's field of this name is a duration, and counts as no
    ):
        if start is None or nodes in (None, "None assigned"):
            continue  # it never ran
        if end is not None and end < start:
            raise InputError(f"{path}: job {job_id} ends before it starts: check its times")
        names = _hostlist(path, nodes)
        node_cpus = tuple(map(int, re.findall(r"\d+", split or "")))
        jobs.append(
            Job(
                _as_typed(job_id),
                _as_typed(user),
                _as_typed(name),
                names,
                cpus or 0,
                int(start),
                None if end is None else int(end),
                node_cpus if len(node_cpus) == len(names) else (),
                suspended=bool(suspended),
            )
        )
    return _without_steps(jobs)


def _without_steps(jobs: list[Job]) -> list[Job]:
    """sacct lists job 12's steps as 12.batch and 12.0; a spreadsheet saves job 12 as 12.0."""
    listed = {job.job_id for job in jobs}
    return [
        replace(job, job_id=job.job_id.removesuffix(".0"))
        for job in jobs
        if "." not in job.job_id or job.job_id.split(".")[0] not in listed
    ]


def _as_typed(cell: str | None) -> str:
    """Less the quote that kept a spreadsheet from running it."""
    return re.sub(r"^'(?=[-=+@\t\r])", "", cell or "")


def read_maintenance(connection: DuckDBPyConnection, path: Path) -> list[Maintenance]:
    table = Table(connection, path, ["start", "end"])
    rows = table.rows(*map(table.time, ("start", "end")), table.text("nodes"))
    return [
        Maintenance(*_span(path, start, end), () if _all(nodes) else _hostlist(path, nodes))
        for start, end, nodes in rows
    ]


def _all(nodes: str | None) -> bool:
    return (nodes or "all").lower() in ("all", "*")


def read_labels(path: Path) -> list[Label]:
    table = Table(connect(), path, _LABEL_COLUMNS)
    labels = []
    for start, end, scope, target, kind in table.rows(
        *map(table.time, _LABEL_COLUMNS[:2]), *map(table.text, _LABEL_COLUMNS[2:])
    ):
        if (scope or "").lower() not in ("node", "rack", "cluster"):
            raise InputError(f"{path}, column scope: {scope or ''!r} is not node, rack or cluster")
        span = _span(path, start, end)
        labels.append(
            Label(*span, scope.lower(), target or "", re.sub(r"[ -]", "_", (kind or "").lower()))
        )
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
        return expand(",".join(re.split(r"[\s;,]+", text)).strip(","))
    except InputError as error:
        raise InputError(f"{path}, column nodes: {error}") from None


def _natural(name: str) -> list[tuple[int, str]]:
    return [(len(part) if part.isdigit() else 0, part) for part in re.split(r"(\d+)", name)]
