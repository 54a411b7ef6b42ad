"""Whatever a BMC says, discovery ends, and gives only plausible numbers that the BMC gave."""

import json
import math
import re

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from rackwatch.lab.emulator.resources import CHASSIS, REPORTS, SYSTEM, Server
from rackwatch.plugins.redfish.address import Address
from rackwatch.plugins.redfish.client import Missing
from rackwatch.plugins.redfish.crawl import Crawl
from rackwatch.plugins.redfish.discovery import discover
from rackwatch.plugins.redfish.mapping import map_signals
from rackwatch.plugins.redfish.plan import Plan, Snapshot
from rackwatch.plugins.redfish.probing import probe_service
from rackwatch.plugins.redfish.survey import Inventory

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
READINGS = {
    "power_w": 300,
    "cpu1_temp_c": 45,
    "inlet_temp_c": 21,
    "fan1_rpm": 900,
    "cpu_util_pct": 5,
}
FIELDS = """@odata.id Members Name Id Status State Health Reading ReadingUnits Links Chassis Fans
    ContainedBy Contains Temperatures PowerControl PowerWatts SpeedPercent DataSourceUri Sensors
    MetricValues MetricProperty PowerDetail Oem Processors Members@odata.nextLink"""
WORDS = "CPU GPU Inlet Temp Fan 1 2 10 Power Margin PSU VR Exhaust Board Pkg Core é"
scalars = st.one_of(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    st.sampled_from(
        [CHASSIS, SYSTEM, "N/A", "152", "\ud800", "\x1b[2J", "//[", "9" * 400, 10**400]
    ),
)
junk = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(FIELDS.split()), inner, max_size=4)
    ),
    max_leaves=8,
)
names = st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=4).map(" ".join)
temperatures = st.lists(
    st.fixed_dictionaries(
        {
            "Name": names,
            "ReadingCelsius": st.none() | st.integers(-130, 260),
            "Status": st.sampled_from([None, {"State": "Enabled"}, {"State": "Absent"}]),
        }
    ),
    max_size=12,
    unique_by=lambda it: it["Name"],
)


class TreeClient:
    def __init__(self, tree):
        self.tree = tree

    def fetch(self, url):
        if url.rstrip("/") not in self.tree:
            raise Missing("404")
        return json.dumps(self.tree[url.rstrip("/")]).encode()


def healthy_tree():
    server = Server(lambda: READINGS)
    urls = [
        *server._inventory(),
        SYSTEM,
        f"{CHASSIS}/Thermal",
        f"{CHASSIS}/Power",
        f"{REPORTS}/Usage",
    ]
    return {url: server.resource(url) for url in urls}


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for inner in value.values() if isinstance(value, dict) else value:
            yield from containers(inner)


@seeded
@given(st.data())
def test_any_damage_to_a_service_gives_a_plan_and_plausible_values(data):
    tree = healthy_tree()
    spots = [it for body in tree.values() for it in containers(body) if it]
    for _ in range(data.draw(st.integers(1, 6))):
        spot = spots[data.draw(st.integers(0, len(spots) - 1))]
        keys = [*spot, *FIELDS.split()[:20:3]] if isinstance(spot, dict) else range(len(spot))
        spot[data.draw(st.sampled_from(keys))] = data.draw(junk)
    plan = Crawl(TreeClient(tree)).run(lambda crawl: discover(crawl, {}).plan)
    assert msgspec.json.decode(msgspec.json.encode(plan), type=Plan) == plan
    found = probe_service(TreeClient(tree), "", {})
    assert "\\u001b" not in msgspec.json.encode(found).decode()
    for node in found.nodes:
        for signal, value in node.signals.items():
            assert math.isfinite(value) and re.fullmatch(r"[a-z0-9_]+", signal)
            assert value > 0 or (value == 0 and signal.endswith(("rpm", "pct")))


@seeded
@given(temperatures, st.randoms())
def test_each_temperature_comes_from_its_own_live_sensor_in_any_order(sensors, random):
    node = Inventory("node")
    node.see("thermal", {"Temperatures": sensors})
    series = map_signals(node).series
    snapshot = Snapshot({"thermal": {"Temperatures": random.sample(sensors, len(sensors))}})
    by_name = {it["Name"]: it for it in sensors}
    keys = [point.key for it in series.values() for point in it.points]
    assert len(keys) == len(set(keys))
    for it in series.values():
        used = [by_name[point.key] for point in it.points]
        assert 0 < snapshot.value(it) == max(sensor["ReadingCelsius"] for sensor in used) < 127
        assert all(sensor["Status"] != {"State": "Absent"} for sensor in used)
        assert not any(re.search("Margin|PSU|VR", sensor["Name"]) for sensor in used)


@seeded
@given(
    st.lists(st.sampled_from([*"/@:?#\\ \r\n.", "//", "https://", "bmc", "other", "8443"])).map(
        "".join
    )
)
def test_a_link_is_only_ever_a_path_on_the_same_service(link):
    target = Address.parse("https://bmc").target(link)
    assert target is None or re.fullmatch(r"/(?!/)[!-~]*", target)
