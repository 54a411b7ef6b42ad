"""The controller's own health, for Prometheus. It names racks, and never a job or a user."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.process_collector import ProcessCollector

from rackwatch.controller.paging import outbox
from rackwatch.controller.store.alerts import open_alerts
from rackwatch.controller.store.reading import database_path
from rackwatch.controller.store.state import AgentStatus, read_status
from rackwatch.core.alerts import Kind, Tier
from rackwatch.core.config.site import Config

_BY_RACK = {
    "agent_heard_timestamp_seconds": ("heard", "When the rack's agent was last heard."),
    "agent_silent": ("silent", "Whether the rack's agent counts as silent."),
    "agent_clock_skew_seconds": ("skew_s", "The agent's clock less the controller's."),
    "agent_spooled_summaries": ("spooled", "Minutes that the agent has yet to deliver."),
    "agent_dropped_summaries_total": ("dropped", "Minutes lost to a full spool."),
    "agent_late_summaries_total": ("late", "Minutes that came after they had closed."),
}


@dataclass(frozen=True)
class _Collected:
    families: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def exposition(config: Config, conn: sqlite3.Connection) -> bytes:
    status = read_status(conn)
    size = database_path(config).stat().st_size
    waiting = outbox.count_waiting(conn)
    plain = [
        ("last_minute_timestamp_seconds", "The last minute scored; 0 if none.", status.minute or 0),
        ("minute_work_seconds", "How long that minute's work took.", status.work_s),
        ("steps_total", "Minutes scored.", status.minutes_scored),
        ("skipped_steps_total", "Minutes that passed unscored.", status.minutes_skipped),
        ("nodes", "Nodes watched.", status.nodes),
        ("nodes_reporting", "Nodes with a reading in the last minute.", status.reporting),
        ("jobs", "Jobs that ran in the last minute.", status.jobs),
        ("outbox_waiting", "Lines that syslog has not taken yet.", waiting),
        ("database_bytes", "The size of the database.", size),
    ]
    families = [_family(name, text, (), {(): value}) for name, text, value in plain]

    agents = {rack: status.agents.get(rack, AgentStatus()) for rack in config.racks}
    for name, (field, text) in _BY_RACK.items():
        values = {(rack,): getattr(agent, field) or 0 for rack, agent in agents.items()}
        families.append(_family(name, text, ("rack",), values))

    counts = Counter((a.tier.value, a.kind.value) for a in open_alerts(conn) if a.parent is None)
    every = {(str(tier), str(kind)): counts[tier, kind] for tier, kind in product(Tier, Kind)}
    refused = {(reason,): count for reason, count in status.refused.items()}
    families += [
        _family("open_alerts", "Open alerts; an incident counts once.", ("tier", "kind"), every),
        _family("refused_messages_total", "Messages refused.", ("reason",), refused),
        *ProcessCollector(registry=None).collect(),
    ]
    return generate_latest(_Collected(families))


def _family(name: str, text: str, labels: tuple[str, ...], values: Mapping[Any, float]) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"rackwatch_{name}", text, labels=labels)
    for names, value in values.items():
        family.add_metric(names, value)
    return family
