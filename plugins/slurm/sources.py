"""Chooses a source, and doubts what it says."""

from importlib.util import find_spec

from msgspec import Struct

from rackwatch.core import registry
from rackwatch.core.config.slurm import SlurmConfig
from rackwatch.core.times import MINUTE
from rackwatch.plugins.slurm.records import Node, Queue, SlurmError, Source


class Snapshot(Struct, frozen=True):
    taken: float  # when the asking began
    nodes: dict[str, Node]
    queue: Queue


def source_name(config: SlurmConfig) -> str:
    if config.source != "auto":
        return config.source
    if config.url:
        return "rest"
    return "pyslurm" if find_spec("pyslurm") else "cli"


def open_source(config: SlurmConfig) -> Source:
    source: Source = registry.load("schedulers", source_name(config))(config)
    return source


def take_snapshot(source: Source, now: float) -> Snapshot:
    """Raises `SlurmError` for the replies that look fine and would make busy nodes look idle."""
    nodes, queue = source.poll()
    if not nodes:
        raise SlurmError("Slurm lists no nodes", _private("nodes"))
    busy = {name for name, node in nodes.items() if node.busy}
    jobs = (run.job for run in queue.runs if run.job.end is None or run.job.end > now - MINUTE)
    hidden = busy.difference(*(job.nodes for job in jobs))
    # One stuck node is only unknown itself, and should not blind us to the rest.
    if len(hidden) > len(busy) / 2:
        problem = f"Slurm hides the jobs on {len(hidden)} of its {len(busy)} busy nodes"
        raise SlurmError(problem, _private("jobs"))
    return Snapshot(now, nodes, queue)


def _private(what: str) -> str:
    return (
        f"With PrivateData={what}, Rackwatch's user must be a Slurm operator: "
        "`sacctmgr modify user rackwatch set AdminLevel=Operator`."
    )
