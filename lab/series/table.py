"""A table of signals, and how its rows lie on the regular steps that detectors need."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rackwatch.core.errors import InputError
from rackwatch.core.times import MINUTE
from rackwatch.lab.recording.tables import Table, connect
from rackwatch.lab.recording.telemetry import cell_means
from rackwatch.models.detectors.interface import Indices, Panel
from rackwatch.models.minute import Floats

log = logging.getLogger(__name__)

_TEXTS = ("node", "rack", "type", "pdu", "job", "label")
_LONGEST_GAP = 1500  # steps; a longer one starts a new panel, so a stray date costs nothing
_MAX_CELLS = 1 << 29
_LARGEST = 1e18  # beyond this a square overflows; such values are some collector's "none"


@dataclass(frozen=True)
class Rows:
    times: NDArray[np.float64]
    signals: tuple[str, ...]
    values: Floats  # [row, signal]
    texts: Mapping[str, NDArray[np.str_]]  # those of _TEXTS that the table has; "" where empty

    def text(self, column: str) -> NDArray[np.str_]:
        return self.texts.get(column, np.full(len(self.times), ""))

    @property
    def faulty(self) -> NDArray[np.bool_]:
        healthy = ["", "0", "0.0", "false", "no", "normal", "healthy"]
        return ~np.isin(np.char.lower(self.text("label")), healthy)

    def __getitem__(self, chosen: Any) -> "Rows":
        texts = {name: column[chosen] for name, column in self.texts.items()}
        return Rows(self.times[chosen], self.signals, self.values[chosen], texts)

    def followed_by(self, later: "Rows") -> "Rows":
        """With the signals of these rows."""
        values = np.full((len(later.times), len(self.signals)), np.nan, np.float32)
        for column, signal in enumerate(self.signals):
            if signal in later.signals:
                values[:, column] = later.values[:, later.signals.index(signal)]
        texts = {name: np.r_[self.text(name), later.text(name)] for name in later.texts}
        return Rows(np.r_[self.times, later.times], self.signals, np.r_[self.values, values], texts)

    def interval_s(self) -> float | None:
        """The usual time between one node's rows."""
        order = np.lexsort((self.times, self.text("node")))
        gaps = np.diff(self.times[order])[np.diff(_codes(self.text("node")[order])) == 0]
        return float(np.median(gaps[gaps > 0])) if gaps.any() else None

    def cadence_s(self) -> int:
        interval = self.interval_s() or MINUTE
        whole_minutes = round(interval / MINUTE) * MINUTE
        near = abs(interval - whole_minutes) < 0.03 * interval  # a poller's jitter
        return whole_minutes if near else max(1, round(interval))


def read_rows(path: Path) -> Rows:
    """Every other column that holds numbers is a signal. Rows keep the file's order."""
    with connect() as connection:
        table = Table(connection, path, ["time"], {"job_id": "job"})
        names = [name for name in _TEXTS if name in table.columns]
        time = f"coalesce({table.time('time')}, 'nan')"
        times, *words = _fetch(table, [time, *(f"coalesce({table.text(n)}, '')" for n in names)])
        signals = _signals(table, [name for name in table.columns if name not in ("time", *names)])
    if not signals:
        raise InputError(f"{path} holds no readings: it needs rows, and a column of numbers")
    texts = {name: column.astype(str) for name, column in zip(names, words, strict=True)}
    rows = Rows(times, tuple(signals), np.stack(list(signals.values()), axis=1), texts)
    timeless = np.isnan(times)
    if len(bad := np.flatnonzero(timeless & ~np.isnan(rows.values).all(axis=1))):
        raise InputError(f"{path}: data row {bad[0] + 1} has no time: fill it in or remove the row")
    return rows[~timeless]


def _signals(table: Table, names: list[str]) -> dict[str, Floats]:
    """Plain numbers are cast at once: planning the careful reading takes 5 ms a column."""
    casts = [
        f"coalesce(TRY_CAST(coalesce({table.text(name)}, 'nan') AS DOUBLE), 'inf')"
        for name in names
    ]
    columns = dict(zip(names, _fetch(table, casts), strict=True))
    untidy = [name for name, column in columns.items() if np.isinf(column).any()]
    # A cell that only starts like a number counts, so that "12 W" is refused and not ignored.
    digits = r"'^[-+.,]*\d([^-:/]|[eE]-)*$'"
    counts = _fetch(table, [f"count_if(regexp_matches({table.text(n)}, {digits}))" for n in untidy])
    numeric = [name for name, count in zip(untidy, counts, strict=True) if count[0]]
    careful = _fetch(table, [f"coalesce({table.number(name)}, 'nan')" for name in numeric])
    columns |= zip(numeric, careful, strict=True)

    signals = {
        name: np.where(known, column, np.nan).astype(np.float32)
        for name, column in columns.items()
        if (known := np.abs(column) < _LARGEST).any()
    }
    if signals and (others := [repr(name) for name in names if name not in signals]):
        log.warning("%s: left out for lack of numbers: %s", table.path, ", ".join(others))
    return signals


def _fetch(table: Table, expressions: list[str]) -> list[NDArray[Any]]:
    if not expressions:
        return []
    named = ", ".join(f"{expression} AS c{n}" for n, expression in enumerate(expressions))
    found = table.run(f"SELECT {named} FROM {table.source}").fetchnumpy()
    return [np.asarray(column) for column in found.values()]


class Laid(NamedTuple):
    """Row `members[i]` of the table is step `steps[i]` of the panel's node `rows[i]`."""

    panel: Panel
    members: Indices
    steps: Indices
    rows: Indices


def lay_out(table: Rows, cadence_s: int, *, exclude_faulty: bool = False) -> Iterator[Laid]:
    order = np.argsort(table.times, kind="stable")
    breaks = np.flatnonzero(np.diff(table.times[order]) > _LONGEST_GAP * cadence_s) + 1
    for members in np.split(order, breaks):
        part = table[members]
        nodes, firsts, rows = np.unique(part.text("node"), return_index=True, return_inverse=True)
        steps = _steps(part.times - part.times[0], rows, cadence_s)
        shape = (int(steps.max()) + 1, len(nodes))
        if shape[0] * shape[1] * len(part.signals) > _MAX_CELLS:
            raise InputError(
                f"{shape[0]:,} steps of {cadence_s} s for {shape[1]:,} nodes and "
                f"{len(part.signals)} signals are over {_MAX_CELLS:,} values: split the table"
            )
        values = cell_means(steps * shape[1] + rows, part.values, shape[0] * shape[1])
        jobs, faulty = _jobs(part, steps, rows, shape), np.zeros(shape, bool)
        faulty[steps[part.faulty], rows[part.faulty]] = True
        racks, types, pdus = (tuple(part.text(n)[firsts].tolist()) for n in ("rack", "type", "pdu"))
        panel = Panel(
            values=values.reshape(*shape, -1),
            cadence_s=cadence_s,
            signals=part.signals,
            nodes=tuple(nodes.tolist()),
            racks=racks,
            types=types,
            pdus=pdus,
            end=round(part.times[0]) + (shape[0] - 1) * cadence_s,
            segments=jobs,
            jobs=jobs,
            exclude=faulty if exclude_faulty else None,
        )
        yield Laid(panel, members, steps, rows)


def _steps(elapsed: NDArray[np.float64], rows: Indices, cadence_s: int) -> Indices:
    """The nearest step, or the next free one: a shared step would show a row a later reading."""
    steps = np.rint(elapsed / cadence_s).astype(np.intp)
    order = np.argsort(rows, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(rows[order])) + 1):
        count = np.cumsum(np.diff(elapsed[own], prepend=-1) > 0)
        steps[own] = np.maximum.accumulate(steps[own] - count) + count
    return steps


def _jobs(table: Rows, steps: Indices, rows: Indices, shape: tuple[int, int]) -> Indices | None:
    if "job" not in table.texts:
        return None
    jobs, told = np.full(shape, -1), np.zeros(shape, np.intp)
    jobs[steps, rows] = np.where(table.text("job") == "", -1, _codes(table.text("job")))
    told[steps, rows] = steps  # a step with no row keeps the job of the one before
    return np.take_along_axis(jobs, np.maximum.accumulate(told), axis=0)


def _codes(texts: NDArray[np.str_]) -> Indices:
    return np.unique(texts, return_inverse=True)[1]
