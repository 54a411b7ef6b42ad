"""Alerts, as the pipeline raises them and as outside programs read them."""

from enum import StrEnum
from typing import Any, Literal

import msgspec
from msgspec import Struct

from rackwatch.core.times import format_time, parse_time

Scope = Literal["node", "rack", "cluster", "group"]


class Tier(StrEnum):
    """How sure we are, not how urgent it is."""

    CANDIDATE = "CANDIDATE"
    CONFIRMED = "CONFIRMED"
    CRITICAL = "CRITICAL"

    @property
    def rank(self) -> int:
        return list(Tier).index(self)


class Kind(StrEnum):
    """The diagnosis. Where several fit, the earlier one wins."""

    MONITORING = "monitoring"
    RACK_COMMON_MODE = "rack_common_mode"
    SENSOR_DROPOUT = "sensor_dropout"
    STUCK_SENSOR = "stuck_sensor"
    FAN_DROP = "fan_drop"
    GPU_THERMAL_RUNAWAY = "gpu_thermal_runaway"
    COOLING_FAILURE = "cooling_failure"
    THERMAL_DRIFT = "thermal_drift"
    OVERHEAT = "overheat"
    CPU_EXHAUSTION = "cpu_exhaustion"
    IDLE_POWER = "idle_power"
    JOB_EXCESS_POWER = "job_excess_power"
    PEER_DIVERGENCE = "peer_divergence"
    MEMORY_LEAK = "memory_leak"
    ARCHETYPE_DRIFT = "archetype_drift"
    IDLE_ALLOCATION = "idle_allocation"
    CROSS_PLANE_DRIFT = "cross_plane_drift"
    FLEET_OUTLIER = "fleet_outlier"
    HARDWARE_HEALTH = "hardware_health"
    UNEXPLAINED = "unexplained"


class Evidence(Struct, frozen=True):
    phase: str  # "I", "II" or "III"
    signal: str
    observed: float | None
    expected: float | None
    text: str  # never names a job or a user, so that anyone may read it


class JobShare(Struct, frozen=True):
    job_id: str
    user: str
    confidence: float


class Alert(Struct, frozen=True, kw_only=True):
    id: str
    tier: Tier
    kind: Kind
    scope: Scope
    nodes: tuple[str, ...]
    racks: tuple[str, ...] = ()
    parent: str | None = None
    start: int
    end: int | None = None
    raised_at: int
    critical_at: int | None = None
    probability: float
    summary: str  # like `action`, never names a job or a user
    action: str
    cause: str = ""  # the likely cause, in a few words
    check: str = ""  # the name of the check that leads it
    hard_limit: bool = False
    evidence: tuple[Evidence, ...] = ()
    jobs: tuple[JobShare, ...] = ()
    attribution: dict[str, float] = {}


class Event(StrEnum):
    OPENED = "opened"  # at any tier
    ESCALATED = "escalated"  # its tier rose
    WORSENED = "worsened"  # it spread to many more nodes, or passed a hard limit
    UPDATED = "updated"  # new figures, members, kind or parent: store it, page nobody
    RECOVERED = "recovered"


class AlertChange(Struct, frozen=True):
    event: Event
    alert: Alert  # as it stands after the change


class Trace(Struct, frozen=True):
    """One minute of an open alert's leading signal, for charts."""

    alert_id: str
    time: int
    signal: str
    observed: float | None
    expected: float | None
    phase_scores: tuple[float, float, float]
    probability: float


class BlindSpot(Struct, frozen=True):
    """A reason why Rackwatch cannot see. All spots with one `key` make one `monitoring` alert."""

    key: str  # such as "agent:r01", "bmc-login" or "slurm"
    summary: str
    action: str
    nodes: tuple[str, ...] = ()  # whose missing readings it explains


class Label(Struct, frozen=True):
    """A known fault. Kind `unsure` counts as neither right nor wrong; `healthy` denies a fault."""

    start: int
    end: int
    scope: str
    target: str
    kind: str


_TIME_FIELDS = ("start", "end", "raised_at", "critical_at")


def alert_to_json(alert: Alert) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(alert)
    return fields | {
        name: format_time(fields[name]) for name in _TIME_FIELDS if fields[name] is not None
    }


def alert_from_json(fields: dict[str, Any]) -> Alert:
    times = {name: parse_time(str(fields[name])) for name in _TIME_FIELDS if fields.get(name)}
    return msgspec.convert(fields | times, Alert)
