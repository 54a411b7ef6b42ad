"""Slurm's JSON, from slurmrestd or `squeue --json`. The unions span releases 22.05 to 26.05."""

import re
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from rackwatch.plugins.slurm.nodes import make_node
from rackwatch.plugins.slurm.records import (
    NO_VALUE,
    Listing,
    Node,
    Queue,
    Run,
    SlurmError,
    make_alias,
    make_queue,
    unreadable,
    user_name,
)

_GPUS = re.compile(r"(?:^|,)gpu(?::[^:(,]*|:\(null\))?(?::|\(CNT:)([0-9]{1,9})(?=[(),]|$)")


class _Part(Struct, gc=False):
    """A reply has no cycles, and so many parts that collecting would cost more than decoding."""


class _Wrapped(_Part):
    set: bool = False
    infinite: bool = False
    number: int = 0


_Number = int | _Wrapped | None
_States = str | list[str]


class _Error(_Part):
    error: str | None = None
    description: str | None = None


class _Reply(_Part):
    errors: list[_Error] = []


class _Socket(_Part):
    cores: dict[str, str] = {}


class _OldShare(_Part):
    nodename: str
    sockets: dict[str, _Socket] = {}


class _Count(_Part):
    count: int = 0


class _Share(_Part):
    name: str
    cpus: _Count


class _Shares(_Part):
    allocation: list[_Share] = []


class _Resources(_Part):
    nodes: str | _Shares | None = None  # holds the shares from 24.05 on
    allocated_nodes: list[_OldShare] | None = None


class _Job(_Part):
    job_id: int
    job_state: _States
    start_time: _Number
    nodes: str | None
    end_time: _Number = None
    submit_time: _Number = None
    name: str | None = None
    user_name: str | None = None
    user_id: int = -1
    cpus: _Number = None
    array_job_id: _Number = None
    array_task_id: _Number = None
    het_job_id: _Number = None
    het_job_offset: _Number = None
    batch_host: str | None = None
    gres_detail: list[str] | None = None
    job_resources: _Resources | None = None


class _Jobs(_Reply):
    jobs: list[_Job] | None = None


class _Node(_Part):
    name: str
    state: _States
    state_flags: list[str] = []
    cpus: int = 0
    cpu_load: _Number = None  # in hundredths
    real_memory: _Number = None
    free_mem: _Number = None
    free_memory: _Number = None  # its name in 22.05
    reason: str | None = None


class _Nodes(_Reply):
    nodes: list[_Node] | None = None


class _Times(_Part):
    submission: _Number = None
    start: _Number = None
    end: _Number = None


class _Resource(_Part):
    type: str
    count: int | None = None


class _Tres(_Part):
    allocated: list[_Resource] = []


class _Family(_Part):
    job_id: _Number = None
    task_id: _Number = None
    job_offset: _Number = None


class _PastJob(_Part):
    job_id: int
    nodes: str | None
    time: _Times
    tres: _Tres
    array: _Family
    het: _Family
    name: str | None = None
    user: str | None = None
    association: dict[str, Any] | None = None


class _PastJobs(_Reply):
    jobs: list[_PastJob] | None = None


_AnyReply = TypeVar("_AnyReply", bound=_Reply)


def parse_queue(text: str) -> Queue:
    return make_queue([_listing(job) for job in _present(_decode(text, _Jobs).jobs)])


def parse_nodes(text: str) -> dict[str, Node]:
    return {node.name: _node(node) for node in _present(_decode(text, _Nodes).nodes)}


def parse_accounting(text: str) -> list[Run]:
    listings = [_past_listing(job) for job in _present(_decode(text, _PastJobs).jobs)]
    return list(make_queue([listing for listing in listings if listing.end]).runs)


def check_errors(text: str) -> None:
    _decode(text, _Reply)


def _decode(text: str, shape: type[_AnyReply]) -> _AnyReply:
    try:
        reply = msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        raise unreadable(error) from None
    if reply.errors:  # 22.05 exits 0 with no jobs when slurmctld is down, and only this tells
        first = reply.errors[0]
        raise SlurmError(": ".join(filter(None, ["Slurm says", first.description, first.error])))
    return reply


def _present(items: list[Any] | None) -> list[Any]:
    if items is None:
        raise unreadable("it holds neither a list nor an error")
    return items


def _number(value: _Number) -> int | None:
    if isinstance(value, _Wrapped):
        value = value.number if value.set and not value.infinite else None
    return value if value is not None and 0 <= value < NO_VALUE else None


def _listed(states: _States) -> list[str]:
    return [states] if isinstance(states, str) else states


def _listing(job: _Job) -> Listing:
    family = (job.array_job_id, job.array_task_id, job.het_job_id, job.het_job_offset)
    return Listing(
        job_id=job.job_id,
        states=_listed(job.job_state),
        user=job.user_name or user_name(job.user_id),
        name=job.name or "",
        hostlist=job.nodes or "",
        cpus=_number(job.cpus) or 0,
        submitted=_number(job.submit_time) or 0,
        start=_number(job.start_time) or 0,
        end=_number(job.end_time) or 0,
        alias=make_alias(*map(_number, family)),
        batch_host=job.batch_host or "",
        layout=_layout(job.job_resources or _Resources(), job.gres_detail or []),
    )


def _layout(resources: _Resources, gres: list[str]) -> dict[str, tuple[int, int]]:
    if isinstance(resources.nodes, _Shares):
        cores = {share.name: max(share.cpus.count, 0) for share in resources.nodes.allocation}
    else:
        cores = {share.nodename: _cores(share) for share in resources.allocated_nodes or []}
    gpus = dict(zip(cores, (sum(map(int, _GPUS.findall(text))) for text in gres), strict=False))
    return {node: (count, gpus.get(node, 0)) for node, count in cores.items()}


def _cores(share: _OldShare) -> int:
    uses = (use for socket in share.sockets.values() for use in socket.cores.values())
    return sum(use.startswith("allocated") for use in uses)


def _node(node: _Node) -> Node:
    load = _number(node.cpu_load)
    return make_node(
        [*_listed(node.state), *node.state_flags],
        _number(node.cpus) or 0,
        None if load is None else load / 100,
        _number(node.real_memory),
        _number(node.free_memory if node.free_mem is None else node.free_mem),
        node.reason or "",
    )


def _past_listing(job: _PastJob) -> Listing:
    family = (job.array.job_id, job.array.task_id, job.het.job_id, job.het.job_offset)
    return Listing(
        job_id=job.job_id,
        states=(),
        user=job.user or str((job.association or {}).get("user") or ""),
        name=job.name or "",
        hostlist=job.nodes or "",
        cpus=sum(resource.count or 0 for resource in job.tres.allocated if resource.type == "cpu"),
        submitted=_number(job.time.submission) or 0,
        start=_number(job.time.start) or 0,
        end=_number(job.time.end) or 0,
        alias=make_alias(*map(_number, family)),
    )
