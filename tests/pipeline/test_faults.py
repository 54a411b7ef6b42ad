"""A fault pages once, under its own name. Ordinary life does not."""

from dataclasses import replace

import numpy as np
import pytest
from support.clusters import JOBS, at, bend, during, scripted, simulate, watch

from rackwatch.core.alerts import Kind, Tier
from rackwatch.core.jobs import Maintenance, NodeState
from rackwatch.lab.simulator.scenario import Fault, Scenario, ScriptedJob
from rackwatch.models.training.faults import FAULT_KINDS

QUIET = scripted()
FANS = [f"fan{number}_rpm" for number in (1, 2, 3, 4)]
# Each kind's node, and how many minutes its fault lasts. Archetypes need a trained bundle.
PLACES = {
    Kind.IDLE_POWER: (7, 120),
    Kind.PEER_DIVERGENCE: (2, 120),
    Kind.COOLING_FAILURE: (7, 90),
    Kind.SENSOR_DROPOUT: (4, 120),
    Kind.FAN_DROP: (5, 90),
    Kind.THERMAL_DRIFT: (5, 720),
    Kind.JOB_EXCESS_POWER: (5, 120),
    Kind.STUCK_SENSOR: (1, 200),
    Kind.GPU_THERMAL_RUNAWAY: (10, 90),
    Kind.RACK_COMMON_MODE: (0, 90),
    Kind.CROSS_PLANE_DRIFT: (0, 180),
    Kind.MEMORY_LEAK: (4, 420),
    Kind.CPU_EXHAUSTION: (8, 90),
}


def in_state(minutes, start_min, end_min, node, state):
    def change(minute):
        states = minute.states.copy()
        states[minute.fleet.row[node]] = state
        return replace(minute, states=states)

    return during(minutes, start_min, end_min, change)


@pytest.mark.parametrize("kind", [kind for kind in FAULT_KINDS if kind != Kind.ARCHETYPE_DRIFT])
def test_each_kind_pages_once_and_recovers(kind):
    row, length = PLACES[kind]
    minutes = simulate(scripted(Fault(kind, row, 360, 360 + length), hours=10 + length / 60))
    fleet, seen = minutes[0].fleet, watch(minutes)
    nodes = fleet.nodes if FAULT_KINDS[kind].of_rack else (fleet.nodes[row],)
    assert seen.said == [(kind, nodes)]
    (page,) = seen.pages
    assert at(360) <= page.raised_at <= at(360 + length)
    assert page.end is not None


def test_an_idle_node_that_draws_130_w_more_is_critical():
    minutes = simulate(scripted(hours=5, cadence_min=1))
    (page,) = watch(bend(minutes, 240, 300, ["c08"], power_w=lambda watts: watts + 130)).pages
    assert (page.kind, page.tier, page.nodes) == (Kind.IDLE_POWER, Tier.CRITICAL, ("c08",))
    assert page.critical_at <= at(260) and not page.jobs
    assert page.evidence[0].observed - page.evidence[0].expected == pytest.approx(130, abs=15)
    assert "c08" in page.summary and page.attribution


def test_a_gpu_jobs_power_burst_raises_nothing():
    burst = ScriptedJob((11,), 240, 280, "training")
    minutes = simulate(scripted(hours=5.5, cadence_min=1, jobs=(*JOBS, burst)))
    watts = [minute.values[11, minute.signals.index("power_w")] for minute in minutes]
    assert max(watts) > 2 * watts[0]
    assert not [alert for alert in watch(minutes).alerts.values() if "g02" in alert.nodes]


def test_a_page_names_the_job_only_in_its_jobs():
    (page,) = watch(simulate(scripted(Fault(Kind.PEER_DIVERGENCE, 2, 360, 480)))).pages
    assert [job.job_id for job in page.jobs] == ["1000"]
    words = [page.summary, page.action, *(evidence.text for evidence in page.evidence)]
    assert not any(page.jobs[0].user in text for text in words)


def test_a_hard_limit_is_critical_from_the_first_minutes():
    minutes = bend(simulate(scripted(hours=0.2, cadence_min=1)), 0, 99, ["c03"], cpu1_temp_c=99)
    (page,) = watch(minutes).pages
    assert (page.kind, page.tier, page.hard_limit) == (Kind.OVERHEAT, Tier.CRITICAL, True)
    assert page.raised_at <= at(3)


def test_the_bmcs_own_limit_comes_before_the_default():
    def with_limit(minute):
        limits = np.full((12, 1), 105, np.float32)
        values = np.concatenate([minute.values, limits], axis=1)
        return replace(minute, signals=(*minute.signals, "cpu_limit_c"), values=values)

    minutes = map(with_limit, simulate(scripted(hours=0.2, cadence_min=1)))
    minutes = bend(minutes, 0, 99, ["c03"], cpu1_temp_c=99)
    minutes = bend(minutes, 0, 99, ["c08"], cpu1_temp_c=107)
    assert watch(minutes).said == [(Kind.OVERHEAT, ("c08",))]


@pytest.mark.parametrize("celsius", [110, 255, -128])
def test_one_wild_reading_does_not_page(celsius):
    assert not watch(bend(simulate(QUIET), 300, 305, ["c03"], cpu1_temp_c=celsius)).pages


def test_a_failed_part_pages_until_it_is_replaced():
    failed = {"c02": ("PSU 2",)}
    minutes = during(simulate(QUIET), 100, 300, lambda m: replace(m, failed_parts=failed))
    (page,) = watch(minutes).pages
    assert (page.kind, page.tier, page.nodes) == (Kind.HARDWARE_HEALTH, Tier.CRITICAL, ("c02",))
    assert "PSU 2" in page.summary and page.end == at(300)


@pytest.mark.parametrize(("node", "pages"), [("c06", 1), ("c08", 0)])
def test_losing_power_pages_only_under_a_job(node, pages):
    off = {"power_on": 0, "power_w": 12, "cpu1_temp_c": np.nan} | dict.fromkeys(FANS, 0)
    minutes = [replace(minute, pdu_power_w={}) for minute in simulate(QUIET)]
    seen = watch(bend(minutes, 300, 600, [node], **off))
    assert seen.said == [(Kind.HARDWARE_HEALTH, (node,))] * pages


@pytest.mark.parametrize("state", [s for s in NodeState if s is not NodeState.IN_SERVICE])
def test_a_node_out_of_service_is_never_idle(state):
    burn_in = simulate(scripted(Fault(Kind.CPU_EXHAUSTION, 8, 300, 420), hours=8))
    assert not watch(in_state(burn_in, 295, 425, "c09", state)).pages


def test_a_drained_node_still_gets_hardware_checks():
    minutes = simulate(scripted(Fault(Kind.FAN_DROP, 8, 300, 420), hours=8))
    seen = watch(in_state(minutes, 200, 480, "c09", NodeState.DRAINED))
    assert seen.said == [(Kind.FAN_DROP, ("c09",))]


def test_maintenance_is_not_judged_and_starts_a_new_regime():
    window = (Maintenance(at(240), at(360), ("c08",)),)
    minutes = during(simulate(QUIET), 240, 360, lambda m: replace(m, maintenance=window))
    minutes = [replace(minute, pdu_power_w={}) for minute in minutes]
    minutes = bend(minutes, 250, 350, ["c08"], **dict.fromkeys(FANS, 500))
    minutes = bend(minutes, 350, 600, ["c08"], inlet_temp_c=lambda celsius: celsius + 4)
    assert not watch(minutes).pages


def test_a_missing_pdu_or_member_pauses_the_rack_check():
    minutes = during(simulate(QUIET), 240, 330, lambda m: replace(m, pdu_power_w={}))
    assert not watch(bend(minutes, 400, 425, ["c06", "g01"], power_w=np.nan)).pages


@pytest.mark.parametrize(("load", "bmc_only"), [(0.15, False), (0.7, True)])
def test_ordinary_life_pages_nothing(load, bmc_only):
    """Login nodes, reboots, power saving, burn-ins, a power cap, new firmware and a busy queue."""
    scenario = Scenario(
        nodes=24, days=4, load=load, cadence_min=5, fault_rate=0, seed=7, bmc_only=bmc_only
    )
    minutes = simulate(scenario)
    assert len({int(state) for minute in minutes for state in minute.states}) >= 4
    assert [page.summary for page in watch(minutes).pages] == []
