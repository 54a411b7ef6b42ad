"""Slurm hostlists, such as `c[01-16],gpu3`."""

from collections.abc import Iterable
from functools import lru_cache

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

from rackwatch.core.errors import InputError

MAX_NODES = 200_000


@lru_cache(maxsize=4096)
def expand(hostlist: str) -> tuple[str, ...]:
    try:
        nodes = NodeSet(hostlist, resolver=RESOLVER_NOGROUP)
    except NodeSetException as error:
        raise InputError(f"{hostlist!r} is not a hostlist such as c[01-16]: {error}") from None
    if len(nodes) > MAX_NODES:
        raise InputError(f"{hostlist!r} names more than {MAX_NODES:,} nodes: check its ranges")
    return tuple(nodes)


def fold(nodes: Iterable[str]) -> str:
    names = list(nodes)
    try:
        return str(NodeSet.fromlist(names, resolver=RESOLVER_NOGROUP))
    except NodeSetException:  # a recording may name its nodes in any way
        return ",".join(names)
