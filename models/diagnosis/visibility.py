"""Which kinds of fault a node's signals cannot show."""

from collections.abc import Collection

from rackwatch.core import signals as names
from rackwatch.core.alerts import Kind


def invisible_kinds(signals: Collection[str], has_jobs: bool, has_pdu: bool) -> list[Kind]:
    cpu_temp, gpu_temp, fan = (
        any(map(pattern.fullmatch, signals))
        for pattern in (names.CPU_TEMP, names.GPU_TEMP, names.FAN)
    )
    power, inlet = names.POWER in signals, names.INLET in signals
    use = names.CPU_UTIL in signals or names.CPU_LOAD in signals
    cpu_work = use or names.CPU_POWER in signals
    gpu_work = names.GPU_POWER in signals or names.GPU_UTIL in signals
    visible = {
        Kind.RACK_COMMON_MODE: inlet,
        Kind.FAN_DROP: fan,
        Kind.GPU_THERMAL_RUNAWAY: gpu_temp and (power or gpu_work),
        Kind.COOLING_FAILURE: inlet,
        Kind.THERMAL_DRIFT: cpu_temp and (power or cpu_work),
        Kind.OVERHEAT: cpu_temp or gpu_temp or inlet,
        Kind.CPU_EXHAUSTION: has_jobs and use,
        Kind.IDLE_POWER: has_jobs and power,
        Kind.JOB_EXCESS_POWER: has_jobs and power and (cpu_work or cpu_temp),
        Kind.PEER_DIVERGENCE: has_jobs and power,
        Kind.MEMORY_LEAK: names.MEM_USED in signals,
        Kind.ARCHETYPE_DRIFT: has_jobs and power and cpu_work,
        Kind.IDLE_ALLOCATION: has_jobs and use,
        Kind.CROSS_PLANE_DRIFT: has_pdu and power,
    }
    return [kind for kind, seen in visible.items() if not seen]
