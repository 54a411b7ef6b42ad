"""What the scheduler knows: jobs, node states and maintenance."""

from enum import IntEnum

from msgspec import Struct


class NodeState(IntEnum):
    """Only a node IN_SERVICE can be idle or have peers; the rest get hardware checks alone."""

    UNKNOWN = 0  # Slurm does not know the node, or cannot be asked
    IN_SERVICE = 1  # idle, mixed or allocated
    DRAINED = 2  # draining, drained or reserved for maintenance
    DOWN = 3
    BOOTING = 4
    COMPLETING = 5
    POWER_SAVING = 6


class Job(Struct, frozen=True):
    """One run of a job. Requeues and wrapped ids reuse `job_id`, so `start` is part of its key."""

    job_id: str
    user: str
    name: str
    nodes: tuple[str, ...]
    cpus: int  # over all its nodes; 0 when unknown
    start: int
    end: int | None = None
    node_cpus: tuple[int, ...] = ()  # beside `nodes`, where the split is known
    node_gpus: tuple[int, ...] = ()
    suspended: bool = False


class Maintenance(Struct, frozen=True):
    """Nodes are not judged inside the window, and start a new regime after it."""

    start: int
    end: int
    nodes: tuple[str, ...] = ()  # empty means all
