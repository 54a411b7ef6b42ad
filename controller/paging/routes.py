"""How urgent an alert is. Its tier says only how sure we are."""

from rackwatch.core.alerts import Alert, Kind, Tier
from rackwatch.core.config.paging import SEVERITIES, PagingConfig, Severity

PAGE: Severity = "crit"  # the pager rule forwards this and above, to wake somebody
FOLLOW_UP: Severity = "notice"  # forwarded too, to wake nobody: all-clears and heartbeats
MORNING: Severity = "warning"
RECORD: Severity = "info"

CANNOT_WAIT = {
    Kind.MONITORING,
    Kind.RACK_COMMON_MODE,
    Kind.FAN_DROP,
    Kind.GPU_THERMAL_RUNAWAY,
    Kind.COOLING_FAILURE,
    Kind.OVERHEAT,
    Kind.HARDWARE_HEALTH,
}
# `monitoring` alerts under which every node is still watched.
STILL_WATCHING = ("blind:training", "blind:models", "blind:twice:")


def is_page(severity: Severity) -> bool:
    return SEVERITIES.index(severity) <= SEVERITIES.index(PAGE)


def route(alert: Alert, settings: PagingConfig) -> Severity:
    """An alert has one kind, which must not hide a more urgent one that also fits."""
    if alert.check.startswith(STILL_WATCHING):
        return max(MORNING, severity_of(alert.kind, alert.tier, settings), key=SEVERITIES.index)
    kinds = [alert.kind]
    if alert.hard_limit:
        kinds.append(Kind.OVERHEAT)
    if alert.kind is Kind.SENSOR_DROPOUT and alert.scope in ("rack", "cluster"):
        kinds.append(Kind.MONITORING)  # a dark rack has lost its power or its switch
    return min((severity_of(kind, alert.tier, settings) for kind in kinds), key=SEVERITIES.index)


def severity_of(kind: Kind, tier: Tier, settings: PagingConfig) -> Severity:
    default = PAGE if kind in CANNOT_WAIT else MORNING
    chosen = settings.routes.get(kind, default)
    if isinstance(chosen, dict):
        return chosen.get("CRITICAL" if tier is Tier.CRITICAL else "CONFIRMED", default)
    return chosen
