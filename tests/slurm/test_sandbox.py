"""Job context and draining against a real Slurm."""

import os
import time

import numpy as np
import pytest
from support.slurm import sandbox, wait_for
from support.slurm_rig import NODES, HandClock, Rig, make_alert

from rackwatch.controller.jobs.checks import check_slurm
from rackwatch.controller.jobs.ledger import runs_between
from rackwatch.core.alerts import Kind, Tier
from rackwatch.core.clock import Clock
from rackwatch.core.config.slurm import DrainConfig, SlurmConfig
from rackwatch.core.jobs import NodeState
from rackwatch.models.bundle import Bundle
from rackwatch.models.minute import Fleet, Minute
from rackwatch.models.pipeline import Pipeline
from rackwatch.plugins.slurm.sources import open_source


@pytest.fixture(scope="module")
def cluster():
    conf = ["PrivateData=jobs", "MessageTimeout=3"]
    with sandbox(nodes=4, rest=True, accounting=True, conf=conf) as slurm:
        yield slurm


@pytest.fixture
def slurm(cluster, monkeypatch):
    cluster.clear()
    monkeypatch.setenv("PATH", f"{cluster.bin}:{os.environ['PATH']}")
    return cluster


def sources(slurm, user="root"):
    return {
        "cli": {"source": "cli"},
        "rest": {"url": slurm.rest_url, "token_file": slurm.token_file(user)},
    }


def essence(runs):
    jobs = ((run.alias, run.job) for run in runs)
    return sorted((j.job_id, j.start, j.end, alias, j.nodes, j.cpus, j.name) for alias, j in jobs)


def test_every_kind_of_job_gets_the_nodes_and_times_that_accounting_has(slurm, tmp_path):
    began, settings = int(time.time()), sources(slurm)
    with (
        Rig(tmp_path / "cli", real=True, clock=Clock(), **settings["cli"]) as cli,
        Rig(tmp_path / "rest", real=True, clock=Clock(), **settings["rest"]) as rest,
    ):

        def poll():
            for rig in (cli, rest):
                rig.poll()
            seen = [runs_between(rig.db.conn, began - 1, 2**40) for rig in (cli, rest)]
            assert seen[0] == seen[1]
            return {run.job.job_id: run.job for run in seen[0]}, seen[0]

        het = slurm.submit("-n1", "-w", "node03", ":", "-n1", "-w", "node04")
        multi = slurm.submit("-N2", "-n3", "-w", "node[01-02]")
        shared = slurm.submit("-w", "node02", "-J", "a|b\nJobId=9 é", user="bob")
        requeued = slurm.submit("-w", "node04", "--requeue")
        slurm.submit("--array=1-2", "-w", "node03")
        wait_for(lambda: slurm.run("squeue", "-h", "-t", "R", "-o", "%A").count("\n") == 7)
        slurm.run("scontrol", "suspend", shared)
        jobs, _ = poll()
        assert (jobs[multi].nodes, jobs[multi].node_cpus) == (("node01", "node02"), (2, 1))
        assert (jobs[shared].user, jobs[shared].suspended) == ("bob", True)
        assert (jobs[het].nodes, jobs[str(int(het) + 1)].nodes) == (("node03",), ("node04",))

        slurm.run("scontrol", "resume", shared)
        wait_for(lambda: time.time() > jobs[requeued].start + 2)
        slurm.run("scontrol", "requeue", requeued)
        wait_for(lambda: slurm.states(requeued) == ["PENDING"])
        poll()
        time.sleep(1.1)  # slurmd refuses a job in the second in which it was stopped
        slurm.run("scontrol", "update", f"JobId={requeued}", "StartTime=now")
        wait_for(lambda: slurm.states(requeued) == ["RUNNING"])
        slurm.submit("-w", "node01", script="true")
        slurm.clear()
        _, runs = poll()

    assert len(runs) == 9
    assert sorted(run.alias[-2:] for run in runs if run.alias) == ["+0", "+1", "_1", "_2"]
    for one in settings.values():
        source = open_source(SlurmConfig(**one))
        source.poll()
        wait_for(lambda: len(source.accounting(began - 1, int(time.time()) + 1)) == 9, 30)  # noqa: B023
        assert essence(source.accounting(began - 1, int(time.time()) + 1)) == essence(runs)


def test_a_maintenance_reservation_and_a_drain_take_nodes_out_of_service(slurm, tmp_path):
    window = ("start=now", "duration=5", "flags=maint,ignore_jobs", "users=root", "nodes=node03")
    slurm.run("scontrol", "create", "reservation", "ReservationName=fix", *window)
    slurm.run("scontrol", "update", "NodeName=node04", "State=DRAIN", "Reason=disk")
    wait_for(lambda: "MAINT" in slurm.run("scontrol", "show", "node", "node03"))
    for name, settings in sources(slurm).items():
        with Rig(tmp_path / name, real=True, clock=HandClock(time.time()), **settings) as rig:
            view = rig.minute()
        assert [window.nodes for window in view.maintenance] == [("node03",)]
        assert list(view.states.values()) == [NodeState.IN_SERVICE] * 2 + [NodeState.DRAINED] * 2
    slurm.run("scontrol", "delete", "ReservationName=fix")
    slurm.run("scontrol", "update", "NodeName=node04", "State=RESUME")


@pytest.mark.parametrize("source", ["cli", "rest"])
def test_hidden_jobs_are_one_blind_spot_and_no_idle_node(slurm, tmp_path, monkeypatch, source):
    slurm.submit("-N3")
    as_bob = slurm.write_clients(tmp_path / "bin", user="bob")
    monkeypatch.setenv("PATH", f"{as_bob}:{os.environ['PATH']}")
    with Rig(tmp_path, real=True, **sources(slurm, "bob")[source]) as rig:
        views = [rig.minute() for _ in range(3)]
        assert not next(check_slurm(rig.config)).ok
    assert not any(view.states for view in views)
    (spot,) = views[-1].blind_spots
    assert "PrivateData=jobs" in spot.action


@pytest.mark.parametrize(("holder", "drained"), [("root", True), ("bob", False)])
def test_draining_acts_with_its_own_token(slurm, tmp_path, monkeypatch, holder, drained):
    as_bob = slurm.write_clients(tmp_path / "bin", user="bob")
    monkeypatch.setenv("PATH", f"{as_bob}:{os.environ['PATH']}")
    slurm.run("scontrol", "update", "NodeName=node02", "State=DRAIN", "Reason=disk")
    drain = DrainConfig(kinds=(Kind.FAN_DROP,), dry_run=False, token_file=slurm.token_file(holder))
    with Rig(tmp_path, real=True, source="cli", drain=drain) as rig:
        rig.minute(make_alert("a1"), make_alert("a2", nodes=("node02",)))
        rig.until(lambda: not rig.context._drainer._acting)
    reasons = slurm.run("sinfo", "-h", "-N", "-n", "node[01-02]", "-o", "%E").splitlines()
    slurm.run("scontrol", "update", f"NodeName={'node01,' * drained}node02", "State=RESUME")
    assert reasons == ["rackwatch: fan_drop, alert a1" if drained else "none", "disk"]


class Scorer:
    """The real pipeline on a rig's views, with a power reading for each node."""

    def __init__(self, rig):
        self.rig, self.power_w, self.pages = rig, np.full(4, 150.0), {}
        self._fleet = Fleet(NODES, ("r01",) * 4, ("one",) * 4, (4,) * 4)
        self._pipeline = Pipeline(Bundle.starter(), rig.config.detection)
        self._noise = np.random.default_rng(0)

    def play(self, minutes, poll=True):
        for _ in range(minutes):
            view = self.rig.minute(poll=poll)
            minute = Minute(
                time=self.rig.clock.time,
                fleet=self._fleet,
                signals=("power_w",),
                values=self._noise.normal(self.power_w, 2).astype("f4")[:, None],
                states=np.array([view.states.get(node, 0) for node in NODES], np.int8),
                jobs=view.jobs,
                blind_spots=view.blind_spots,
            )
            alerts = (change.alert for change in self._pipeline.step(minute))
            self.pages |= {one.id: one.kind for one in alerts if one.tier != Tier.CANDIDATE}


@pytest.mark.parametrize("trouble", ["none", "hidden", "stopped"])  # the last ends the cluster
def test_a_blind_busy_cluster_raises_one_alert_and_no_idle_power(slurm, tmp_path, trouble):
    """With no trouble the job ends instead, which shows that this power would page."""
    token = tmp_path / "token"
    token.write_text(slurm.token_file("root").read_text())
    clock = HandClock(time.time())
    with Rig(tmp_path, real=True, clock=clock, url=slurm.rest_url, token_file=token) as rig:
        scorer = Scorer(rig)
        scorer.play(90)
        slurm.submit("-w", "node01")
        scorer.power_w[0] = 450
        scorer.play(10)
        if trouble == "none":
            slurm.clear()
        elif trouble == "hidden":
            token.write_text(slurm.token_file("bob").read_text())
        else:
            slurm.run("scontrol", "shutdown", "slurmctld")
        scorer.play(3)
        scorer.play(40, poll=trouble != "stopped")  # each try would take seconds
    assert list(scorer.pages.values()) == ["idle_power" if trouble == "none" else "monitoring"]
