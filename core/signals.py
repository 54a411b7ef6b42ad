"""Signal names. Any may be missing, and missing is never zero."""

import re

POWER = "power_w"
CPU_POWER = "cpu_power_w"
MEM_POWER = "mem_power_w"
GPU_POWER = "gpu_power_w"
INLET = "inlet_temp_c"
EXHAUST = "exhaust_temp_c"
CPU_UTIL = "cpu_util_pct"
GPU_UTIL = "gpu_util_pct"
MEM_USED = "mem_used_pct"
CPU_LOAD = "cpu_load"

CPU_TEMP = re.compile(r"cpu\d+_temp_c")
GPU_TEMP = re.compile(r"gpu\d+_temp_c")
FAN = re.compile(r"fan\d+_(rpm|pct)")

# These describe a node rather than measure it. They travel and are stored like any signal.
POWER_ON = "power_on"  # 1 or 0
POWER_LIMIT = "power_limit_w"
CPU_LIMIT = "cpu_limit_c"  # the lowest of the BMC's critical thresholds for these parts
GPU_LIMIT = "gpu_limit_c"
INLET_LIMIT = "inlet_limit_c"
STATUS_SIGNALS = (POWER_ON, POWER_LIMIT, CPU_LIMIT, GPU_LIMIT, INLET_LIMIT)

OUTLET_POWER = "outlet_power_w"  # the sum of the PDU outlets that feed the node

_UNITS = {"w": "W", "c": "C", "rpm": "rpm", "pct": "%"}


def unit_of(signal: str) -> str:
    return _UNITS.get(signal.rpartition("_")[2], "")


def part_name(signal: str) -> str:
    """`cpu2_temp_c` is "CPU 2" to a reader."""
    if signal == INLET:
        return "its inlet"
    part = re.match(r"(cpu|gpu|fan)(\d+)_", signal)
    return f"{'fan' if part[1] == 'fan' else part[1].upper()} {part[2]}" if part else signal
