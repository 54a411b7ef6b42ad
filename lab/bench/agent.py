"""What one agent costs its host, with emulated BMCs as slow as real ones.

With RACKWATCH_CAPTURE set to a folder that holds `redfish/v1/index.json`, as DMTF's mockup creator
writes it, each BMC serves that capture.
"""

import json
import os
import random
import re
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from rackwatch.agent.enrolment import pin_certificates
from rackwatch.core.errors import InputError
from rackwatch.core.hostlist import expand
from rackwatch.lab.emulator.rack import EmulatedRack
from rackwatch.lab.emulator.resources import ROOT, Json
from rackwatch.lab.site import Site

REPLY_S = 0.3
SETTLE_S = 20
MEASURE_S = 120
READINGS = {
    "power_w": 420,
    "cpu_power_w": 260,
    "mem_power_w": 40,
    "cpu_util_pct": 80,
    "inlet_temp_c": 21,
    "exhaust_temp_c": 38,
    "cpu1_temp_c": 60,
    "cpu2_temp_c": 58,
    **{f"fan{number}_rpm": 9000 for number in range(1, 13)},
}


def run(large: bool) -> Iterator[tuple[str, str]]:
    hostlist = "n[001-640]" if large else "n[01-64]"
    nodes = expand(hostlist)
    capture = _read_capture(Path(path)) if (path := os.environ.get("RACKWATCH_CAPTURE")) else None
    with (
        TemporaryDirectory() as name,
        EmulatedRack(folder := Path(name), nodes, _readings, account=("reader", "secret")) as bmcs,
        Site(
            folder,
            racks={"r01": {"nodes": hostlist, "bmc": bmcs.bmc_pattern}},
            agent={"redfish": {"username": "reader", "password_file": "password"}},
        ) as site,
    ):
        (folder / "password").write_text("secret")
        for service in bmcs.services.values():
            service.delay_s = REPLY_S
            service.resource = capture.get if capture else service.resource
        pin_certificates(site.config)
        site.start_controller()
        site.start_agent("r01")
        site.wait_for(lambda: all(_polls(bmcs, node) > 2 for node in nodes))
        time.sleep(SETTLE_S)
        pid = site.processes["r01"].pid
        before = _counters(pid, bmcs)
        time.sleep(MEASURE_S)
        seconds, cpu_s, polls, requests = (
            end - start for start, end in zip(before, _counters(pid, bmcs), strict=True)
        )
        peak_kb = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    label = f"agent, {len(nodes)} BMCs at {REPLY_S} s a request"
    yield f"{label}: share of a core", f"{cpu_s / seconds:.1%}"
    yield f"{label}: peak memory", f"{int(peak_kb) * 1024 / 1e6:.0f} MB"
    yield f"{label}: samples a minute", f"{polls / len(nodes) / seconds * 60:.1f}"
    yield f"{label}: requests a sample, with status", f"{requests / polls:.1f}"


def _readings(_node: str) -> dict[str, float]:
    return {signal: value * random.uniform(0.98, 1.02) for signal, value in READINGS.items()}


def _read_capture(folder: Path) -> dict[str, Json]:
    if not (folder / "redfish/v1/index.json").is_file():
        raise InputError(f"{folder} has no redfish/v1/index.json: correct RACKWATCH_CAPTURE")
    return {
        f"/{file.parent.relative_to(folder)}": json.loads(file.read_bytes())
        for file in folder.rglob("index.json")
    }


def _polls(bmcs: EmulatedRack, node: str) -> int:
    """The resource that is read most often is read once in each poll."""
    requests = bmcs.services[node].requests.copy()
    return max((count for (_, path), count in requests.items() if path != ROOT), default=0)


def _counters(pid: int, bmcs: EmulatedRack) -> tuple[float, float, float, float]:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (
        time.monotonic(),
        (int(user) + int(system)) / os.sysconf("SC_CLK_TCK"),
        sum(_polls(bmcs, node) for node in bmcs.servers),
        sum(service.requests.total() for service in bmcs.services.values()),
    )
