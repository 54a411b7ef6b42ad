"""Slurm's state of each node: as a recording spells it, or as its names suggest."""

import re

import numpy as np

from rackwatch.core.jobs import NodeState
from rackwatch.models.arrays import Array
from rackwatch.models.minute import Fleet

# A whole word, so that clusters called frontier or storm stay compute nodes.
_SERVICE = re.compile(
    r"(?<![a-z])(login|head|front-?end|admin|mgmt|management|service|stor(e|age)?|nfs|oss|mds|dtn"
    r"|gateway)(node)?(?![a-z])",
    re.I,
)
# The words and marks of sinfo and scontrol, and our own. The first that fits wins.
_STATES = {
    "boot(?!_requested)|pow.*up|#": NodeState.BOOTING,
    "pow|~|%": NodeState.POWER_SAVING,
    r"down|no.*resp|inval|\*": NodeState.DOWN,
    r"drain|drng|fail|maint|\$": NodeState.DRAINED,
    r"comp|\+$": NodeState.COMPLETING,
    "idle|alloc|mix|in_service|plan|plnd|res": NodeState.IN_SERVICE,
}


def parse_state(word: str) -> NodeState:
    matches = (state for pattern, state in _STATES.items() if re.search(pattern, word, re.I))
    return next(matches, NodeState.UNKNOWN)


def usual_states(fleet: Fleet, has_jobs: bool) -> Array:
    """Where no column gives the states, Slurm has every node but those named for a service."""
    in_service = [
        has_jobs and not _SERVICE.search(f"{node} {kind}")
        for node, kind in zip(fleet.nodes, fleet.types, strict=True)
    ]
    return np.where(in_service, NodeState.IN_SERVICE, NodeState.UNKNOWN).astype(np.int8)
