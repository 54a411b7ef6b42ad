"""Puts a check's reading into words."""

import math

from rackwatch.core.signals import part_name, unit_of
from rackwatch.models import checks
from rackwatch.models.checks import Check, Reading

_SENTENCES = {
    checks.DROPOUT: "no longer reports {detail}",
    checks.STUCK: "has {signal} frozen at {observed}{detail}",
    checks.FROZEN: "has had {signal} frozen at {observed} since it was first read{detail}",
    checks.HARD_LIMIT: "has {part} at {observed}, past its limit of {expected}",
    checks.FAILED_PART: "reports failed parts: {detail}",
    checks.POWER_LOSS: "lost power while running a job",
    checks.MEMORY: "has memory use at {observed}, up from {expected} and rising by {detail}",
    checks.STRANGE: "behaves unlike anything in training, most of all in {detail}",
    checks.PEERS: "draws {observed}, where its {detail} job peers imply {expected} ({share})",
    checks.ARCHETYPE: "left all known job patterns: {signal} went from {expected} to {observed}",
    checks.FAN: "has {detail} slowed to {observed}, against an expected {expected} ({share})",
    checks.GPU_HEAT: "has {part} at {observed}, {over} over what its power and inlet explain",
    checks.INLET: "takes in air at {observed}, {over} over what its neighbours imply{detail}",
    checks.CPU_HEAT: "has {part} at {observed}, {over} over what its power and inlet explain",
    checks.UNALLOCATED: "has {signal} at {observed}, where its allocation explains {expected}",
    checks.IDLE_POWER: "draws {observed} with no job, against a usual {expected} ({gap}, {share})",
    checks.JOB_POWER: "draws {observed}, where its parts and load explain {expected} ({share})",
    checks.UNUSED: "has {expected} of its CPUs allocated, and uses {observed}",
    checks.OUTLET: "draws {observed} at its outlets, where its BMC implies {expected} ({share})",
    checks.OUTLIER: "has {detail} of {observed}, against {expected} for its type at the same load",
    checks.RACK_AIR: "takes in air at {observed}, up from {expected} ({gap})",
    checks.RACK_POWER: "draws {observed} at its PDUs, where its BMCs imply {expected} ({share})",
}


def describe(check: Check, subject: str, reading: Reading) -> str:
    """A sentence, without its full stop."""
    unit, gap = unit_of(reading.signal), reading.observed - reading.expected
    predicate = _SENTENCES[check].format(
        signal=reading.signal,
        part=part_name(reading.signal),
        over=_amount(gap, unit),
        detail=reading.detail,
        observed=_amount(reading.observed, unit),
        expected=_amount(reading.expected, unit),
        gap=("+" if gap > 0 else "") + _amount(gap, unit),
        share=f"{gap / reading.expected:+.0%}" if reading.expected else "",
    )
    if check.of_rack:
        return f"Rack {subject} {predicate}" if subject else f"The cluster {predicate}"
    return f"{subject} {predicate}"


def _amount(value: float, unit: str) -> str:
    if math.isnan(value):
        return "an unknown level"
    digits = 0 if abs(value) >= 100 or unit == "%" else 1 if unit or abs(value) > 1 else 2
    return f"{round(value, digits):.10g}{'' if unit in ('%', '') else ' '}{unit}"
