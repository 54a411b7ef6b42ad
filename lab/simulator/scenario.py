"""What to simulate."""

from dataclasses import dataclass

from rackwatch.core.alerts import Kind
from rackwatch.core.times import MINUTE

NEW_YEAR = 1_767_225_600  # 2026-01-01


@dataclass(frozen=True)
class ScriptedJob:
    rows: tuple[int, ...]
    start_min: int
    end_min: int
    application: str


@dataclass(frozen=True)
class Fault:
    kind: Kind
    row: int  # the node; for a rack's fault, any node of the rack
    start_min: int
    end_min: int
    size: float = 0.5  # from 0, the faintest of its kind, to 1
    variant: int = 0


@dataclass(frozen=True, kw_only=True)
class Scenario:
    nodes: int = 118
    days: float = 14
    load: float = 0.7  # the share of nodes that the queue keeps busy
    seed: int = 0
    start: int = NEW_YEAR
    cadence_min: int = 1
    rack_size: int = 20
    gpu_share: float = 8 / 118
    fault_rate: float = 100  # in 1,000 node-days; the paper's test has about this many
    quiet_days: float = 0  # before this, faults come at `background_rate`
    background_rate: float = 4
    bmc_only: bool = False  # just node power, temperatures, fans and Slurm's lagging load
    ordinary_life: bool = True
    jobs: tuple[ScriptedJob, ...] = ()  # these and `faults` come on top of the random ones
    faults: tuple[Fault, ...] = ()

    @property
    def minutes(self) -> int:
        return int(self.days * 1440)

    def time(self, minute: int) -> int:
        return self.start + minute * MINUTE


def demo_scenario(start: int) -> Scenario:
    """One rack for a day: three early faults, and a job whose power jumps by itself."""
    return Scenario(
        nodes=16,
        days=1,
        load=0,
        start=start - start % MINUTE,
        gpu_share=0.125,
        fault_rate=0,
        ordinary_life=False,
        jobs=(
            ScriptedJob((0, 1, 2, 3, 4, 5), -60, 1440, "weather"),
            ScriptedJob((6, 7), -60, 600, "chemistry"),
            ScriptedJob((8,), -60, 1440, "genomics"),
            ScriptedJob((14,), -60, 1440, "training"),
            ScriptedJob((9, 10), 70, 400, "linpack"),
            ScriptedJob((15,), 85, 300, "inference"),
        ),
        faults=(
            Fault(Kind.IDLE_POWER, 12, 60, 300, size=0.2),
            Fault(Kind.FAN_DROP, 7, 80, 260),
            Fault(Kind.PEER_DIVERGENCE, 3, 100, 240),
            Fault(Kind.GPU_THERMAL_RUNAWAY, 14, 330, 450),
            Fault(Kind.MEMORY_LEAK, 8, 300, 800),
            Fault(Kind.RACK_COMMON_MODE, 0, 600, 700),
        ),
    )
