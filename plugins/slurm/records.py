"""What every source makes of Slurm's replies."""

import pwd
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Protocol

from msgspec import Struct

from rackwatch.core.errors import InputError, RackwatchError
from rackwatch.core.hostlist import expand
from rackwatch.core.jobs import Job, NodeState

TIMEOUT_S = 40  # Slurm itself gives up on a dead slurmctld after about 10
HOOK_LAG_S = 5  # before Slurm 23.02 a hook knows only when it ran, which is a little late
NO_VALUE = 0xFFFFFFFE  # Slurm's "not set"; the next number is its "infinite"

_ON_ITS_NODES = {"RUNNING", "CONFIGURING", "RESIZING", "SIGNALING", "SUSPENDED", "STOPPED"}


class SlurmError(RackwatchError):
    """Slurm cannot be asked, or its answer cannot be believed."""

    def __init__(self, problem: str, cure: str = "Check slurmctld with `scontrol ping`.") -> None:
        super().__init__(problem)
        self.cure = cure


class Run(Struct, frozen=True):
    job: Job
    alias: str = ""  # "3_1" for an array task, "4+1" for part of a heterogeneous job
    submitted: int = 0  # a requeue sets this anew, which tells one run from the next
    batch_host: str = ""


class Queue(Struct, frozen=True):
    runs: tuple[Run, ...]  # running, or ended so lately that slurmctld still lists them
    submitted: dict[str, int]  # by job id, for waiting jobs too


class Node(Struct, frozen=True):
    state: NodeState
    busy: bool
    maintenance: bool
    cpus: int
    load: float | None
    mem_used_pct: float | None
    reason: str


class Source(Protocol):
    """Built from a `SlurmConfig`. Calls block, and raise `SlurmError` rather than answer less."""

    def poll(self) -> tuple[dict[str, Node], Queue]:
        """Ask for the nodes first, so that whatever keeps one busy is in the queue too."""

    def accounting(self, start: int, end: int) -> list[Run]:
        """After a poll: the runs that overlap these times, and have ended."""


class Listing(Struct, frozen=True, kw_only=True):
    """A job as any of Slurm's interfaces lists it."""

    job_id: int
    states: Sequence[str]
    user: str
    name: str
    hostlist: str
    cpus: int
    submitted: int
    start: int
    end: int
    alias: str = ""
    batch_host: str = ""
    layout: Mapping[str, tuple[int, int]] = {}  # cores and GPUs, by node


def make_queue(listings: Sequence[Listing]) -> Queue:
    runs = tuple(filter(None, map(make_run, listings)))
    return Queue(runs, {str(listing.job_id): listing.submitted for listing in listings})


def make_run(listing: Listing) -> Run | None:
    """None for a job that has not been given nodes."""
    states = set(listing.states)
    if "PENDING" in states or not listing.start:
        return None
    # A completing job's hostlist shrinks as its nodes finish; its layout does not.
    nodes = tuple(listing.layout) or node_names(listing.hostlist)
    if not nodes:
        return None
    running = bool(states & _ON_ITS_NODES)  # then `end` is only its time limit
    gpus = tuple(count for _, count in listing.layout.values())
    job = Job(
        job_id=str(listing.job_id),
        user=listing.user,
        name=listing.name,
        nodes=nodes,
        cpus=listing.cpus,
        start=listing.start,
        end=None if running else max(listing.end, listing.start),
        node_cpus=(listing.cpus,) if len(nodes) == 1 else _split_cpus(listing),
        node_gpus=gpus if any(gpus) else (),
        suspended=bool(states & {"SUSPENDED", "STOPPED"}),
    )
    return Run(job, listing.alias, min(listing.submitted, listing.start), listing.batch_host)


def _split_cpus(listing: Listing) -> tuple[int, ...]:
    """Layouts count cores, while a job's CPUs may be threads."""
    cores = [count for count, _ in listing.layout.values()]
    total = sum(cores)
    return tuple(round(listing.cpus * count / total) for count in cores) if total else ()


def node_names(hostlist: str) -> tuple[str, ...]:
    if hostlist in ("", "None assigned"):
        return ()
    try:
        return expand(hostlist)
    except InputError as error:
        raise unreadable(error) from None


def make_alias(
    array_id: int | None, task: int | None, het_id: int | None, offset: int | None
) -> str:
    if array_id and task is not None:
        return f"{array_id}_{task}"
    return f"{het_id}+{offset or 0}" if het_id else ""


@lru_cache(maxsize=4096)
def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except (KeyError, OverflowError):
        return str(uid)


def unreadable(error: object) -> SlurmError:
    return SlurmError(
        f"Slurm's reply cannot be read ({str(error)[:200]})",
        "Check that Slurm is release 22.05 to 26.05, or try another `slurm.source`.",
    )
