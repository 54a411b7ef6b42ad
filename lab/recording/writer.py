"""Writes any `History` as a recording that replays to the same minutes."""

import csv
import tempfile
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from pathlib import Path

import msgspec
import numpy as np
from duckdb import DuckDBPyConnection

from rackwatch.core.errors import InputError
from rackwatch.core.hostlist import expand, fold
from rackwatch.core.jobs import Job, Maintenance, NodeState
from rackwatch.core.times import format_time
from rackwatch.lab.recording.tables import connect
from rackwatch.models.minute import History, Minute

_BATCH_CELLS = 200_000


def write_recording(
    folder: Path, history: History, progress: Callable[[float], None] | None = None
) -> None:
    """The folder appears whole or not at all, and only its owner can read it."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty: name a new folder")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".rackwatch-") as scratch:
        draft = Path(scratch, "recording")
        draft.mkdir(0o700)
        with connect(Path(scratch)) as connection:
            notes = _Notes()
            minutes = history.minutes(history.start, history.end + 1)
            for _, batch in groupby(minutes, key=_batch_key):
                batched = list(batch)
                notes.add(batched)
                _append(connection, batched, notes.columns)
                if progress:
                    progress(
                        (batched[-1].time - history.start) / max(history.end - history.start, 1)
                    )
            if not notes.nodes:
                raise InputError("there are no minutes to write in that span")
            connection.table("telemetry").write_parquet(str(draft / "telemetry.parquet"))
        notes.write(draft)
        for path in draft.iterdir():
            path.chmod(0o600)
        draft.replace(folder)


def _batch_key(minute: Minute) -> tuple[object, ...]:
    length_s = minute.span_s * max(_BATCH_CELLS // len(minute.fleet.nodes), 1)
    return minute.time // length_s, minute.fleet, minute.signals


def _append(connection: DuckDBPyConnection, minutes: list[Minute], known: list[str]) -> None:
    nodes, signals = minutes[0].fleet.nodes, minutes[0].signals
    values = np.concatenate([minute.values for minute in minutes])
    arrays = {f"v{place}": column.copy() for place, column in enumerate(values.T)}
    arrays["time"] = np.repeat([minute.time for minute in minutes], len(nodes))
    texts: dict[str, list[Sequence[str]]] = {
        "node": [nodes] * len(minutes),
        "firmware": [[minute.firmware.get(node, "") for node in nodes] for minute in minutes],
        "failed_parts": [
            [";".join(minute.failed_parts.get(node, ())) for node in nodes] for minute in minutes
        ],
    }
    words = {"slurm_state": [state.name.lower() for state in NodeState]}
    arrays["slurm_state"] = np.concatenate([minute.states for minute in minutes]).astype(np.int64)
    for name, rows in texts.items():
        codes: dict[str, int] = {}
        arrays[name] = np.array(
            [codes.setdefault(text, len(codes)) for row in rows for text in row]
        )
        words[name] = list(codes)
    connection.execute(
        "CREATE TABLE IF NOT EXISTS telemetry (time TIMESTAMPTZ, node TEXT, slurm_state TEXT, "
        "firmware TEXT, failed_parts TEXT)"
    )
    quoted = ['"' + signal.replace('"', '""') + '"' for signal in signals]
    for name in quoted:
        if name not in known:
            known.append(name)
            connection.execute(f"ALTER TABLE telemetry ADD COLUMN {name} FLOAT")
    cells = [f"nullif(${name}[{name} + 1], '') AS {name}" for name in words]
    cells += [f"nullif(v{place}, 'nan') AS {name}" for place, name in enumerate(quoted)]
    connection.register("batch", arrays)
    connection.execute(
        f"INSERT INTO telemetry BY NAME SELECT to_timestamp(time) AS time, {', '.join(cells)} "
        "FROM batch",
        words,
    )


class _Notes:
    """The small tables, gathered while the telemetry streams by."""

    def __init__(self) -> None:
        self.columns: list[str] = []
        self.nodes: dict[str, tuple[str, str, int]] = {}
        self._jobs: dict[tuple[str, int], Job] = {}
        self._last_seen: dict[tuple[str, int], int] = {}
        self._windows: dict[tuple[int, tuple[str, ...]], Maintenance] = {}
        self._pdus: list[tuple[object, ...]] = []
        self._blind: list[tuple[str, str]] = []
        self._knows_jobs, self._end = False, 0

    def add(self, minutes: list[Minute]) -> None:
        fleet = minutes[0].fleet
        facts = zip(fleet.racks, fleet.types, fleet.cpus, strict=True)
        self.nodes |= dict(zip(fleet.nodes, facts, strict=True))
        for jobs, alike in groupby(minutes, key=lambda minute: minute.jobs):
            *_, last = alike
            for job in jobs:
                self._jobs[job.job_id, job.start] = job
                self._last_seen[job.job_id, job.start] = last.time
        for minute in minutes:
            self._end, time = minute.time, format_time(minute.time)
            self._knows_jobs |= bool(minute.states.any())
            self._windows |= {(window.start, window.nodes): window for window in minute.maintenance}
            self._pdus += [(time, *reading) for reading in minute.pdu_power_w.items()]
            if minute.blind_spots:
                self._blind.append((time, msgspec.json.encode(minute.blind_spots).decode()))

    def write(self, folder: Path) -> None:
        nodes = [(node, *facts) for node, facts in self.nodes.items()]
        windows = [
            (format_time(window.start), format_time(window.end), fold(window.nodes))
            for window in self._windows.values()
        ]
        for name, header, rows in (
            ("nodes", "node rack type cpus", nodes),
            ("maintenance", "start end nodes", windows),
            ("pdu", "time rack power_w", self._pdus),
            ("blind_spots", "time spots", self._blind),
        ):
            if rows:
                _write_csv(folder / f"{name}.csv", header, rows)
        if self._knows_jobs:
            header = "job_id user name nodes cpus start end node_cpus suspended"
            _write_csv(folder / "jobs.csv", header, map(self._job_row, self._jobs.values()))

    def _job_row(self, job: Job) -> tuple[object, ...]:
        seen = self._last_seen[job.job_id, job.start]
        end = job.end or (seen + 1 if seen < self._end else None)  # its end went unseen
        times = format_time(job.start), format_time(end) if end else ""
        names = map(spreadsheet_safe, (job.job_id, job.user, job.name))
        hostlist, cpus_on = fold(job.nodes), dict(zip(job.nodes, job.node_cpus, strict=False))
        split = " ".join(str(cpus_on[node]) for node in expand(hostlist)) if cpus_on else ""
        return *names, hostlist, job.cpus, *times, split, int(job.suspended)


def spreadsheet_safe(cell: str) -> str:
    """A spreadsheet would run a job name that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def _write_csv(path: Path, header: str, rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header.split())
        writer.writerows(rows)
