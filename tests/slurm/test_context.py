"""What the pipeline is told, minute by minute, as Slurm and the controller misbehave."""

import random

import pytest
from support.slurm import wait_for
from support.slurm_rig import NODES, T0, Rig, make_config

from rackwatch.controller.jobs import poller, tables
from rackwatch.controller.jobs.context import JobContext
from rackwatch.controller.jobs.ledger import runs_of
from rackwatch.controller.jobs.views import node_signals, read_view, stored_views
from rackwatch.controller.store.database import writing
from rackwatch.core.clock import Clock
from rackwatch.core.jobs import Job, Maintenance, NodeState
from rackwatch.lab.fake_slurm import FakeSlurm
from rackwatch.plugins.slurm.records import SlurmError


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path) as rig:
        yield rig


def idle(view):
    busy = {node for job in view.jobs for node in job.nodes}
    return {node for node, state in view.states.items() if state == NodeState.IN_SERVICE} - busy


def spans(rig, job_id):
    runs = runs_of(rig.db.conn, job_id)
    return [(run.job.start - T0, run.job.end and run.job.end - T0) for run in runs]


def test_only_a_node_in_service_with_no_job_is_idle(rig):
    rig.slurm.start(1, "node01")
    rig.slurm.flags = {"node02": ["DRAIN"], "node03": ["POWERED_DOWN"]}
    view = rig.minute()
    assert idle(view) == {"node04"}
    assert "login" not in view.states
    assert view.signals["node01"] == {"cpu_load": 1.5, "mem_used_pct": 25.0}
    assert "node03" not in view.signals
    assert view.cpus == dict.fromkeys(NODES, 4)


def test_with_no_slurm_nothing_is_idle_and_nothing_is_wrong(tmp_path):
    with Rig(tmp_path, source="none") as rig:
        view = rig.minute(poll=False)
        assert rig.context.ready(rig.clock.time)
        assert not (view.states or view.jobs or view.blind_spots)


def test_a_job_shorter_than_a_poll_keeps_its_node_from_being_idle(rig):
    rig.wait(10)
    rig.slurm.start(1, "node01")
    rig.wait(5)
    rig.slurm.end(1)
    view = rig.minute()
    assert [(job.start - T0, job.end - T0) for job in view.jobs] == [(10, 15)]
    assert "node01" not in idle(view)
    assert "node01" in idle(rig.minute())


def test_an_end_after_the_minute_is_not_shown_in_it(rig):
    rig.slurm.start(1, "node01")
    rig.wait(65)
    rig.slurm.end(1)
    rig.poll()
    assert rig.context.view(T0 + 60).jobs[0].end is None


def test_a_late_poll_leaves_busy_nodes_known_and_no_node_idle(rig):
    rig.slurm.start(1, "node01")
    before = rig.minute()
    late = rig.minute(poll=False)
    assert not rig.context.ready(rig.clock.time)
    assert late.states == {"node01": NodeState.IN_SERVICE}
    assert late.jobs is before.jobs


@pytest.mark.parametrize(
    ("fault", "why"),
    [({"error": SlurmError("squeue failed")}, "squeue failed"), ({"private": True}, "hides")],
)
def test_blindness_is_one_lasting_spot_even_across_a_restart(rig, fault, why):
    rig.slurm.start(1, "node[01-03]")
    rig.minute()
    vars(rig.slurm).update(fault)
    views = [rig.minute() for _ in range(5)]
    rig.restart()
    views += [rig.minute(poll=False), rig.minute()]
    assert not any(map(idle, views))
    assert [len(view.blind_spots) for view in views] == [0, 0, 1, 1, 1, 1, 1]
    assert why in views[-1].blind_spots[0].summary
    assert not (views[-1].states or views[-1].jobs)

    rig.slurm.error, rig.slurm.private = None, False
    view = rig.minute()
    assert (idle(view), view.blind_spots) == ({"node04"}, ())
    assert spans(rig, "1") == [(0, None)]


def test_busy_nodes_keep_their_jobs_across_a_restart(rig):
    rig.slurm.start(1, "node01")
    before = rig.minute()
    rig.restart()
    after = rig.minute(poll=False)
    assert (after.jobs, after.states) == (before.jobs, {"node01": NodeState.IN_SERVICE})


def test_a_clock_that_goes_back_does_not_bring_back_old_idle_nodes(rig):
    for _ in range(10):
        rig.minute()
    rig.wait(-400)
    rig.slurm.start(1, "node01")
    for _ in range(8):
        assert idle(rig.minute()) == {"node02", "node03", "node04"}


def test_one_node_stuck_busy_blinds_only_itself(rig):
    rig.slurm.start(1, "node[01-02]")
    rig.slurm.flags = {"node03": ["ALLOCATED"]}
    view = [rig.minute() for _ in range(4)][-1]
    assert set(view.states) == {"node01", "node02", "node04"}
    assert not view.blind_spots


def test_a_query_that_hangs_is_reported(rig, monkeypatch):
    rig.minute()
    monkeypatch.setattr(poller, "STALL_S", 0)
    rig.context.poller._busy_since = 0.0
    assert "hangs" in [rig.minute(poll=False) for _ in range(3)][-1].blind_spots[0].summary


@pytest.mark.parametrize("between", ["seen waiting", "seen gone", "not polled"])
def test_a_requeue_makes_two_runs_with_exact_times(rig, between):
    rig.slurm.start(1, "node01")
    rig.minute()
    rig.wait(20)
    rig.slurm.change(1, states=["PENDING"], submitted=T0 + 80, start=0, hostlist="")
    rig.wait(5)
    if between == "seen gone":
        rig.slurm.jobs.clear()
    if between != "not polled":
        rig.poll()
    rig.wait(5)
    rig.slurm.start(1, "node02", submitted=T0 + 80)
    assert [job.nodes for job in rig.minute().jobs] == [("node01",), ("node02",)]
    assert spans(rig, "1") == [(0, 80), (90, None)]


def test_a_wrapped_id_is_another_job(rig):
    rig.slurm.start(1, "node01")
    rig.wait(30)
    rig.slurm.end(1)
    rig.minute()
    rig.slurm.start(1, "node02", user="bob")
    rig.minute()
    assert [run.job.user for run in runs_of(rig.db.conn, "1")] == ["alice", "bob"]


def test_a_start_that_slurm_moves_while_nodes_boot_is_one_run(rig):
    rig.slurm.start(1, "node01", submitted=T0 - 100)
    rig.minute()
    rig.slurm.change(1, start=T0 + 55)
    rig.minute()
    assert spans(rig, "1") == [(55, None)]


def test_a_completing_job_keeps_all_its_nodes(rig):
    rig.slurm.start(1, "node[01-03]")
    rig.minute()
    rig.slurm.change(1, states=["COMPLETING"], hostlist="node03", end=T0 + 70)
    assert idle(rig.minute()) == {"node04"}


def test_a_suspended_job_is_marked_and_its_node_is_not_idle(rig):
    rig.slurm.start(1, "node01", states=["SUSPENDED"])
    view = rig.minute()
    assert view.jobs[0].suspended
    assert "node01" not in idle(view)


def test_a_slurm_clock_that_lags_cannot_make_a_busy_minute_idle(rig):
    rig.slurm.start(1, "node01", start=T0 - 300, submitted=T0 - 300)
    rig.minute()
    rig.slurm.change(1, states=["COMPLETED"], end=T0 - 100)
    assert "node01" not in idle(rig.minute())


def test_a_maintenance_reservation_is_a_window_that_outlives_a_restart(rig):
    rig.minute()
    rig.slurm.flags = {node: ["MAINTENANCE", "RESERVED"] for node in ("node01", "node02")}
    rig.minute()
    rig.restart()
    view = rig.minute()
    assert view.maintenance == (Maintenance(T0 + 60, T0 + 240, ("node01", "node02")),)
    assert idle(view) == {"node03", "node04"}
    rig.slurm.flags = {}
    assert rig.minute().maintenance == ()


def test_accounting_fills_our_downtime_with_jobs_but_no_idle_node(rig):
    rig.slurm.start(1, "node01")
    rig.minute()
    rig.wait(600)
    rig.slurm.end(1)
    rig.slurm.start(2, "node02")
    rig.wait(600)
    rig.slurm.end(2)
    rig.slurm.past, rig.slurm.jobs = list(rig.slurm.jobs.values()), {}
    rig.wait(600)
    rig.restart()
    rig.minute()
    assert (spans(rig, "1"), spans(rig, "2")) == ([(0, 660)], [(660, 1260)])
    assert read_view(rig.db.conn, T0 + 900).states == {"node02": NodeState.IN_SERVICE}


def test_history_gives_every_view_again(rig):
    chance, shown = random.Random(1), {}
    for job_id in range(1, 200):
        rig.wait(chance.randrange(50))
        for old in [one for one, job in rig.slurm.jobs.items() if not job.end]:
            if chance.random() < 0.3:
                rig.slurm.end(old)
        rig.slurm.start(job_id, chance.choice(NODES))
        rig.slurm.flags = {chance.choice(NODES): [chance.choice(["DRAIN", "DOWN", "MAINT"])]}
        rig.slurm.error = SlurmError("down") if job_id % 40 > 34 else None
        if job_id % 70 == 0:
            rig.restart()
        view = rig.minute(poll=chance.random() < 0.9)
        shown[rig.clock.time] = view
    end = rig.clock.time + 60
    assert dict(stored_views(rig.db.conn, T0 + 60, end)) == shown

    tables.prune(rig.db, T0 + 5400)
    kept = {time: view for time, view in shown.items() if time >= T0 + 5400}
    assert dict(stored_views(rig.db.conn, T0 + 5400, end)) == kept
    assert rig.rows("SELECT min(time) FROM job_minutes")[0][0] > T0 + 3600
    for time, signals in node_signals(rig.db.conn, ["node02"], T0 + 5400, end):
        assert signals.get("node02", {}) == kept[time].signals.get("node02", {})


def test_the_poller_asks_twice_a_minute_and_the_fake_slurm_round_trips(tmp_path):
    clock, asked = Clock(speed=600), []
    job = Job("7", "alice", "sim", ("node01", "node02"), 6, 5, None, (4, 2), (1, 2))
    states = dict(zip(NODES, map(NodeState, (1, 1, 2, 6)), strict=True))

    def cluster():
        asked.append(clock.now())
        return [job], states, {"node01": {"cpu_load": 3.25, "mem_used_pct": 40.0}}

    with FakeSlurm(tmp_path / "s", cluster) as slurm:
        config = make_config(tmp_path, clock, url=slurm.url)
        with writing(config) as db:
            context, began = JobContext(config, db), clock.now()
            context.start()
            wait_for(lambda: len(asked) >= 10)
            context.stop()
            context.tick()
            view = context.view(int(context._observer.asked_at) // 60 * 60)
    assert len(asked) <= 2 * (clock.now() // 60 - began // 60 + 1)
    assert (view.jobs, view.states) == ((job,), states)
    assert view.signals == {"node01": {"cpu_load": 3.25, "mem_used_pct": 40.0}}
