"""A replay's alerts as one HTML file, made of the web page's own views."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from importlib.resources import files
from pathlib import Path

import numpy as np
from sqlite_utils import Database

from rackwatch.controller.jobs.energy import Energy
from rackwatch.controller.store import alerts as tables
from rackwatch.controller.web.charts import Array, Window
from rackwatch.controller.web.pages.alert import alert_page, window_around
from rackwatch.controller.web.pages.alerts import alerts_page, by_urgency
from rackwatch.controller.web.pages.job import job_page
from rackwatch.controller.web.pages.node import node_page
from rackwatch.controller.web.pages.page import TEMPLATES, Page
from rackwatch.controller.web.pages.room import COLOURINGS, Room, rack_page, room_page
from rackwatch.controller.web.source import AlertTables, Handling, Readings
from rackwatch.core.alerts import Alert, Label, Tier, Trace
from rackwatch.core.jobs import Job
from rackwatch.core.signals import POWER
from rackwatch.core.times import HOUR
from rackwatch.models.minute import History, Minute
from rackwatch.plugins.files import write_atomically

# These keep the file small enough to mail. What has no page of its own is still listed.
MOST_LISTED = 2000
MOST_ALERTS = 150
MOST_NODES = 50
MOST_JOBS = 30
MOST_RACKS = 12

Key = tuple[str, str, str]  # the page, what it is of, and its colouring


def write_report(
    path: Path,
    history: History,
    alerts: Iterable[Alert],
    traces: Iterable[Trace],
    title: str = "Replay",
) -> None:
    """`alerts` are final states. The file names users and jobs, so only its owner may read it."""
    found = list(alerts)
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as conn:
        db = Database(conn)
        tables.create_tables(db)
        tables.save_alerts(db, found)
        tables.save_traces(db, traces)
        source = _Replay(conn, history)
        makers = _plan(source, found)
        for make in makers.values():  # a dry run, which tells the source what will be charted
            make()
        source.gather(history)
        pages = {key: make() for key, make in makers.items()}
    stylesheet = (files("rackwatch.controller.web") / "static/page.css").read_text()
    html = TEMPLATES.get_template("report.html").render(
        title=title,
        start=history.start,
        end=history.end,
        stylesheet=stylesheet,
        views=_views(pages),
    )
    write_atomically(path, html.encode())


def _plan(source: "_Replay", alerts: Sequence[Alert]) -> dict[Key, Callable[[], Page]]:
    chosen = by_urgency(alerts)[:MOST_ALERTS]
    pages = [alert for alert in chosen if alert.tier is not Tier.CANDIDATE]
    plan: dict[Key, Callable[[], Page]] = {
        ("alerts", "", "state"): partial(alerts_page, source, {}, size=MOST_LISTED),
        ("candidates", "", "state"): partial(
            alerts_page, source, {"tier": Tier.CANDIDATE}, size=MOST_LISTED
        ),
    }
    plan |= {("room", "", colour): partial(room_page, source, colour) for colour in COLOURINGS}
    plan |= {("alert", a.id, "state"): partial(alert_page, source, a.id) for a in chosen}
    jobs = dict.fromkeys(
        a.jobs[0].job_id for a in pages if a.jobs and source.runs(a.jobs[0].job_id)
    )
    plan |= {("job", job, "state"): partial(job_page, source, job) for job in [*jobs][:MOST_JOBS]}
    if (last := source.latest()) is None:
        return plan
    for alert in [a for a in pages if a.scope == "node"][:MOST_NODES]:
        node, around = alert.nodes[0], window_around(alert, last)
        window = Window(max(around.start - 3 * HOUR, source.start - HOUR), around.end)
        if node in last.fleet.row:
            plan.setdefault(("node", node, "state"), partial(node_page, source, node, window))
    racks = Room(last, by_urgency(alert for alert in alerts if alert.end is None)).racks
    for rack in sorted(racks, key=lambda name: racks[name].worst is None)[:MOST_RACKS]:
        plan["rack", rack, "state"] = partial(rack_page, source, rack)
    return plan


def _views(pages: dict[Key, Page]) -> list[tuple[str, str]]:
    anchors = {key: f"{key[0]}-{number}" for number, key in enumerate(pages)}
    anchors |= {(name, "", "state"): name for name in ("alerts", "candidates", "room")}

    def link(page: str, name: str | None = None, colour: str = "state", **_: object) -> str | None:
        anchor = anchors.get((page, name or "", colour))
        return anchor and f"#{anchor}"

    latest = pages["room", "", "state"].context.get("room")
    now = latest.minute.time if latest else 0
    return [
        (anchors[key], page.render(link=link, live=False, signed_in=False, now=now))
        for key, page in pages.items()
    ]


class _Stretch:
    """Collects some nodes' readings over a window, as the minutes pass by."""

    def __init__(self, nodes: tuple[str, ...], window: Window) -> None:
        self.nodes, self.window = nodes, window
        self.times: list[int] = []
        self.blocks: dict[tuple[str, ...], dict[int, Array]] = defaultdict(dict)  # by signals
        self.pdu: dict[str, dict[int, float]] = defaultdict(dict)

    def add(self, minute: Minute) -> None:
        rows = np.array([minute.fleet.row.get(node, -1) for node in self.nodes], int)
        block = minute.values[rows]
        block[rows < 0] = np.nan
        self.blocks[minute.signals][len(self.times)] = block
        for rack in {minute.fleet.racks[row] for row in rows[:1]} & minute.pdu_power_w.keys():
            self.pdu[rack][len(self.times)] = minute.pdu_power_w[rack]
        self.times.append(minute.time)

    def readings(self) -> Readings:
        def blank() -> Array:
            return np.full(len(self.times), np.nan, np.float32)

        values: dict[str, dict[str, Array]] = {node: defaultdict(blank) for node in self.nodes}
        for signals, blocks in self.blocks.items():
            places, stacked = np.array([*blocks]), np.stack([*blocks.values()])
            for row, column in np.ndindex(stacked.shape[1:]):
                values[self.nodes[row]][signals[column]][places] = stacked[:, row, column]
        pdu: dict[str, Array] = defaultdict(blank)
        for rack, watts in self.pdu.items():
            pdu[rack][[*watts]] = [*watts.values()]
        return Readings(np.array(self.times, int), values, pdu)


class _Meter:
    """Adds up a job's energy, as the minutes pass by."""

    def __init__(self, job: Job, end: int) -> None:
        self._job, self._end = job, end
        self._joules = self._measured_s = 0.0

    def add(self, minute: Minute) -> None:
        held_s = min(minute.time, self._end) - max(minute.time - minute.span_s, self._job.start)
        if held_s > 0 and POWER in minute.signals:
            rows = [minute.fleet.row[node] for node in self._job.nodes if node in minute.fleet.row]
            watts = minute.values[rows, minute.signals.index(POWER)]
            self._joules += held_s * float(np.nansum(watts))
            self._measured_s += held_s * int(np.isfinite(watts).sum())

    def energy(self) -> Energy:
        node_s = len(self._job.nodes) * max(self._end - self._job.start, 1)
        kwh = self._joules / HOUR / 1000 if self._measured_s else None
        return Energy(kwh, self._measured_s / node_s)


class _Replay(AlertTables):
    """A source that holds only the readings which its pages ask for, however long the history."""

    def __init__(self, conn: sqlite3.Connection, history: History) -> None:
        self.conn, self.start = conn, history.start
        self._last: Minute | None = None
        self._stretches: dict[tuple[tuple[str, ...], Window], _Stretch] = {}
        self._meters: dict[Job, _Meter] = {}
        self._runs: dict[str, dict[int, Job]] = defaultdict(dict)
        for minute in history.minutes(history.start, history.end + 1):
            if self._last is None or minute.jobs is not self._last.jobs:
                for job in minute.jobs:
                    self._runs[job.job_id][job.start] = job
            self._last = minute

    def gather(self, history: History) -> None:
        waiting = sorted(self._stretches.values(), key=lambda stretch: -stretch.window.start)
        active: list[_Stretch] = []
        for minute in history.minutes(history.start, history.end + 1):
            while waiting and waiting[-1].window.start <= minute.time:
                active.append(waiting.pop())
            active = [stretch for stretch in active if minute.time <= stretch.window.end]
            for stretch in active:
                stretch.add(minute)
            for meter in self._meters.values():
                meter.add(minute)

    def latest(self) -> Minute | None:
        return self._last

    def readings(
        self, nodes: Sequence[str], window: Window, devices_only: bool = False
    ) -> Readings:
        key = tuple(nodes), window
        return self._stretches.setdefault(key, _Stretch(*key)).readings()

    def jobs(self, nodes: Sequence[str], window: Window) -> list[Job]:
        wanted = set(nodes)
        return [
            job
            for runs in self._runs.values()
            for job in runs.values()
            if window.overlaps(job.start, job.end) and not wanted.isdisjoint(job.nodes)
        ]

    def runs(self, job_id: str) -> list[Job]:
        return list(self._runs.get(job_id, {}).values())

    def energy(self, job: Job, end: int) -> Energy:
        return self._meters.setdefault(job, _Meter(job, end)).energy()

    def labels(self, node: str, window: Window) -> list[Label]:
        return []  # the product never reads the labels that it is scored on

    def history(self, alert_id: str) -> list[tuple[int, str]]:
        return []

    def handling(self, alerts: Iterable[Alert]) -> dict[str, Handling]:
        return {}
