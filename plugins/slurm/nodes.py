"""Node states. A state or flag that we do not know never counts as in service."""

import re
from collections.abc import Iterable
from functools import lru_cache

from rackwatch.core.jobs import NodeState
from rackwatch.plugins.slurm.records import NO_VALUE, Node

_BUSY = {"ALLOCATED", "MIXED"}
_MAINTENANCE = {"MAINTENANCE", "MAINT"}
_HARMLESS = {
    "RESERVED",
    "PLANNED",
    "BLOCKED",
    "PERFCTRS",
    "CLOUD",
    "DYNAMIC_NORM",
    "DYNAMIC_FUTURE",
}
_WAITING_FOR_JOBS_TO_END = {"REBOOT_REQUESTED", "POWER_DOWN"}
# The first that fits wins: a node that sleeps or reboots is also marked down or unresponsive.
_OUT_OF_SERVICE = (
    (NodeState.BOOTING, {"POWERING_UP", "POWER_UP", "REBOOT_ISSUED", "REBOOT_REQUESTED"}),
    (NodeState.POWER_SAVING, {"POWERED_DOWN", "POWERING_DOWN", "POWER_DOWN"}),
    (NodeState.DOWN, {"DOWN", "NOT_RESPONDING", "ERROR", "INVALID_REG"}),
    (NodeState.DRAINED, {"DRAIN", "FAIL", "POWER_DRAIN", *_MAINTENANCE}),
    (NodeState.COMPLETING, {"COMPLETING"}),
)
_REPORTING = (NodeState.IN_SERVICE, NodeState.DRAINED, NodeState.COMPLETING)
_FIELD = re.compile(r"(?:^| )(NodeName|State|CPUTot|CPULoad|RealMemory|FreeMem)=(\S*)")
_FREE_TEXT = re.compile(r" (?:Reason|Comment|Extra)=")


@lru_cache(maxsize=256)
def node_state(flags: frozenset[str]) -> NodeState:
    if flags & _BUSY:
        flags = flags - _WAITING_FOR_JOBS_TO_END
    for state, marks in _OUT_OF_SERVICE:
        if flags & marks:
            return state
    base = flags - _HARMLESS
    return NodeState.IN_SERVICE if base and base <= {"IDLE", *_BUSY} else NodeState.UNKNOWN


def make_node(
    states: Iterable[str],
    cpus: int,
    load: float | None,
    memory_mb: float | None,
    free_mb: float | None,
    reason: str,
) -> Node:
    flags = frozenset(map(str.upper, states))
    state = node_state(flags)
    if state not in _REPORTING:  # Slurm goes on showing a silent node's last figures
        load = free_mb = None
    if load is not None and not 0 <= load < NO_VALUE / 100:
        load = None
    used = None
    if memory_mb and free_mb is not None and 0 <= free_mb < NO_VALUE:
        used = round(max(0.0, 100 * (1 - free_mb / memory_mb)), 1)
    return Node(state, bool(flags & _BUSY), bool(flags & _MAINTENANCE), cpus, load, used, reason)


def parse_node_lines(text: str) -> dict[str, Node]:
    """Read `scontrol --oneliner show node`, which unlike its JSON exists in every release."""
    nodes: dict[str, Node] = {}
    for line in text.split("\n"):
        fields = dict(_FIELD.findall(_FREE_TEXT.split(line, 1)[0]))
        if line.startswith("NodeName=") and "State" in fields:
            nodes[fields["NodeName"]] = make_node(
                fields["State"].split("+"),
                int(_number(fields.get("CPUTot")) or 0),
                _number(fields.get("CPULoad")),
                _number(fields.get("RealMemory")),
                _number(fields.get("FreeMem")),
                _reason(line),
            )
    return nodes


def _number(text: str | None) -> float | None:
    return float(text) if text and re.fullmatch(r"[0-9]{1,20}(\.[0-9]+)?", text) else None


def _reason(line: str) -> str:
    """What stands before Slurm's own `[user@time]`."""
    return re.split(r" \[[^ \]]*@[^\]]*\]", line.partition(" Reason=")[2], maxsplit=1)[0]
