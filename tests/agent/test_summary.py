import math

import pytest
from support.devices import make_rack, wait_for
from support.receiver import cells

from rackwatch.agent.polling import Polling
from rackwatch.agent.summary import Summariser
from rackwatch.core.clock import Clock
from rackwatch.plugins.source import Blind, Gap, Reading

PDUS = {
    "left": {"address": "https://127.0.0.1:1", "outlets": {1: "c1", 2: "c2"}},
    "right": {"address": "https://127.0.0.1:2", "outlets": {1: "c1", 2: "c2"}},
}


@pytest.fixture
def rack(tmp_path):
    return make_rack(tmp_path, nodes="c[1-2]", bmc="https://127.0.0.1:1/{node}", pdus=PDUS)


def summarise(rack, *readings):
    summariser = Summariser(rack)
    for precedence, reading in readings:
        summariser.add(precedence, reading)
    rack.clock.advance(60)
    (minute,) = summariser.close(())
    return minute


def test_mean_minimum_maximum_and_count(rack):
    samples = [
        {"c1": {"power_w": watts}, "stranger": {"x": 1}}
        for watts in (100, 200, math.nan, 600, 1e39)
    ]
    minute = summarise(rack, *((0, Reading(signals=it)) for it in samples))
    assert (minute.time, minute.nodes) == (rack.clock.now(), ("c1", "c2"))
    assert cells(minute) == {("c1", "power_w"): (300, 100, 600, 3)}


def test_a_signal_keeps_to_the_later_source(rack):
    readings = [(turn, Reading(signals={"c1": {"cpu_util_pct": 10 + turn}})) for turn in (0, 1, 0)]
    assert cells(summarise(rack, *readings)) == {("c1", "cpu_util_pct"): (11, 11, 11, 1)}


def test_a_nodes_outlets_add_up_only_when_all_were_read(rack):
    left = Reading(pdu_power_w={"left": 900}, outlet_power_w={"left": {"1": 150, "2": 100}})
    minute = summarise(rack, (0, left), (1, Reading(outlet_power_w={"right": {"1": 160}})))
    assert minute.pdu_power_w == {"left": 900, "right": None}
    assert cells(minute) == {("c1", "outlet_power_w"): (310, 310, 310, 1)}


@pytest.mark.parametrize(("jump_s", "ended"), [(86400, [60, 86400]), (-86400, [-86400])])
def test_a_jump_of_the_clock_invents_no_minutes(rack, jump_s, ended):
    summariser, start = Summariser(rack), rack.clock.now()
    summariser.add(0, Reading(signals={"c1": {"power_w": 100}}))
    rack.clock.advance(jump_s)
    assert [minute.time - start for minute in summariser.close(())] == ended


class Scripted:
    def __init__(self, name, nodes, error=None):
        self.name, self.nodes, self.error, self.reads = name, nodes, error, 0

    def read(self):
        self.reads += 1
        if self.error:
            raise self.error
        return Reading()

    def close(self):
        pass


def blind_spots_by_minute(tmp_path, devices):
    rack = make_rack(tmp_path, clock=Clock(speed=2000), nodes="c[1-4]", sources={"other": None})
    polling = Polling(rack, devices, lambda *_: None)
    wait_for(lambda: all(device.reads > 1 for device in devices))
    polling.stop(wait_s=60)
    return [{it.key: it for it in polling.close_minute()} for _ in range(12)]


def test_one_cause_is_one_blind_spot(tmp_path):
    refused = Blind("bmc-login", "Refused.", "Mend it.")
    devices = [Scripted(node, (node,), refused) for node in ("c1", "c2")]
    assert blind_spots_by_minute(tmp_path, devices)[0]["bmc-login"].nodes == ("c1", "c2")


def test_a_silent_rack_is_told_after_five_minutes_even_if_a_source_is_faulty(tmp_path):
    devices = [Scripted("c1", ("c1",), Gap()), Scripted("c2", ("c2",), KeyError())]
    minutes = blind_spots_by_minute(tmp_path, devices)
    assert [set(it) for it in minutes[4:6]] == [set(), {"devices-silent"}]


def test_a_silent_pdu_is_told_after_ten_minutes(tmp_path):
    minutes = blind_spots_by_minute(tmp_path, [Scripted("c1", ("c1",)), Scripted("a", (), Gap())])
    assert [set(it) for it in minutes[9:11]] == [set(), {"device-unreachable"}]
    assert "a of rack r1" in minutes[10]["device-unreachable"].summary
