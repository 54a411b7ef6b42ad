"""One cause is one alert, from its first sign to its recovery."""

from dataclasses import replace

import numpy as np
import pytest
from support.clusters import Watch, at, bend, during, keep, scripted, simulate, watch

from rackwatch.core.alerts import BlindSpot, Event, Kind, Tier
from rackwatch.lab.simulator.scenario import Fault

RACK = simulate(scripted(hours=12))
ROOM = [  # four racks of eight
    replace(minute, pdu_power_w={})
    for minute in simulate(scripted(nodes=32, rack_size=8, gpu_share=0, hours=8))
]
NODES = ROOM[0].fleet.nodes


def warmer(minutes, start_min, nodes):
    names = ("inlet_temp_c", "exhaust_temp_c", "cpu1_temp_c", "cpu2_temp_c")
    return bend(minutes, start_min, 999, nodes, **dict.fromkeys(names, lambda c: c + 6))


def slow_fan(minutes, start_min, end_min, nodes=("c08",)):
    return bend(minutes, start_min, end_min, nodes, fan2_rpm=lambda rpm: rpm * 0.25)


def silent(minutes, start_min, end_min, nodes):
    return bend(minutes, start_min, end_min, nodes, **dict.fromkeys(minutes[0].signals, np.nan))


def test_a_warm_rack_is_one_incident():
    (page,) = watch(warmer(ROOM, 360, NODES[8:16])).pages
    assert (page.kind, page.scope, page.racks) == (Kind.RACK_COMMON_MODE, "rack", ("r02",))
    assert page.nodes == NODES[8:16]


@pytest.mark.parametrize("stagger_min", [0, 5])
def test_a_warm_room_is_one_incident(stagger_min):
    minutes = ROOM
    for rack in range(4):
        minutes = warmer(minutes, 360 + rack * stagger_min, NODES[8 * rack : 8 * rack + 8])
    (page,) = watch(minutes).pages
    assert (page.kind, page.scope, page.nodes) == (Kind.RACK_COMMON_MODE, "cluster", NODES)
    assert page.tier is Tier.CRITICAL and page.summary.startswith("32 nodes across the cluster")


def test_one_finding_on_scattered_nodes_is_one_group():
    nodes = NODES[7::8]
    (page,) = watch(slow_fan(ROOM, 360, 999, nodes)).pages
    assert (page.kind, page.scope, page.nodes) == (Kind.FAN_DROP, "group", nodes)


def test_unrelated_faults_page_apart():
    minutes = warmer(slow_fan(ROOM, 360, 999, ["c08"]), 360, ["c20"])
    assert sorted(watch(minutes).said) == [
        (Kind.COOLING_FAILURE, ("c20",)),
        (Kind.FAN_DROP, ("c08",)),
    ]


def test_a_warm_rack_does_not_hide_a_failed_fan_in_it():
    minutes = slow_fan(warmer(ROOM, 300, NODES[8:16]), 400, 999, ["c12"])
    assert [kind for kind, _ in watch(minutes).said] == [Kind.RACK_COMMON_MODE, Kind.FAN_DROP]


def test_what_a_warm_room_took_in_pages_if_it_outlasts_it():
    minutes = bend(ROOM, 200, 290, NODES, inlet_temp_c=lambda celsius: celsius + 6)
    minutes = during(minutes, 250, 999, lambda m: replace(m, failed_parts={"c12": ("DIMM 3",)}))
    room, part = watch(minutes).pages
    assert (part.kind, part.nodes, part.parent) == (Kind.HARDWARE_HEALTH, ("c12",), None)
    assert part.raised_at >= room.end


def test_a_warm_room_does_not_hide_a_stray_process():
    stray = Fault(Kind.CPU_EXHAUSTION, 20, 400, 999)
    minutes = simulate(scripted(stray, nodes=32, rack_size=8, gpu_share=0, hours=8))
    assert watch(warmer(minutes, 300, NODES)).said[1:] == [(Kind.CPU_EXHAUSTION, ("c21",))]


def test_a_silent_rack_is_one_monitoring_alert():
    assert watch(silent(ROOM, 300, 999, NODES[:8])).said == [(Kind.MONITORING, NODES[:8])]


def test_a_blind_spot_explains_its_silent_nodes_and_recovers():
    spots = (BlindSpot("agent:r01", "The agent is silent.", "Start it.", NODES[:8]),)
    minutes = silent(ROOM, 200, 400, NODES[:8])
    (page,) = watch(during(minutes, 205, 400, lambda m: replace(m, blind_spots=spots))).pages
    assert (page.kind, page.scope, page.summary) == (Kind.MONITORING, "rack", spots[0].summary)
    assert (page.raised_at, page.end) == (at(205), at(400))


def test_a_consequence_that_passes_a_hard_limit_worsens_the_page():
    minutes = bend(slow_fan(RACK, 300, 999), 340, 999, ["c08"], cpu1_temp_c=99)
    seen = watch(minutes)
    (page,) = seen.pages
    assert (page.kind, page.tier, page.hard_limit) == (Kind.FAN_DROP, Tier.CRITICAL, True)
    (worse,) = [change.alert for change in seen.changes if change.event is Event.WORSENED]
    assert "past its limit" in worse.summary


def test_flapping_is_one_alert():
    minutes = RACK
    for start_min in range(300, 540, 40):
        minutes = slow_fan(minutes, start_min, start_min + 20)
    (page,) = watch(minutes).pages
    assert page.end == at(520)


def test_a_fault_that_returns_after_recovery_pages_again():
    first, second = watch(slow_fan(slow_fan(RACK, 300, 360), 540, 600)).pages
    assert (first.end, second.end) == (at(360), at(600))


def test_missing_data_is_not_recovery():
    (page, *_) = watch(silent(slow_fan(RACK, 300, 999), 360, 999, ["c08"])).pages
    assert (page.kind, page.end) == (Kind.FAN_DROP, None)


def test_a_gap_in_the_minutes_is_not_recovery():
    minutes = [m for m in slow_fan(RACK, 300, 999) if not at(360) < m.time < at(600)]
    (page,) = watch(minutes).pages
    assert page.end is None


def test_a_lasting_fault_is_not_learnt_as_normal():
    (page,) = watch(simulate(scripted(Fault(Kind.IDLE_POWER, 7, 300, 9999), hours=48))).pages
    assert (page.kind, page.end) == (Kind.IDLE_POWER, None)


def test_a_removed_nodes_alert_closes_and_the_others_stay():
    minutes = warmer(slow_fan(RACK, 300, 999), 300, ["c10"])
    rest = [node for node in RACK[0].fleet.nodes if node != "c08"]
    minutes = during(minutes, 400, 999, lambda m: replace(keep(m, rest), pdu_power_w={}))
    assert {page.nodes: page.end is None for page in watch(minutes).pages} == {
        ("c08",): False,
        ("c10",): True,
    }


def test_a_new_node_pages_nothing_and_keeps_the_others_baselines():
    minutes = [replace(m, pdu_power_w={}) for m in slow_fan(RACK, 305, 999)]
    early = RACK[0].fleet.nodes[:-3][::-1]
    seen = watch(during(minutes, 0, 300, lambda minute: keep(minute, early)))
    assert seen.said == [(Kind.FAN_DROP, ("c08",))]
    assert seen.pages[0].raised_at <= at(320)


def test_a_new_signal_pages_nothing():
    few = ("power_w", "inlet_temp_c", "cpu1_temp_c", "cpu_load")
    assert not watch(during(RACK, 0, 300, lambda minute: keep(minute, signals=few))).pages


def test_a_signal_that_leaves_every_node_is_one_page():
    rest = [name for name in RACK[0].signals if name != "fan1_rpm"]
    seen = watch(during(RACK, 300, 999, lambda minute: keep(minute, signals=rest)))
    assert seen.said == [(Kind.MONITORING, RACK[0].fleet.nodes)]


def test_traces_follow_an_open_alert():
    seen = Watch().run(slow_fan(RACK, 300, 999)[:70])
    (page,) = seen.pages
    (trace,) = [trace for trace in seen.pipeline.traces() if trace.alert_id == page.id]
    assert (trace.signal, trace.time) == ("fan2_rpm", RACK[69].time)
    assert trace.observed == pytest.approx(trace.expected / 4, rel=0.2)
