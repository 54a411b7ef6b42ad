"""The limits on draining. test_sandbox.py drains a real node."""

import pytest
from msgspec.structs import replace
from support.slurm_rig import Rig, make_alert

from rackwatch.core.alerts import AlertChange, Event, Kind, Tier
from rackwatch.core.config.slurm import DrainConfig
from rackwatch.core.jobs import NodeState
from rackwatch.plugins.slurm.nodes import make_node
from rackwatch.plugins.slurm.records import SlurmError

IDLE = make_node(["IDLE"], 4, 0, 1, 1, "")


class Control:
    def __init__(self):
        self.known = {f"node0{n}": IDLE for n in range(1, 10)}
        self.drained, self.error = [], None

    def nodes(self):
        return self.known

    def drain(self, node, reason, token_file):
        if self.error:
            raise self.error
        self.drained.append(node)
        self.known[node] = replace(IDLE, state=NodeState.DRAINED, reason=reason)


@pytest.fixture
def slurm(monkeypatch):
    control = Control()
    monkeypatch.setattr("rackwatch.controller.jobs.drainer.NodeControl", lambda _: control)
    return control


def draining(tmp_path, observe_only=False, **changes):
    settings = {"kinds": (Kind.FAN_DROP,), "dry_run": False, "token_file": tmp_path / "t"}
    return Rig(tmp_path, drain=DrainConfig(**settings | changes), observe_only=observe_only)


def raise_on(rig, *numbers, **changes):
    alerts = (make_alert(f"a{n}", **{"nodes": (f"node0{n}",)} | changes) for n in numbers)
    rig.minute(*alerts)
    rig.until(lambda: not rig.context._drainer._acting)
    rig.minute()


def test_a_drain_names_its_alert_is_logged_and_is_not_repeated_after_a_resume(tmp_path, slurm):
    with draining(tmp_path) as rig:
        raise_on(rig, 1)
        assert slurm.known["node01"].reason == "rackwatch: fan_drop, alert a1"
        slurm.known["node01"] = IDLE
        rig.restart()
        raise_on(rig, 1)
    assert slurm.drained == ["node01"]
    assert ["Drained it" in line for line in rig.lines] == [True]


@pytest.mark.parametrize(
    "change",
    [
        {"tier": Tier.CONFIRMED},
        {"kind": Kind.OVERHEAT},
        {"scope": "rack"},
        {"scope": "group", "nodes": ("node01", "node02")},
        {"parent": "incident"},
        {"end": 1},
    ],
)
def test_other_alerts_drain_nothing(tmp_path, slurm, change):
    with draining(tmp_path) as rig:
        raise_on(rig, 1, **change)
    assert not (slurm.drained or rig.lines)


def test_old_data_drains_nothing(tmp_path, slurm):
    with draining(tmp_path) as rig:
        rig.context.after_minute(rig.clock.time - 600, [AlertChange(Event.OPENED, make_alert())])
    assert not slurm.drained


def test_anothers_drain_is_left_alone(tmp_path, slurm):
    slurm.known["node01"] = make_node(["MIXED", "DRAIN"], 4, 0, 1, 1, "bad disk")
    with draining(tmp_path) as rig:
        raise_on(rig, 1)
    assert not slurm.drained
    assert "Not drained" in rig.lines[0]


@pytest.mark.parametrize("how", [{}, {"dry_run": True}, {"observe_only": True}])
def test_both_caps_hold_across_a_restart_and_in_a_dry_run(tmp_path, slurm, how):
    with draining(tmp_path, max_per_hour=2, max_total=3, **how) as rig:
        raise_on(rig, 1, 2, 3)
        rig.restart()
        raise_on(rig, 4)
        rig.wait(3600)
        raise_on(rig, 5, 6)
        outcomes = [row[0] for row in rig.rows("SELECT outcome FROM drains ORDER BY node")]
    done = "dry run" if how else "drained"
    assert outcomes == [done, done, "capped", "capped", done, "capped"]
    assert slurm.drained == ([] if how else ["node01", "node02", "node05"])
    assert len(rig.lines) == 6


def test_a_refusal_is_logged(tmp_path, slurm):
    slurm.error = SlurmError("scontrol failed: Invalid user id")
    with draining(tmp_path) as rig:
        raise_on(rig, 1)
    assert "Invalid user id" in rig.lines[0]
