"""Every reading of every captured device, with no settings."""

import json
import re

import pytest
from click.testing import CliRunner
from support import needs
from support.devices import make_rack, sushy

from rackwatch.agent.devices import devices_of
from rackwatch.cli.main import main
from rackwatch.plugins.redfish.mapping import map_signals
from rackwatch.plugins.redfish.pdu import metered
from rackwatch.plugins.redfish.plan import Snapshot
from rackwatch.plugins.redfish.survey import Inventory

ORDINARY = [
    "dell-r750-idrac9-fw7",
    "dmtf-rackmount1",
    "dmtf-telemetry",
    "gigabyte-h262-ami",
    "hpe-dl380a-gen12-ilo7",
    "hpe-dl385-ilo5",
    "lenovo-sr670v2-xcc",
    "openbmc-stock-off",
    "supermicro-821ge-h100",
    "supermicro-x10",
]
OTHERS = ["cray-ex425", "dmtf-bladed", "nvidia-dgx-h100", "nvidia-gb200", "supermicro-gb300"]
PATTERNS = {
    "system_power_w": "power_w",
    "inlet_temp_c": "inlet_temp_c",
    "exhaust_temp_c": "exhaust_temp_c",
    "cpu_temp_c": r"cpu\d+_temp_c",
    "gpu_temp_c": r"gpu\d+_temp_c",
    "fans": r"fan\d+_(rpm|pct)",
    "enclosure_fans": r"enclosure_fan\d+_rpm",
    "probable_gpu_temp_c": r"pcie\d+_temp_c",
}


def capture(name):
    folder = needs.data(f"redfish/{name}")
    return folder, json.loads((folder / "expected.json").read_text())


def probe(url):
    result = CliRunner().invoke(main, ["probe", url, "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def assert_matches(signals, expected):
    for field, wanted in (
        {k: v for k, v in expected.items() if k in PATTERNS} | expected["extra"]
    ).items():
        wanted = wanted if isinstance(wanted, list) else [wanted] if wanted else []
        got = {
            name: v for name, v in signals.items() if re.fullmatch(PATTERNS.get(field, field), name)
        }
        if wanted and field not in PATTERNS:  # given by part, where the signal is for all of them
            total = sum(it["value"] for it in wanted)
            assert got == {field: pytest.approx(total / len(wanted) if "pct" in field else total)}
            continue
        assert len(got) == len(wanted), field
        if field == "fans":
            assert sorted(got.values()) == sorted(it["value"] for it in wanted)
            assert {name[-3:] for name in got} == {
                "rpm" if it["unit"] == "RPM" else "pct" for it in wanted
            }
            continue
        for value, it in zip(got.values(), wanted, strict=True):
            assert value in [option["value"] for option in (it, *it.get("also_acceptable", []))], (
                field
            )


@pytest.mark.parametrize("name", ORDINARY + OTHERS)
def test_probe_and_agent_read_what_is_expected(name, tmp_path):
    folder, expected = capture(name)
    with sushy(folder) as url:
        found = probe(url)
        names = [f"n{number}" for number in range(len(found["nodes"]))]
        rack = make_rack(tmp_path, {"sample_interval_s": 30}, nodes=",".join(names), bmc=url)
        (bmc,) = devices_of(rack)
        while bmc.read().pending:
            pass
        later_minute = {node_name: {} for node_name in names}
        for _ in range(2):
            rack.clock.advance(30)
            reading = bmc.read()
            for node_name, signals in reading.signals.items():
                later_minute[node_name] |= signals
    if "nodes" in expected:
        assert [node["id"] for node in found["nodes"]] == list(expected["nodes"])
    wanted = expected.get("nodes", {"only": expected}).values()
    for node_name, node, its in zip(names, found["nodes"], wanted, strict=True):
        assert_matches(node["signals"], its)
        assert node["sources"].keys() == node["signals"].keys()
        assert later_minute[node_name] == node["signals"] | node["status"]
        health = expected["system_health"][node["id"]]
        assert node["status"]["power_on"] == (health["power_state"] == "On")
        assert reading.failed_parts[node_name] == ()
        assert node["critical_parts"] or health["health"] != "Critical"
    # At half a second a request, the largest machines still fit in one sampling interval.
    assert found["requests_per_poll"] <= (4 if name in ORDINARY else 30)


def test_pdu():
    folder, expected = capture("dmtf-pdu")
    with sushy(folder) as url:
        found = probe(url)
        (plain,) = probe(f"{url}/redfish/v1/Chassis/PDU/Sensors/PDUPower")["pdus"]
    (pdu,) = found["pdus"]
    assert found["nodes"] == []
    assert pdu["power_w"] == expected["pdu_total_w"]["value"]
    assert pdu["outlets"] == {it["name"]: it["value"] for it in expected["pdu_outlets_w"]}
    assert plain["power_w"] == 2734.8


def resources(folder):
    return {
        f"/{path.parent.relative_to(folder)}": json.loads(path.read_text())
        for path in folder.rglob("index.json")
    }


@pytest.mark.parametrize("name", ["partial-dell-c6420", "partial-dell-c6615"])
def test_partial_server(name):
    folder, expected = capture(name)
    bodies, node = resources(folder), Inventory("node")
    for url, body in bodies.items():
        node.see(url, body)
    series = map_signals(node).series
    assert_matches({name: Snapshot(bodies).value(it) for name, it in series.items()}, expected)


@pytest.mark.parametrize("name", ["partial-pdu-enlogic", "partial-pdu-raritan"])
def test_partial_pdu(name):
    folder, expected = capture(name)
    bodies = resources(folder)
    for it in [*expected["pdu_outlets_w"], *expected["extra"].values()]:
        assert Snapshot(bodies).value(metered({it["url"]: bodies[it["url"]]})) == it["value"]
