"""The likely cause of each kind of fault, and the first thing to do about it."""

from typing import NamedTuple

from rackwatch.core.alerts import Kind


class Advice(NamedTuple):
    cause: str
    action: str


ADVICE = {
    Kind.MONITORING: Advice(
        "The management network, the collector, or a firmware change",
        "Check these nodes' management switch and recent BMC updates, then run `rackwatch doctor`.",
    ),
    Kind.RACK_COMMON_MODE: Advice(
        "Cooling or power shared by these nodes",
        "Check the cooling (air handlers, chilled water, rack doors) and the power feeds now; "
        "if heat keeps rising, stop new jobs there.",
    ),
    Kind.SENSOR_DROPOUT: Advice(
        "A hung BMC, its network link, or a failed sensor",
        "Run `rackwatch probe` on the BMC, and reset the BMC if it is hung; jobs are not affected.",
    ),
    Kind.STUCK_SENSOR: Advice(
        "The BMC is serving stale values",
        "Reset the BMC, which leaves jobs running; until then these readings hide real faults.",
    ),
    Kind.FAN_DROP: Advice(
        "A failed fan or fan controller",
        "Drain the node, watch its temperatures, and replace or reseat the fan.",
    ),
    Kind.GPU_THERMAL_RUNAWAY: Advice(
        "A blocked or loose GPU heat sink, or a coolant fault",
        "Drain the node and check that GPU's airflow or cold plate before it throttles.",
    ),
    Kind.COOLING_FAILURE: Advice(
        "Hot air is reaching the front of the node",
        "Look for a missing blanking panel, a blocked inlet or exhaust air leaking forward.",
    ),
    Kind.THERMAL_DRIFT: Advice(
        "A failing heat sink, dried paste or dust",
        "Drain the node after its jobs, then clean it and reseat the heat sink.",
    ),
    Kind.OVERHEAT: Advice(
        "Cooling has failed on this node",
        "Drain the node now, and stop its jobs or power it off if it keeps heating.",
    ),
    Kind.CPU_EXHAUSTION: Advice(
        "A stray process, or a job that escapes its allocation",
        "Find the busy processes with `top` on the node, and end those that belong to no job.",
    ),
    Kind.IDLE_POWER: Advice(
        "Parasitic process or firmware issue",
        "Look for stray CPU or GPU processes; if there are none, reboot the node.",
    ),
    Kind.JOB_EXCESS_POWER: Advice(
        "A failing power supply or voltage regulator",
        "Check the BMC's event log and the supplies, and drain the node after its jobs.",
    ),
    Kind.PEER_DIVERGENCE: Advice(
        "Throttling, a hung rank or a stray process",
        "Compare clocks and processes with another node of the job; one slow node slows them all.",
    ),
    Kind.MEMORY_LEAK: Advice(
        "A process that never frees its memory",
        "Find it with `ps aux --sort=-rss`, and have its job checkpoint before memory runs out.",
    ),
    Kind.ARCHETYPE_DRIFT: Advice(
        "A hung, throttled or hijacked job",
        "Ask the job's owner whether it is still making progress.",
    ),
    Kind.IDLE_ALLOCATION: Advice(
        "A hung job or a forgotten session",
        "Ask the job's owner whether it can be cancelled.",
    ),
    Kind.CROSS_PLANE_DRIFT: Advice(
        "A drifting meter, or an unmonitored load on the PDU",
        "Check what was plugged in or moved, then compare the PDU's display with its reading.",
    ),
    Kind.FLEET_OUTLIER: Advice(
        "A lasting hardware or firmware difference",
        "Compare firmware, BIOS and fan settings with a normal node, and look for a failed part.",
    ),
    Kind.HARDWARE_HEALTH: Advice(
        "A failed part or power feed",
        "Drain the node, read the BMC's event log, and check the part or feed that it names.",
    ),
    Kind.UNEXPLAINED: Advice(
        "Unknown",
        "Look at the node's charts and its BMC's event log, then label this alert true or false.",
    ),
}
