"""Job context as it was known when each minute closed, kept so that history repeats it exactly.

A stored minute holds only what changed since the one before, and every hour's first is whole.
"""

import zlib
from collections.abc import Collection, Iterable, Iterator
from sqlite3 import Connection

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rackwatch.controller.jobs.ledger import runs_between
from rackwatch.core.alerts import BlindSpot
from rackwatch.core.jobs import Job, Maintenance, NodeState
from rackwatch.core.signals import CPU_LOAD, MEM_USED
from rackwatch.core.times import HOUR, MINUTE

_STATES = tuple(NodeState)


class JobView(Struct, frozen=True, kw_only=True):
    jobs: tuple[Job, ...] = ()
    states: dict[str, NodeState] = {}  # a node that is absent is UNKNOWN
    cpus: dict[str, int] = {}
    signals: dict[str, dict[str, float]] = {}  # by node: its load and memory
    maintenance: tuple[Maintenance, ...] = ()
    blind_spots: tuple[BlindSpot, ...] = ()


class _Figures(Struct, frozen=True, omit_defaults=True, kw_only=True):
    cpus: dict[str, int] | None = None  # the nodes, when they changed
    # Beside the nodes, as the step from the minute before; a sum of -1 stands for missing.
    load_hundredths: list[int]
    memory_tenths: list[int]


class _Change(_Figures, frozen=True, kw_only=True):
    states: bytes
    added: list[Job] = []
    removed: list[int] = []  # places in the jobs of the minute before
    maintenance: tuple[Maintenance, ...] = ()
    blind_spots: tuple[BlindSpot, ...] = ()


class _Chain:
    """What the changes since the last whole minute add up to."""

    def __init__(self) -> None:
        self.jobs: tuple[Job, ...] = ()
        self.cpus: dict[str, int] = {}
        self.loads: list[int] = []
        self.memories: list[int] = []

    def difference(self, view: JobView) -> _Change:
        cpus = dict.fromkeys([*view.states, *view.signals], 0) | view.cpus
        same_nodes = list(cpus.items()) == list(self.cpus.items())
        signals = [view.signals.get(node, {}) for node in cpus]
        loads = [round(one[CPU_LOAD] * 100) if CPU_LOAD in one else -1 for one in signals]
        memories = [round(one[MEM_USED] * 10) if MEM_USED in one else -1 for one in signals]
        old, new = set(self.jobs), set(view.jobs)
        return _Change(
            states=bytes(view.states.get(node, NodeState.UNKNOWN) for node in cpus),
            load_hundredths=_shifted(loads, self.loads, -1) if same_nodes else loads,
            memory_tenths=_shifted(memories, self.memories, -1) if same_nodes else memories,
            added=[job for job in view.jobs if job not in old],
            removed=[place for place, job in enumerate(self.jobs) if job not in new],
            cpus=None if same_nodes else cpus,
            maintenance=view.maintenance,
            blind_spots=view.blind_spots,
        )

    def advance(self, change: _Change) -> None:
        if change.cpus is None:
            self.loads = _shifted(change.load_hundredths, self.loads, +1)
            self.memories = _shifted(change.memory_tenths, self.memories, +1)
        else:
            self.cpus = change.cpus
            self.loads, self.memories = change.load_hundredths, change.memory_tenths
        if change.added or change.removed:
            removed = set(change.removed)
            kept = (job for place, job in enumerate(self.jobs) if place not in removed)
            self.jobs = _in_order([*kept, *change.added])

    def view(self, change: _Change) -> JobView:
        signals = zip(self.cpus, map(_signals, self.loads, self.memories), strict=True)
        states = zip(self.cpus, change.states, strict=True)
        return JobView(
            jobs=self.jobs,
            states={node: _STATES[state] for node, state in states if state},
            cpus=self.cpus,
            signals={node: figures for node, figures in signals if figures},
            maintenance=change.maintenance,
            blind_spots=change.blind_spots,
        )


class ViewWriter:
    def __init__(self, db: Connection) -> None:
        self._db = db
        self._chain = _Chain()
        self._last: int | None = None

    def write(self, time: int, view: JobView) -> JobView:
        """Returns the view as it will be read back."""
        if self._is_stored(time):  # the clock went back: like telemetry, history keeps the first
            return view
        whole = (
            self._last != time - MINUTE or time % HOUR == 0 or not self._is_stored(time - MINUTE)
        )
        if whole:
            self._chain = _Chain()
        change = self._chain.difference(view)
        packed = zlib.compress(msgspec.msgpack.encode(change))
        self._db.execute("INSERT INTO job_minutes VALUES (?, ?, ?)", [time, whole, packed])
        self._chain.advance(change)
        self._last = time
        return self._chain.view(change)

    def _is_stored(self, time: int) -> bool:
        return bool(self._db.execute("SELECT 1 FROM job_minutes WHERE time = ?", [time]).fetchone())


def read_view(db: Connection, time: int) -> JobView:
    return next(stored_views(db, time, time + 1))[1]


def stored_views(db: Connection, start: int, end: int) -> Iterator[tuple[int, JobView]]:
    """Every minute with `start <= time < end`. One that was never scored has no idle node."""
    due = start + -start % MINUTE
    for time, view in _scored_views(db, start, end):
        yield from _unscored_views(db, due, time)
        yield time, view
        due = time + MINUTE
    yield from _unscored_views(db, due, end)


def jobs_of_minute(jobs: Iterable[Job], time: int) -> tuple[Job, ...]:
    """Those that ran in the minute, without an end that was yet to come."""
    return tuple(
        replace(job, end=None) if job.end is not None and job.end > time else job
        for job in jobs
        if job.start <= time and (job.end is None or job.end > time - MINUTE)
    )


def busy_only(jobs: tuple[Job, ...]) -> JobView:
    """The view when we know the jobs, but not what Slurm thought of the other nodes."""
    states = {node: NodeState.IN_SERVICE for job in jobs for node in job.nodes}
    return JobView(jobs=jobs, states=states)


def node_signals(
    db: Connection, nodes: Collection[str], start: int, end: int
) -> Iterator[tuple[int, dict[str, dict[str, float]]]]:
    """The load and memory of a few nodes, minute by minute, without a walk over the fleet."""
    places: dict[str, int] = {}
    sums: dict[str, tuple[int, int]] = {}
    for time, _, packed in _rows(db, start, end):
        change = msgspec.msgpack.decode(zlib.decompress(packed), type=_Figures)
        if change.cpus is not None:
            places = {node: place for place, node in enumerate(change.cpus) if node in nodes}
            sums = dict.fromkeys(places, (0, 0))
        for node, place in places.items():
            load, memory = sums[node]
            sums[node] = load + change.load_hundredths[place], memory + change.memory_tenths[place]
        if time >= start:
            yield time, {node: _signals(*figures) for node, figures in sums.items()}


def _rows(db: Connection, start: int, end: int) -> Iterable[tuple[int, bool, bytes]]:
    return db.execute(
        "SELECT time, whole, view FROM job_minutes WHERE time < ?2 AND time >= coalesce("
        "(SELECT time FROM job_minutes WHERE whole AND time <= ?1 ORDER BY time DESC LIMIT 1), ?1)"
        " ORDER BY time",
        [start, end],
    )


def _scored_views(db: Connection, start: int, end: int) -> Iterator[tuple[int, JobView]]:
    chain = _Chain()
    for time, whole, packed in _rows(db, start, end):
        if whole:
            chain = _Chain()
        change = msgspec.msgpack.decode(zlib.decompress(packed), type=_Change)
        chain.advance(change)
        if time >= start:
            yield time, chain.view(change)


def _signals(load_hundredths: int, memory_tenths: int) -> dict[str, float]:
    signals = {CPU_LOAD: load_hundredths / 100} if load_hundredths >= 0 else {}
    if memory_tenths >= 0:
        signals[MEM_USED] = memory_tenths / 10
    return signals


def _unscored_views(db: Connection, start: int, end: int) -> Iterator[tuple[int, JobView]]:
    view = JobView()
    for hour in range(start, end, HOUR):
        known = [run.job for run in runs_between(db, hour - MINUTE, hour + HOUR)]
        for time in range(hour, min(hour + HOUR, end), MINUTE):
            jobs = _in_order(jobs_of_minute(known, time))
            if jobs != view.jobs:
                view = busy_only(jobs)
            yield time, view


def _in_order(jobs: Iterable[Job]) -> tuple[Job, ...]:
    return tuple(sorted(jobs, key=lambda job: (job.start, job.job_id)))


def _shifted(values: list[int], by: list[int], sign: int) -> list[int]:
    return [value + sign * step for value, step in zip(values, by, strict=True)]
