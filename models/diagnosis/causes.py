"""Which faults bring which others with them, so that one cause makes one alert."""

from rackwatch.core.alerts import Kind

_VAGUE = {Kind.ARCHETYPE_DRIFT, Kind.FLEET_OUTLIER, Kind.UNEXPLAINED}
_POWER = _VAGUE | {
    Kind.IDLE_POWER,
    Kind.JOB_EXCESS_POWER,
    Kind.PEER_DIVERGENCE,
    Kind.CROSS_PLANE_DRIFT,
}
# Heat speeds fans up, which draws power, and throttles chips, which parts a node from its peers.
_HEAT = _POWER | {Kind.THERMAL_DRIFT, Kind.OVERHEAT}
_AIR = _HEAT | {Kind.GPU_THERMAL_RUNAWAY, Kind.COOLING_FAILURE}

_CONSEQUENCES = {
    Kind.RACK_COMMON_MODE: _AIR,
    Kind.SENSOR_DROPOUT: _VAGUE | {Kind.STUCK_SENSOR},
    Kind.STUCK_SENSOR: _POWER | {Kind.THERMAL_DRIFT},
    Kind.FAN_DROP: _AIR | {Kind.HARDWARE_HEALTH},
    Kind.GPU_THERMAL_RUNAWAY: _HEAT,
    Kind.COOLING_FAILURE: _HEAT,
    Kind.THERMAL_DRIFT: _HEAT,
    Kind.OVERHEAT: _POWER,
    Kind.CPU_EXHAUSTION: _POWER | {Kind.THERMAL_DRIFT},
    Kind.IDLE_POWER: _POWER | {Kind.THERMAL_DRIFT},
    Kind.JOB_EXCESS_POWER: _POWER,
    Kind.PEER_DIVERGENCE: _POWER | {Kind.THERMAL_DRIFT, Kind.IDLE_ALLOCATION},
    Kind.MEMORY_LEAK: _VAGUE | {Kind.PEER_DIVERGENCE},
    Kind.ARCHETYPE_DRIFT: _VAGUE | {Kind.IDLE_ALLOCATION},
    Kind.HARDWARE_HEALTH: _VAGUE | {Kind.SENSOR_DROPOUT, Kind.PEER_DIVERGENCE},
}
_ORDER = {kind: place for place, kind in enumerate(Kind)}


def explains(cause: Kind, effect: Kind) -> bool:
    return effect in _CONSEQUENCES.get(cause, _VAGUE)


def precedence(kind: Kind) -> int:
    return _ORDER[kind]
