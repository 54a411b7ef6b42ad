"""Small simulated clusters, and ways to bend their minutes and to watch the alerts."""

from dataclasses import dataclass, field, replace
from functools import cache

import msgspec

from rackwatch.core.alerts import Event, Tier
from rackwatch.core.config.detection import DetectionConfig
from rackwatch.lab.simulator.cluster import Simulation
from rackwatch.lab.simulator.scenario import NEW_YEAR, Scenario, ScriptedJob
from rackwatch.models.bundle import Bundle
from rackwatch.models.pipeline import Pipeline

SETTINGS = DetectionConfig()
# c01-c04 share a job, c05 and c06 have their own, c07-c10 are idle, g01 trains and g02 is idle.
JOBS = (
    ScriptedJob((0, 1, 2, 3), -60, 9999, "weather"),
    ScriptedJob((4,), -60, 9999, "sampling"),
    ScriptedJob((5,), -60, 9999, "linpack"),
    ScriptedJob((10,), -60, 9999, "dynamics"),
)


def at(minute):
    return NEW_YEAR + 60 * minute


def scripted(*faults, hours=10, **changes):
    """One rack of twelve nodes, read every five minutes, where only what is scripted happens."""
    scenario = Scenario(
        nodes=12,
        days=hours / 24,
        load=0,
        cadence_min=5,
        gpu_share=1 / 6,
        fault_rate=0,
        ordinary_life=False,
        jobs=JOBS,
        faults=faults,
    )
    return replace(scenario, **changes)


@cache
def simulate(scenario):
    return tuple(every_minute(Simulation(scenario)))


def every_minute(history):
    return list(history.minutes(history.start, history.end + 1))


def during(minutes, start_min, end_min, change):
    return [change(m) if at(start_min) <= m.time < at(end_min) else m for m in minutes]


def bend(minutes, start_min, end_min, nodes, **signals):
    """Each signal gets a new value, or a function of its old one."""

    def change(minute):
        values, rows = minute.values.copy(), [minute.fleet.row[node] for node in nodes]
        for name, new in signals.items():
            cells = rows, minute.signals.index(name)
            values[cells] = new(values[cells]) if callable(new) else new
        return replace(minute, values=values)

    return during(minutes, start_min, end_min, change)


def keep(minute, nodes=None, signals=None):
    """The minute with only these nodes and signals, in this order."""
    fleet, signals = minute.fleet, tuple(minute.signals if signals is None else signals)
    rows = [fleet.row[node] for node in nodes or fleet.nodes]
    facts = (fleet.nodes, fleet.racks, fleet.types, fleet.cpus)
    return replace(
        minute,
        fleet=type(fleet)(*(tuple(column[row] for row in rows) for column in facts)),
        signals=signals,
        values=minute.values[rows][:, [minute.signals.index(name) for name in signals]],
        states=minute.states[rows],
    )


@dataclass
class Past:
    """A `History` of minutes in memory."""

    all: list

    def __post_init__(self):
        self.start, self.end = self.all[0].time, self.all[-1].time

    def minutes(self, start, end):
        return (minute for minute in self.all if start <= minute.time < end)


def new_pipeline():
    return Pipeline(Bundle.starter(), SETTINGS)


@dataclass
class Watch:
    """Steps a pipeline, and holds each change to what a store and a pager rely on."""

    pipeline: Pipeline = field(default_factory=new_pipeline)
    alerts: dict = field(default_factory=dict)
    changes: list = field(default_factory=list)
    log: list = field(default_factory=list)  # each step's changes and traces, as bytes

    def run(self, minutes):
        for minute in minutes:
            changes = self.pipeline.step(minute)
            assert len({change.alert.id for change in changes}) == len(changes)
            for change in changes:
                self._take(change, minute.time)
            traces = self.pipeline.traces()
            assert all(self.alerts[trace.alert_id].end is None for trace in traces)
            self.log.append(msgspec.json.encode([changes, traces]))
        return self

    @property
    def pages(self):
        return [alert for alert in self.alerts.values() if alert.tier is not Tier.CANDIDATE]

    @property
    def open(self):
        return [alert for alert in self.alerts.values() if alert.end is None]

    @property
    def said(self):
        return [(page.kind, page.nodes) for page in self.pages]

    def _take(self, change, time):
        alert, before = change.alert, self.alerts.get(change.alert.id)
        assert (before is None) == (change.event is Event.OPENED), change
        assert (alert.end is not None) == (change.event is Event.RECOVERED), change
        assert alert.start <= alert.raised_at <= (alert.end or time) <= time, change
        assert alert.nodes and alert.summary and alert.action and alert.evidence, change
        assert (alert.critical_at is not None) == (alert.tier is Tier.CRITICAL), change
        assert 0 <= alert.probability <= 1 and alert.parent != alert.id, change
        if before:
            assert before.end is None and before.tier.rank <= alert.tier.rank, change
            assert before.tier is Tier.CANDIDATE or before.raised_at == alert.raised_at, change
        self.alerts[alert.id] = alert
        self.changes.append(change)


def watch(minutes):
    return Watch().run(minutes)
