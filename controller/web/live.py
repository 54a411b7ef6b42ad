"""The controller's store as a source for one request, read through a connection of its own."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from os.path import commonprefix

import numpy as np
from msgspec.structs import replace

from rackwatch.controller.jobs import ledger, views
from rackwatch.controller.jobs.energy import Energy, node_uses, total_energy
from rackwatch.controller.paging import acks, silences
from rackwatch.controller.paging.dossier import dossier
from rackwatch.controller.store.alerts import AlertFilter
from rackwatch.controller.store.labels import Verdict, read_verdicts
from rackwatch.controller.store.telemetry import read_series
from rackwatch.controller.web.charts import Array, Window
from rackwatch.controller.web.marks import is_on
from rackwatch.controller.web.source import AlertTables, Handling, Readings
from rackwatch.controller.web.words import moment
from rackwatch.core.alerts import Alert, Label
from rackwatch.core.config.site import Config
from rackwatch.core.jobs import Job
from rackwatch.core.times import MINUTE
from rackwatch.models.minute import Minute

# Slurm's figures are stored for all nodes together, so a large site charts only the last hours.
MOST_LOAD_NODE_MINUTES = 3_600_000
MOST_ENERGY_RACK_MINUTES = 20_000
_VERDICTS = {"true": "a real fault", "false": "a false alarm"}


@dataclass
class LiveSource(AlertTables):
    conn: sqlite3.Connection
    config: Config
    minute: Minute | None
    now: int
    is_admin: bool  # anyone else is shown no job and no person

    def latest(self) -> Minute | None:
        return self.minute

    def alerts(self, wanted: AlertFilter, limit: int | None = None, offset: int = 0) -> list[Alert]:
        return [self._as_seen(alert) for alert in super().alerts(wanted, limit, offset)]

    def alert(self, alert_id: str) -> Alert | None:
        found = super().alert(alert_id)
        return found and self._as_seen(found)

    def readings(
        self, nodes: Sequence[str], window: Window, devices_only: bool = False
    ) -> Readings:
        first = window.start + -window.start % MINUTE
        times = np.arange(first, window.end + 1, MINUTE)

        def blank() -> Array:
            return np.full(len(times), np.nan, np.float32)

        values: dict[str, dict[str, Array]] = {node: defaultdict(blank) for node in nodes}
        pdu: dict[str, Array] = defaultdict(blank)
        for time, by_node in () if devices_only else self._loads(nodes, window):
            for node, figures in by_node.items():
                for signal, value in figures.items():
                    values[node][signal][(time - first) // MINUTE] = value
        for rack, members in self._by_rack(nodes).items():
            series = read_series(self.conn, rack, members, first, window.end + 1)
            places = (series.times - first) // MINUTE
            pdu[rack][places] = series.pdu_power_w
            for row, column in np.ndindex(series.values.shape[1:]):
                means = series.values[:, row, column]
                known = np.isfinite(means)
                values[members[row]][series.signals[column]][places[known]] = means[known]
        return _without_empty_minutes(Readings(times, values, pdu))

    def jobs(self, nodes: Sequence[str], window: Window) -> list[Job]:
        if not (self.is_admin and nodes):
            return []
        stem = commonprefix(nodes)  # noqa: RUF071  (one narrowed scan, rather than one a node)
        where = "(end IS NULL OR end > ?) AND start <= ? AND instr(nodes, ?)"
        found = ledger.entries(self.conn, where, window.start, window.end, stem)
        wanted = set(nodes)
        return [entry.run.job for entry in found if not wanted.isdisjoint(entry.run.job.nodes)]

    def runs(self, job_id: str) -> list[Job]:
        return [run.job for run in ledger.runs_of(self.conn, job_id)] if self.is_admin else []

    def energy(self, job: Job, end: int) -> Energy | None:
        seconds = end - job.start
        if len(self._by_rack(job.nodes)) * seconds > MOST_ENERGY_RACK_MINUTES * MINUTE:
            return None
        return total_energy(node_uses(self.conn, self.config, job, end), seconds)

    def labels(self, node: str, window: Window) -> list[Label]:
        return [
            Label(verdict.start, verdict.end or self.now, verdict.scope, node, verdict.kind)
            for verdict in self._verdicts
            if window.overlaps(verdict.start, verdict.end) and is_on(verdict, node)
        ]

    def history(self, alert_id: str) -> list[tuple[int, str]]:
        return dossier(self.conn, alert_id).history if self.is_admin else []

    def handling(self, alerts: Iterable[Alert]) -> dict[str, Handling]:
        if not self.is_admin:
            return {}
        holding, in_force = acks.holding(self.conn), silences.in_force(self.conn, self.now)
        verdicts = {verdict.alert_id: verdict for verdict in self._verdicts}

        def of(alert: Alert) -> Handling:
            ack, verdict = holding.get(alert.id), verdicts.get(alert.id)
            quiet = next((s for s in in_force if alert.end is None and s.covers(alert)), None)
            return Handling(
                f"by {ack.user} at {moment(ack.time)}" if ack else "",
                f"by {quiet.user} until {moment(quiet.end)}" if quiet else "",
                f"{_VERDICTS.get(verdict.verdict)} by {verdict.user}" if verdict else "",
            )

        return {alert.id: of(alert) for alert in alerts}

    @cached_property
    def _verdicts(self) -> list[Verdict]:
        return read_verdicts(self.conn)

    def _loads(
        self, nodes: Sequence[str], window: Window
    ) -> Iterable[tuple[int, dict[str, dict[str, float]]]]:
        fleet = sum(len(rack.node_names) for rack in self.config.racks.values())
        start = max(window.start, window.end - MOST_LOAD_NODE_MINUTES * MINUTE // fleet)
        return views.node_signals(self.conn, set(nodes), start, window.end + 1)

    def _as_seen(self, alert: Alert) -> Alert:
        return alert if self.is_admin else replace(alert, jobs=())

    def _by_rack(self, nodes: Sequence[str]) -> dict[str, list[str]]:
        wanted = set(nodes)
        return {
            name: members
            for name, rack in self.config.racks.items()
            if (members := sorted(wanted.intersection(rack.node_names)))
        }


def _without_empty_minutes(readings: Readings) -> Readings:
    """Imported history may have a reading every few minutes, which must still draw as a line."""
    series = [one for by_signal in readings.values.values() for one in by_signal.values()]
    if not series:
        return readings
    kept = np.isfinite(np.array([*series, *readings.pdu_power_w.values()])).any(axis=0)
    return Readings(
        readings.times[kept],
        {
            node: {signal: one[kept] for signal, one in by_signal.items()}
            for node, by_signal in readings.values.items()
        },
        {rack: watts[kept] for rack, watts in readings.pdu_power_w.items()},
    )
