"""Job context from pyslurm, in a child process: a missing slurm.conf kills its importer from C."""

import sys
from typing import Any

import msgspec

from rackwatch.core.config.slurm import SlurmConfig
from rackwatch.plugins.slurm.commands import ask_sacct, run
from rackwatch.plugins.slurm.nodes import make_node
from rackwatch.plugins.slurm.records import (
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


class PyslurmSource:
    def __init__(self, config: SlurmConfig) -> None:
        """The library finds slurm.conf by itself."""

    def poll(self) -> tuple[dict[str, Node], Queue]:
        try:
            text = run(sys.executable, "-P", "-m", __name__)
        except SlurmError as error:
            raise SlurmError(
                f"pyslurm cannot ask Slurm ({error})",
                "Check slurmctld with `scontrol ping`. If it answers, build pyslurm again for "
                "this Slurm, or set `slurm.source: cli`.",
            ) from None
        try:
            return msgspec.json.decode(text, type=tuple[dict[str, Node], Queue])
        except msgspec.DecodeError as error:
            raise unreadable(error) from None

    def accounting(self, start: int, end: int) -> list[Run]:
        return ask_sacct(start, end)


def _load() -> tuple[dict[str, Node], Queue]:
    import pyslurm

    nodes = {node.name: _node(node) for node in pyslurm.Nodes.load().values()}
    return nodes, make_queue([_listing(job) for job in pyslurm.Jobs.load().values()])


def _text(record: Any, field: str) -> str:
    try:
        return getattr(record, field) or ""
    except UnicodeDecodeError as error:  # one user's odd job name must not hide every job
        return error.object.decode(errors="replace")


def _node(node: Any) -> Node:
    return make_node(
        node.state.split("+"),
        node.total_cpus or 0,
        node.cpu_load,
        node.real_memory,
        node.free_memory,
        _text(node, "reason"),
    )


def _listing(job: Any) -> Listing:
    return Listing(
        job_id=job.id,
        states=[job.state],
        user=user_name(job.user_id or 0),
        name=_text(job, "name"),
        hostlist=job.allocated_nodes or "",
        cpus=job.cpus or 0,
        submitted=job.submit_time or 0,
        start=job.start_time or 0,
        end=job.end_time or 0,
        # pyslurm gives None for an array's task 0.
        alias=make_alias(
            job.array_id, job.array_task_id or 0, job.heterogeneous_id, job.heterogeneous_offset
        ),
        batch_host=job.batch_host or "",
        layout=_layout(job),
    )


def _layout(job: Any) -> dict[str, tuple[int, int]]:
    try:
        return {
            node: (_count_ids(share["cpu_ids"] or ""), _count_gpus(share["gres"]))
            for node, share in job.get_resource_layout_per_node().items()
        }
    except (ValueError, IndexError):  # pyslurm cannot split every spelling of a GRES
        return {}


def _count_ids(ranges: str) -> int:
    """How many there are in `0-3,8`."""
    bounds = (part.split("-") for part in ranges.split(",") if part)
    return sum(int(ends[-1]) - int(ends[0]) + 1 for ends in bounds)


def _count_gpus(gres: dict[str, Any]) -> int:
    shares = (share for name, share in gres.items() if name.partition(":")[0] == "gpu")
    return sum(int(share["count"] if isinstance(share, dict) else share) for share in shares)


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.json.encode(_load()))
