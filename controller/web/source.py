"""What the pages read. The controller's store is one source, and a finished replay another."""

import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rackwatch.controller.jobs.energy import Energy
from rackwatch.controller.store import alerts as tables
from rackwatch.controller.store.alerts import AlertFilter
from rackwatch.controller.web.charts import Array, Window
from rackwatch.core.alerts import Alert, Label, Trace
from rackwatch.core.errors import InputError
from rackwatch.core.jobs import Job
from rackwatch.models.minute import Minute


@dataclass(frozen=True)
class Handling:
    acknowledged: str = ""  # each is a phrase that says by whom, or empty
    silenced: str = ""
    labelled: str = ""


@dataclass(frozen=True)
class Readings:
    """Some nodes' minute means."""

    times: Array
    values: Mapping[str, Mapping[str, Array]]  # by node, then signal; NaN where missing
    pdu_power_w: Mapping[str, Array]  # by rack

    def of(self, node: str, signal: str) -> Array:
        return self.values.get(node, {}).get(signal, np.full(len(self.times), np.nan))

    def signals(self, node: str) -> list[str]:
        found = self.values.get(node, {})
        return [signal for signal, values in found.items() if np.isfinite(values).any()]


class Source(Protocol):
    def latest(self) -> Minute | None:
        """The last minute that was scored."""

    def alerts(self, wanted: AlertFilter, limit: int | None = None, offset: int = 0) -> list[Alert]:
        """The latest raised come first."""

    def alert(self, alert_id: str) -> Alert | None: ...

    def traces(self, alert_id: str) -> list[Trace]: ...

    def history(self, alert_id: str) -> list[tuple[int, str]]:
        """When it paged, and what people did about it."""

    def readings(
        self, nodes: Sequence[str], window: Window, devices_only: bool = False
    ) -> Readings:
        """`devices_only` may leave out Slurm's load and memory, which are slow to read."""

    def jobs(self, nodes: Sequence[str], window: Window) -> list[Job]:
        """The jobs that ran on any of the nodes in the window."""

    def runs(self, job_id: str) -> list[Job]:
        """Every run under that id, oldest first."""

    def energy(self, job: Job, end: int) -> Energy | None:
        """None where working it out would make the page slow."""

    def labels(self, node: str, window: Window) -> list[Label]: ...

    def handling(self, alerts: Iterable[Alert]) -> dict[str, Handling]:
        """What people have done about these alerts, by id."""


class AlertTables:
    """The part of a source that is read from the store's alert tables."""

    conn: sqlite3.Connection

    def alerts(self, wanted: AlertFilter, limit: int | None = None, offset: int = 0) -> list[Alert]:
        return tables.find_alerts(self.conn, wanted, limit, offset)

    def alert(self, alert_id: str) -> Alert | None:
        try:
            return tables.get_alert(self.conn, alert_id)
        except InputError:
            return None

    def traces(self, alert_id: str) -> list[Trace]:
        return tables.read_traces(self.conn, alert_id)
