"""A recording's one large table, sorted by time on disk and fetched a stretch at a time."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection

from rackwatch.core import signals
from rackwatch.core.errors import InputError
from rackwatch.core.hostlist import MAX_NODES
from rackwatch.lab.recording.cadence import find_grid
from rackwatch.lab.recording.tables import Table
from rackwatch.models.arrays import Array

TEXT_COLUMNS = ("slurm_state", "firmware", "failed_parts")
_NEVER_SIGNALS = ("time", "node", "label", *TEXT_COLUMNS)
_OURS = re.compile(rf".*_(w|c|rpm|pct)|{signals.CPU_LOAD}")  # any other column may hold text
_FIRST_READINGS = 12  # of each node, from which the cadence is found


class Telemetry:
    def __init__(self, connection: DuckDBPyConnection, path: Path) -> None:
        self._connection = connection
        table = Table(connection, path, ["time", "node"])
        names = [name for name in table.columns if name not in _NEVER_SIGNALS]
        self._texts = [name for name in TEXT_COLUMNS if name in table.columns]
        numbers = [_reading(table, name) for name in names]
        time, node = table.time("time"), table.text("node")
        cells = [
            f"coalesce({time}, {table.fail('node', 'has a row with no time')}) AS time",
            f"coalesce({node}, {table.fail('time', 'has a row with no node')}) AS node",
            *(f"TRY_CAST({number} AS FLOAT) AS v{place}" for place, number in enumerate(numbers)),
            *(f"{table.text(name)} AS {name}" for name in self._texts),
        ]
        # A row with neither key is empty or gives units, unless it holds a reading.
        readings = (table.number(name, strict=False) for name in filter(_OURS.fullmatch, names))
        filled = " OR ".join(
            f"{cell} IS NOT NULL" for cell in (table.text("time"), node, *readings)
        )
        table.store(
            "telemetry", f"SELECT {', '.join(cells)} FROM {table.source} WHERE {filled} ORDER BY 1"
        )
        counts = ", ".join(f"count(v{place})" for place in range(len(names)))
        ((first, last, *present),) = self._all(
            f"SELECT min(time), max(time), {counts} FROM telemetry"
        )
        if not any(present):
            raise InputError(
                f"{path} holds no readings: it needs rows, and a column for each signal"
            )
        self._places = [place for place, count in enumerate(present) if count]
        self.signals = tuple(names[place] for place in self._places)
        self.words = {name: self._enumerate(name) for name in ("node", *self._texts)}
        self.nodes = self.words["node"]
        if len(self.nodes) > MAX_NODES:
            raise InputError(f"{path} names more than {MAX_NODES:,} nodes: check its node column")
        self.grid = find_grid(*self._first_readings())
        self.start, self.end = map(self.grid.time, self.grid.step(np.array([first, last])).tolist())

    def next_step(self, step: int) -> int | None:
        """The first step from this one on that has readings: a stray date must not cost years."""
        ((time,),) = self._all(
            f"SELECT min(time) FROM telemetry WHERE time > {self.grid.time(step - 1)}"
        )
        return None if time is None else int(self.grid.step(np.array(time)))

    def read(
        self, first: int, last: int, rows: Array, size: int
    ) -> tuple[Array, dict[str, Array], Array]:
        """Means `[step, node, signal]`, codes of the text columns, and which steps have rows."""
        cells = [f"coalesce(v{place}, 'nan') AS v{place}" for place in self._places]
        cells += [
            f"coalesce(enum_code({name}::{name}_words)::INT, -1) AS {name}" for name in self.words
        ]
        found = self._connection.execute(
            f"SELECT time, {', '.join(cells)} FROM telemetry "
            f"WHERE time > {self.grid.time(first - 1)} AND time <= {self.grid.time(last - 1)}"
        ).fetchnumpy()
        steps = self.grid.step(np.asarray(found["time"])) - first
        places, shape = steps * size + rows[found["node"]], (last - first, size)
        columns = np.stack([found[f"v{place}"] for place in self._places], axis=1)
        texts = {name: np.full(shape, -1, np.int32) for name in self._texts}
        for name, codes in texts.items():
            given = found[name] >= 0
            codes.ravel()[places[given]] = found[name][given]
        values = cell_means(places, columns, shape[0] * size).reshape(*shape, -1)
        return values, texts, np.bincount(steps, minlength=shape[0]) > 0

    def _enumerate(self, column: str) -> list[str]:
        self._connection.execute(
            f"CREATE TYPE {column}_words AS ENUM (SELECT DISTINCT coalesce({column}, '') "
            f"FROM telemetry {'' if column == 'node' else 'UNION SELECT ' + repr('')} ORDER BY 1)"
        )
        return list(self._all(f"SELECT enum_range(NULL::{column}_words)")[0][0])

    def _first_readings(self) -> tuple[Array, Array]:
        found = self._connection.execute(
            "SELECT time, coalesce(time - lag(time) OVER by_node, 0) AS gap FROM "
            "(SELECT DISTINCT time, node FROM (FROM telemetry LIMIT 1000000)) "
            "WINDOW by_node AS (PARTITION BY node ORDER BY time) "
            f"QUALIFY row_number() OVER by_node <= {_FIRST_READINGS}"
        ).fetchnumpy()
        times, gaps = np.asarray(found["time"]), np.asarray(found["gap"])
        return times, gaps[gaps > 0]

    def _all(self, query: str) -> list[tuple[Any, ...]]:
        return self._connection.execute(query).fetchall()


def _reading(table: Table, name: str) -> str:
    if name == signals.POWER_ON:
        return table.flag(name)
    return table.number(name, strict=bool(_OURS.fullmatch(name)))


def cell_means(places: Array, columns: Array, size: int) -> Array:
    """`[place, column]`: the mean of the finite readings that fall in each place."""
    columns[np.isinf(columns)] = np.nan
    means = np.full((size, columns.shape[1]), np.nan, np.float32)
    if np.bincount(places, minlength=1).max() <= 1:
        means[places] = columns
        return means
    with np.errstate(invalid="ignore"):
        for column, values in enumerate(columns.T):
            known = values == values
            totals = np.bincount(places[known], values[known], size)
            means[:, column] = totals / np.bincount(places[known], minlength=size)
    return means
