"""Whatever the minutes hold, `step` and `traces` go on, and their changes stay coherent."""

import os
import re
from dataclasses import replace

import numpy as np
import pytest
from support.clusters import (
    SETTINGS,
    Watch,
    bend,
    during,
    keep,
    new_pipeline,
    scripted,
    simulate,
    watch,
)

from rackwatch.core.alerts import BlindSpot, Kind
from rackwatch.core.jobs import Job, Maintenance, NodeState
from rackwatch.lab.simulator.scenario import Fault, Scenario
from rackwatch.models.bundle import Bundle
from rackwatch.models.minute import Fleet
from rackwatch.models.pipeline import Pipeline

QUIET = simulate(scripted(hours=6))
SEEDS = int(os.environ.get("RACKWATCH_SEEDS", 8))


def nameless(minute):
    size = len(minute.fleet.nodes)
    fleet = Fleet(minute.fleet.nodes, ("",) * size, ("",) * size, (0,) * size)
    return replace(minute, fleet=fleet, pdu_power_w={})


def filled(value):
    return lambda minute: replace(minute, values=np.full_like(minute.values, value))


DEGENERATE = {
    "one node": lambda minute: keep(minute, ["c06"]),
    "one signal": lambda minute: keep(minute, signals=["power_w"]),
    "no signal": lambda minute: keep(minute, signals=[]),
    "no racks": nameless,
    "no jobs": lambda minute: replace(minute, jobs=(), states=0 * minute.states),
    "all missing": filled(np.nan),
    "all infinite": filled(np.inf),
}


@pytest.mark.parametrize("name", DEGENERATE)
def test_a_healthy_but_degenerate_cluster_pages_nothing(name):
    assert not watch(map(DEGENERATE[name], QUIET)).pages


@pytest.mark.parametrize("cadence_min", [15, 60])
def test_a_coarse_cadence_still_finds_a_fault(cadence_min):
    scenario = scripted(Fault(Kind.FAN_DROP, 7, 1800, 2200), hours=40, cadence_min=cadence_min)
    assert watch(simulate(scenario)).said == [(Kind.FAN_DROP, ("c08",))]


def mischief(minutes, random):
    """One random change to a random span of the minutes."""
    start = int(random.integers(0, 500))
    span = start, start + int(random.choice([5, 40, 150, 600]))
    fleet, signals = minutes[0].fleet, minutes[0].signals
    nodes = tuple(random.permutation(fleet.nodes)[: random.choice([1, 2, 5, 99])].tolist())
    if random.random() < 0.4:
        nodes = fleet.nodes[: random.choice([6, 12, 18])]
    some = random.permutation(signals)[: random.choice([1, 3, 99])].tolist()
    wild = random.choice([np.nan, np.inf, -np.inf, 0, -1, 1e30, 50, 99])
    factor, state = random.choice([0.2, 0.7, 1.3, 2]), random.choice(list(NodeState))
    odd_job = Job("", "", "", (*nodes, "elsewhere"), int(random.choice([0, 1, 10**6])), 0)
    changes = [
        {"states": np.full(len(fleet.nodes), state, np.int8)},
        {"jobs": ()},
        {"jobs": (odd_job, odd_job, Job("1", "", "", (), 0, 0))},
        {"pdu_power_w": {"r01": float(wild), "elsewhere": 1.0}},
        {"failed_parts": dict.fromkeys((*nodes, "elsewhere"), ("Fan {1}",))},
        {"firmware": dict.fromkeys(nodes, "9")},
        {"maintenance": (Maintenance(0, 2**31, nodes[1:]),)},
        {"blind_spots": (BlindSpot("agent", "Silent.", "Look.", (*nodes, "elsewhere")),)},
    ]
    match random.integers(5):
        case 0:
            return bend(minutes, *span, nodes, **dict.fromkeys(some, wild))
        case 1:
            return bend(minutes, *span, nodes, **dict.fromkeys(some, lambda x: x * factor))
        case 2:
            return bend(minutes, *span, nodes, inlet_temp_c=lambda celsius: celsius + 7)
    change = changes[random.integers(len(changes))]
    return during(minutes, *span, lambda minute: replace(minute, **change))


def reshape(minutes, random):
    fleet, signals = minutes[0].fleet, minutes[0].signals
    nodes = random.permutation(fleet.nodes)[: random.choice([1, 9, 17])].tolist()
    some = random.permutation(signals)[: random.choice([2, 12, 99])].tolist()
    change = nameless if random.random() < 0.3 else lambda minute: keep(minute, nodes, some)
    start = int(random.integers(0, 600))
    minutes = during(minutes, start, start + int(random.choice([5, 60, 600])), change)
    kept = random.choice([1, 1, 0.7])
    return [minute for minute in minutes if random.random() < kept]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_input_or_restart_breaks_the_pipeline(seed):
    random = np.random.default_rng(seed)
    minutes = simulate(
        Scenario(nodes=16, rack_size=6, days=0.5, cadence_min=5, fault_rate=1000, seed=seed % 3)
    )
    with np.errstate(all="ignore"):
        for _ in range(10):
            minutes = mischief(minutes, random)
    seen, checkpoint = Watch(), new_pipeline().snapshot()
    for minute in reshape(minutes, random):
        seen.run([minute])
        if random.random() < 0.02:
            checkpoint = seen.pipeline.snapshot()
        if random.random() < 0.015:
            seen.pipeline = Pipeline.restore(checkpoint, Bundle.starter(), SETTINGS)
            seen.pipeline.adopt(seen.open)
    for change in seen.changes:
        assert not re.search(r"\b(nan|inf)\b|unknown level", change.alert.summary)
