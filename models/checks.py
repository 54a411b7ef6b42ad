"""The checks of phases I to III, and the one form in which all of them report.

A score is a departure in units of the edge of normal: at 1 evidence starts to build, and it builds
fastest from 3. NaN means that the check cannot tell, which is neither evidence nor recovery.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct

from rackwatch.core.alerts import Kind
from rackwatch.models.arrays import Array

CERTAIN = 3.0
HOLDING = 0.9  # builds no evidence, yet lets no alert recover


@dataclass(frozen=True, eq=False)
class Check:
    name: str
    kind: Kind
    phase: str
    patience_min: float  # how long a score of 2 must last to be full evidence
    samples: float  # the fewest that can be full evidence, however coarse the cadence
    of_rack: bool = False
    hard: bool = False  # pages whatever fusion says
    standing: bool = False  # was so all along: one alert for all such nodes
    of_job: bool = False  # on several nodes of one job, it is one finding
    taints: bool = False  # baselines must not learn while it fires


DROPOUT = Check("dropout", Kind.SENSOR_DROPOUT, "I", 2, 1)
STUCK = Check("stuck", Kind.STUCK_SENSOR, "I", 10, 2)
FROZEN = Check("frozen", Kind.STUCK_SENSOR, "I", 30, 2, standing=True)
HARD_LIMIT = Check("hard_limit", Kind.OVERHEAT, "I", 1, 2, hard=True, taints=True)
FAILED_PART = Check("failed_part", Kind.HARDWARE_HEALTH, "I", 1, 2, hard=True)
POWER_LOSS = Check("power_loss", Kind.HARDWARE_HEALTH, "I", 5, 2, hard=True)
MEMORY = Check("memory", Kind.MEMORY_LEAK, "I", 80, 3, of_job=True)
STRANGE = Check("strange", Kind.UNEXPLAINED, "I", 120, 6, of_job=True)

PEERS = Check("peers", Kind.PEER_DIVERGENCE, "II", 16, 4, of_job=True, taints=True)
ARCHETYPE = Check("archetype", Kind.ARCHETYPE_DRIFT, "II", 40, 4, of_job=True)

FAN = Check("fan", Kind.FAN_DROP, "III", 6, 2, taints=True)
GPU_HEAT = Check("gpu_heat", Kind.GPU_THERMAL_RUNAWAY, "III", 10, 3, taints=True)
INLET = Check("inlet", Kind.COOLING_FAILURE, "III", 8, 2, taints=True)
CPU_HEAT = Check("cpu_heat", Kind.THERMAL_DRIFT, "III", 40, 4, taints=True)
UNALLOCATED = Check("unallocated", Kind.CPU_EXHAUSTION, "III", 14, 3, of_job=True, taints=True)
IDLE_POWER = Check("idle_power", Kind.IDLE_POWER, "III", 14, 3, taints=True)
JOB_POWER = Check("job_power", Kind.JOB_EXCESS_POWER, "III", 12, 4, of_job=True, taints=True)
UNUSED = Check("unused", Kind.IDLE_ALLOCATION, "III", 720, 6, of_job=True)
OUTLET = Check("outlet", Kind.CROSS_PLANE_DRIFT, "III", 20, 3, taints=True)
OUTLIER = Check("outlier", Kind.FLEET_OUTLIER, "III", 120, 4, standing=True)
RACK_AIR = Check("rack_air", Kind.RACK_COMMON_MODE, "III", 6, 1.3, of_rack=True, taints=True)
RACK_POWER = Check("rack_power", Kind.CROSS_PLANE_DRIFT, "III", 14, 3, of_rack=True, taints=True)

CHECKS = {check.name: check for check in list(vars().values()) if isinstance(check, Check)}


class Reading(Struct, frozen=True):
    """What a check saw on one node or rack."""

    signal: str
    observed: float
    expected: float
    detail: str = ""
    since: int | None = None  # the onset, where the check knows it better than its score does


class Finding(NamedTuple):
    check: Check
    scores: Array  # by node, or by rack
    read: Callable[[int], Reading]  # called for the few rows that matter
    span_min: float  # the time that these scores stand for
