"""How signals, kinds, numbers and times read on a page."""

import math
import re
from datetime import UTC, datetime

from rackwatch.core import signals
from rackwatch.core.jobs import NodeState

_ACRONYMS = re.compile(r"\b(cpu|gpu|pdu|bmc|lstm|ii|iii|(?<=phase )i)(?=\b|\d)")
_SIGNAL_NAMES = {
    signals.POWER: "Input power",
    signals.MEM_POWER: "Memory power",
    signals.MEM_USED: "Memory in use",
    signals.CPU_UTIL: "CPU use",
    signals.GPU_UTIL: "GPU use",
    signals.CPU_LOAD: "Load average",
}
PHASES = ("I · statistics", "II · jobs and peers", "III · physics")
NODE_STATES = {
    NodeState.UNKNOWN: "reporting",  # with no job context, a node is never called idle
    NodeState.IN_SERVICE: "idle",
    NodeState.DRAINED: "drained",
    NodeState.DOWN: "down",
    NodeState.BOOTING: "booting",
    NodeState.COMPLETING: "completing",
    NodeState.POWER_SAVING: "power saving",
}


def phrase(name: str) -> str:
    """`gpu_thermal_runaway` as `GPU thermal runaway`."""
    text = _ACRONYMS.sub(lambda found: found[0].upper(), name.replace("_", " "))
    return text[:1].upper() + text[1:]


def signal_name(signal: str) -> str:
    stem = signal.rpartition("_")[0] if signals.unit_of(signal) else signal
    stem = re.sub(r"(?<=[a-z])(\d+)", r" \1", re.sub(r"_temp$", "_temperature", stem))
    return _SIGNAL_NAMES.get(signal) or phrase(stem)


def unit_name(unit: str) -> str:
    return "°C" if unit == "C" else unit


def reading(value: float | None, signal: str) -> str:
    if value is None or not math.isfinite(value):
        return "\N{EN DASH}"
    unit = signals.unit_of(signal)
    if unit == "W" and abs(value) >= 10_000:
        value, unit = (value / 1e6, "MW") if abs(value) >= 1e6 else (value / 1e3, "kW")
    digits = {"W": 0, "rpm": 0, "%": 0, "MW": 2}.get(unit, 1)
    return f"{value:,.{digits}f}\N{NO-BREAK SPACE}{unit_name(unit)}".strip()


def moment(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def in_natural_order(name: str) -> list[str]:
    """A sort key under which `r2` comes before `r10`."""
    return [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
