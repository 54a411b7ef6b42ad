"""The 14 kinds of fault in the INSIGHT-HPC paper's figure 3: how often, how long, and where."""

from typing import Literal, NamedTuple

from rackwatch.core.alerts import Kind

Needs = Literal["any", "idle", "job", "gpu", "peers", "alone", "memory"]


class FaultShape(NamedTuple):
    odds: int  # its count in the paper's test
    hours: tuple[float, float]
    needs: Needs = "any"
    of_rack: bool = False


FAULT_KINDS = {
    Kind.IDLE_POWER: FaultShape(21, (1.5, 5), "idle"),
    Kind.PEER_DIVERGENCE: FaultShape(21, (1, 3), "peers"),
    Kind.COOLING_FAILURE: FaultShape(17, (1, 2)),
    Kind.SENSOR_DROPOUT: FaultShape(13, (2, 3)),
    Kind.FAN_DROP: FaultShape(13, (1, 3)),
    Kind.THERMAL_DRIFT: FaultShape(11, (8, 30)),
    Kind.JOB_EXCESS_POWER: FaultShape(10, (1, 3), "job"),
    Kind.STUCK_SENSOR: FaultShape(8, (2.5, 5)),
    Kind.GPU_THERMAL_RUNAWAY: FaultShape(7, (1, 2), "gpu"),
    Kind.ARCHETYPE_DRIFT: FaultShape(5, (2, 4), "alone"),
    Kind.RACK_COMMON_MODE: FaultShape(5, (1, 2), of_rack=True),
    Kind.CROSS_PLANE_DRIFT: FaultShape(4, (2, 5), of_rack=True),
    Kind.MEMORY_LEAK: FaultShape(3, (5, 12), "memory"),
    Kind.CPU_EXHAUSTION: FaultShape(2, (1, 3), "idle"),
}
