"""A recording's PDU readings: a total for each rack, and the outlets that name a node."""

from pathlib import Path

import numpy as np
from duckdb import DuckDBPyConnection

from rackwatch.lab.recording.cadence import Grid
from rackwatch.lab.recording.tables import Table
from rackwatch.models.arrays import Array
from rackwatch.models.minute import Fleet


class PduTable:
    def __init__(
        self, connection: DuckDBPyConnection, path: Path, fleet: Fleet, grid: Grid
    ) -> None:
        self._connection, self._fleet = connection, fleet
        table = Table(connection, path, ["time", "rack", "power_w"])
        step = f"ceil(({table.time('time')} - {grid.offset_s}) / {grid.span_s})::BIGINT"
        table.store(
            "meters",
            f"FROM (SELECT {step} AS step, {table.text('rack')} AS rack, "
            f"coalesce({table.text('pdu')}, '') AS pdu, "
            f"coalesce({table.text('outlet')}, '') AS outlet, "
            f"{table.number('power_w')} AS watts FROM {table.source}) "
            "SELECT step, rack, pdu, outlet, avg(watts) AS watts "
            "WHERE step IS NOT NULL AND isfinite(watts) GROUP BY ALL ORDER BY 1",
        )
        # A PDU counts by its own total once it has given one, else by its outlets. A rack's sum is
        # whole only if every meter that it has had so far answers.
        connection.execute("""
            CREATE TABLE known AS SELECT *,
                min(since) FILTER (outlet = '') OVER (PARTITION BY rack, pdu) AS total_since
            FROM (SELECT rack, pdu, outlet, min(step) AS since FROM meters GROUP BY ALL);
            CREATE TABLE feeds AS SELECT step, rack, sum(watts) AS watts
            FROM (SELECT DISTINCT step, rack FROM meters) JOIN known USING (rack)
                LEFT JOIN meters USING (step, rack, pdu, outlet)
            WHERE since <= step AND (outlet = '' OR coalesce(step < total_since, true))
            GROUP BY ALL HAVING count(watts) = count(*) ORDER BY 1
        """)
        outlets = connection.execute("SELECT DISTINCT outlet FROM known").fetchall()
        racks = connection.execute("SELECT DISTINCT rack FROM known").fetchall()
        self.racks = {rack for (rack,) in racks}
        self.has_node_outlets = any(outlet in fleet.row for (outlet,) in outlets)

    def read(self, first: int, last: int) -> tuple[dict[int, dict[str, float]], Array | None]:
        """Watts by step and rack, and `[step, node]` at the outlets."""
        within = f"WHERE step >= {first} AND step < {last}"
        feeds: dict[int, dict[str, float]] = {}
        for step, rack, watts in self._connection.execute(f"FROM feeds {within}").fetchall():
            feeds.setdefault(step, {})[rack] = watts
        if not self.has_node_outlets:
            return feeds, None
        outlets = np.full((last - first, len(self._fleet.nodes)), np.nan, np.float32)
        query = f"SELECT step, outlet, sum(watts) FROM meters {within} GROUP BY ALL"
        for step, outlet, watts in self._connection.execute(query).fetchall():
            if outlet in self._fleet.row:
                outlets[step - first, self._fleet.row[outlet]] = watts
        return feeds, outlets
