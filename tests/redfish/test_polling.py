"""A BMC over time: its plan, its power state and its parts."""

import math

import pytest

from rackwatch.lab.emulator.resources import CHASSIS, PDU
from rackwatch.plugins.source import Blind, Gap


def discoveries(bench):
    return bench.gets("/Systems")


def test_it_is_discovered_once_even_across_restarts(bench):
    bench.run(minutes=12)
    bench.start()
    heard = bench.gets()
    bench.run(minutes=20)
    assert discoveries(bench) == 1
    assert bench.gets() - heard <= 80 * 2 + 15


def test_a_damaged_plan_is_made_again(bench):
    bench.read()
    (plan,) = (bench.folder / "state/plans").iterdir()
    plan.write_bytes(plan.read_bytes()[:50])
    bench.start()
    assert bench.signals()["power_w"] == 300


def test_new_firmware_is_discovered_again(bench):
    assert bench.read().firmware == {"c1": "1.0.0"}
    bench.server.firmware = "2.0.0"
    bench.readings["gpu1_temp_c"] = 50
    reading = bench.run(minutes=11)
    assert (reading.firmware["c1"], reading.signals["c1"]["gpu1_temp_c"]) == ("2.0.0", 50)
    assert discoveries(bench) == 2


def test_a_series_keeps_to_its_sensor_when_the_list_shifts(bench):
    bench.readings |= {"cpu2_temp_c": 70, "fan2_rpm": 7000}
    bench.read()
    del bench.readings["cpu1_temp_c"]
    bench.readings |= {"fan1_rpm": 0, "inlet_temp_c": 0, "power_w": math.nan}
    assert bench.signals() == {"cpu2_temp_c": 70, "fan1_rpm": 0, "fan2_rpm": 7000, "power_on": 1}


def test_thresholds_and_the_power_cap_travel(bench):
    limits = {"cpu_limit_c": 95, "inlet_limit_c": 42, "power_limit_w": 800}
    bench.readings |= limits
    assert bench.signals().items() >= limits.items()
    del bench.readings["power_limit_w"]
    assert "power_limit_w" not in bench.signals()


def test_switching_off_is_told_in_the_same_poll(bench):
    bench.run(minutes=1)
    bench.readings |= {"power_on": 0, "power_w": 12, "fan1_rpm": 0}
    assert bench.signals() == {"power_on": 0, "power_w": 12, "inlet_temp_c": 21}
    bench.readings |= {"power_on": 1, "power_w": 200, "fan1_rpm": 5000}
    assert bench.signals()["fan1_rpm"] == 5000


def test_a_node_that_was_off_at_enrolment_gains_its_sensors(bench):
    running = dict(bench.readings)
    bench.readings = {"power_on": 0, "inlet_temp_c": 21}
    bench.run(minutes=30)
    bench.readings = running
    assert bench.run(minutes=6).signals["c1"] == running | {"power_on": 1}


def test_a_sensor_that_wakes_later_is_taken_in(bench):
    bench.readings["gpu1_temp_c"] = math.nan
    bench.run(minutes=8)
    assert discoveries(bench) == 1
    bench.readings["gpu1_temp_c"] = 40
    assert bench.run(minutes=6).signals["c1"]["gpu1_temp_c"] == 40


def test_a_resource_that_fails_in_discovery_is_looked_for_again(bench):
    whole = bench.service.resource

    def without_power(path):
        if path == f"{CHASSIS}/Power":
            raise ConnectionError
        return whole(path)

    bench.service.resource = without_power
    assert "power_w" not in bench.signals()
    bench.service.resource = whole
    assert bench.run(minutes=6).signals["c1"]["power_w"] == 300
    bench.service.resource = without_power
    assert bench.signals().keys() == {"inlet_temp_c", "cpu1_temp_c", "fan1_rpm", "power_on"}


def test_only_parts_that_fail_after_enrolment_are_reported(bench, caplog):
    bench.server.failed_parts = {"PSU 2", "System"}
    assert bench.run(minutes=3).failed_parts == {"c1": ()}
    bench.server.failed_parts |= {"Fan 1", "Memory"}
    assert bench.run(minutes=3).failed_parts == {"c1": ("Fan 1", "Memory")}
    bench.start()
    assert bench.read().failed_parts == {"c1": ("Fan 1", "Memory")}
    assert caplog.text.count("PSU 2 is Critical at enrolment") == 1
    bench.server.failed_parts = set()
    assert bench.run(minutes=3).failed_parts == {"c1": ()}
    bench.server.failed_parts = {"PSU 2", "System"}
    assert bench.run(minutes=3).failed_parts == {"c1": ("PSU 2",)}


def test_a_site_can_override_add_and_drop_signals(bench):
    bench.read()
    wanted = {
        "exhaust_temp_c": "cpu? temp",
        "front_c": f"{CHASSIS}/Thermal#/Temperatures/0/ReadingCelsius",
        "fan1_rpm": None,
    }
    bench.start(signals=wanted)
    signals = bench.signals()
    assert (signals["exhaust_temp_c"], signals["front_c"], "fan1_rpm" in signals) == (45, 21, False)


def test_two_nodes_cannot_share_one_system(bench):
    bench.config["nodes"] = "c[1-2]"
    with pytest.raises(Blind, match="do not match"):
        bench.read()


@pytest.mark.parametrize("resource", ["", PDU, f"{PDU}/Metrics"])
def test_a_pdu_gives_its_total(bench, resource):
    bench.config["pdus"] = {"a": {"address": bench.rack.pdu_address + resource}}
    with pytest.raises(Gap):
        bench.read()
    bench.rack.pdu.watts = lambda: 4200
    assert bench.read().pdu_power_w == {"a": 4200}
    bench.rack.pdu.watts = lambda: None
    assert bench.read().pdu_power_w == {}


def test_only_mapped_outlets_are_polled(bench, caplog):
    bench.rack.pdu.watts, bench.rack.pdu.outlets = (
        lambda: 900,
        lambda: {"A1": 310, "A2": 0, "A3": 5},
    )
    outlets = {"A1": "c1", "A2": "c1", "Z9": "c1"}
    bench.config["pdus"] = {"a": {"address": bench.rack.pdu_address, "outlets": outlets}}
    assert bench.read().outlet_power_w == {"a": {"A1": 310, "A2": 0}}
    bench.run(minutes=5)
    asked = bench.rack.services["pdu"].requests
    assert asked["GET", f"{PDU}/Outlets/A3"] == 1
    assert 6 <= asked["GET", f"{PDU}/Outlets/A1"] <= 8
    assert "no metered outlet Z9" in caplog.text
