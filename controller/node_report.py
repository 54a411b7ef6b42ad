"""All that is known of a node over a recent span."""

import sqlite3

import numpy as np
from msgspec import Struct

from rackwatch.controller.jobs.ledger import runs_between
from rackwatch.controller.jobs.views import read_view
from rackwatch.controller.store import maintenance, minutes, telemetry
from rackwatch.controller.store.alerts import AlertFilter, find_alerts
from rackwatch.controller.store.maintenance import Window
from rackwatch.core.alerts import Alert
from rackwatch.core.hostlist import expand
from rackwatch.core.jobs import Job, NodeState
from rackwatch.core.times import MINUTE

TREND_POINTS = 30
MAX_ALERTS = 20


class SignalSummary(Struct, frozen=True):
    """Of the minute means."""

    latest: float | None  # in the last minute
    min: float
    mean: float
    max: float
    trend: list[float | None]  # means over equal parts of the span


class NodeReport(Struct, frozen=True, kw_only=True):
    node: str
    rack: str
    type: str
    state: str
    minute: int
    slurm: dict[str, float]  # its load and memory
    signals: dict[str, SignalSummary]
    jobs: list[Job]
    alerts: list[Alert]
    maintenance: list[Window]


class NodeReporter:
    def __init__(self, conn: sqlite3.Connection, start: int, last: int) -> None:
        self._conn, self._start, self._last = conn, start, last
        self._view = read_view(conn, last)
        fleet = minutes.read_frame(conn, minutes.latest_frame_id(conn, last) or 0).fleet
        self._types = dict(zip(fleet.nodes, fleet.types, strict=True))

    def reports(self, rack: str, nodes: list[str]) -> list[NodeReport]:
        series = telemetry.read_series(self._conn, rack, nodes, self._start + 1, self._last + 1)
        return [self._report(rack, node, series) for node in nodes]

    def _report(self, rack: str, node: str, series: telemetry.RackSeries) -> NodeReport:
        conn, start = self._conn, self._start
        values = series.values[:, series.nodes.index(node)]
        windows = maintenance.read_windows(conn, start)
        return NodeReport(
            node=node,
            rack=rack,
            type=self._types.get(node, ""),
            state=self._view.states.get(node, NodeState.UNKNOWN).name.lower(),
            minute=self._last,
            slurm=self._view.signals.get(node, {}),
            signals={
                signal: self._summary(series.times[known], column[known].astype(float))
                for signal, column in zip(series.signals, values.T, strict=True)
                if (known := np.isfinite(column)).any()
            },
            jobs=[run.job for run in runs_between(conn, start, self._last, node)],
            alerts=find_alerts(conn, AlertFilter(nodes=[node], since=start), MAX_ALERTS),
            maintenance=[w for w in windows if not w.nodes or node in expand(w.nodes)],
        )

    def _summary(self, times: np.ndarray, values: np.ndarray) -> SignalSummary:
        span = self._last - self._start
        points = min(TREND_POINTS, span // MINUTE)
        parts = (times - self._start - 1) * points // span
        sums, counts = np.bincount(parts, values, points), np.bincount(parts, minlength=points)
        trend = [round(float(s / n), 2) if n else None for s, n in zip(sums, counts, strict=True)]
        latest = round(float(values[-1]), 2) if times[-1] == self._last else None
        low, mean, high = (round(float(figure(values)), 2) for figure in (np.min, np.mean, np.max))
        return SignalSummary(latest, low, mean, high, trend)
