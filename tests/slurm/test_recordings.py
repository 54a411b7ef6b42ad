"""One scenario, recorded on eight releases, must read the same through every source."""

import json
import os

import pytest
from support import needs
from support.slurm_rig import HandClock, Rig, canned_server, free_address

from rackwatch.controller.jobs.ledger import runs_between
from rackwatch.core.config.slurm import SlurmConfig
from rackwatch.core.jobs import NodeState
from rackwatch.plugins.slurm import hook_client, replies
from rackwatch.plugins.slurm.records import SlurmError
from rackwatch.plugins.slurm.sources import open_source, take_snapshot

RELEASES = "22.05.8 23.02.8 23.11.11 24.05.8 24.11.7 25.05.8 25.11.7 26.05.3".split()  # noqa: SIM905
each_release = pytest.mark.parametrize("release", RELEASES)
RUNNING = {
    "1": ("", "alice", "multi", ("node01", "node02"), 2, (1, 1)),
    "2": ("", "bob", "we|rd name=x JobId=9", ("node01",), 1, (1,)),
    "4": ("4+0", "alice", "het", ("node02",), 1, (1,)),
    "5": ("4+1", "alice", "het", ("node04",), 1, (1,)),
    "6": ("", "bob", "req", ("node04",), 1, (1,)),
    "7": ("", "bob", "cancel", ("node04",), 1, (1,)),
    "10": ("", "bob", "two\nlines é", ("node02",), 1, (1,)),
    "11": ("3_1", "alice", "arr", ("node03",), 1, (1,)),
    "12": ("3_2", "alice", "arr", ("node03",), 1, (1,)),
}
STATES = dict.fromkeys(("node01", "node02", "node03"), NodeState.IN_SERVICE)
STATES["node04"] = NodeState.DRAINED
RECORDED_PYSLURM = """
import json, os, types

def collection(kind):
    records = json.load(open(os.environ["RECORDING"] + f"/pyslurm-{kind}.json"))
    objects = {
        key: types.SimpleNamespace(**fields, get_resource_layout_per_node=dict)
        for key, fields in records.items()
    }
    return types.SimpleNamespace(load=lambda: objects)

Jobs, Nodes = collection("jobs"), collection("nodes")
"""


def check_scenario(folder, source):
    snapshot = take_snapshot(source, 0)
    running = {
        job.job_id: (run.alias, job.user, job.name, job.nodes, job.cpus, job.node_cpus)
        for run in snapshot.queue.runs
        if (job := run.job).end is None
    }
    assert running == RUNNING
    assert {name: node.state for name, node in snapshot.nodes.items()} == STATES
    assert snapshot.nodes["node04"].reason == 'disk bad: a=b "x'
    rows = [line.split("|") for line in (folder / "squeue-format-epoch.txt").read_text().split()]
    starts = {job_id: start for job_id, _, start, _ in rows}
    assert all(str(run.job.start) == starts[run.job.job_id] for run in snapshot.queue.runs)
    load = float((folder / "sinfo-N.txt").read_text().split("|")[3])
    assert (snapshot.nodes["node01"].load, snapshot.nodes["node01"].cpus) == (load, 4)


def commands(tmp_path, monkeypatch, folder, squeue):
    for name, file in (("squeue", squeue), ("scontrol", "scontrol-show-node-o.txt")):
        (tmp_path / name).write_text(f"#!/bin/sh\ncat {folder / file}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return open_source(SlurmConfig(source="cli"))


def recorded_api(folder):
    def answer(request):
        _, service, version, resource = request.path.partition("?")[0].split("/")
        path = folder / f"rest-{version}-{'slurmdb-' * (service == 'slurmdb')}{resource}.json"
        return (200, path.read_bytes()) if path.exists() else (404, b"Unable to find it")

    return answer


@each_release
def test_the_command_line(release, tmp_path, monkeypatch):
    folder = needs.data(f"slurm/{release}")
    check_scenario(folder, commands(tmp_path, monkeypatch, folder, "squeue.json"))


@each_release
def test_slurmrestd_and_its_accounting(release, tmp_path):
    folder = needs.data(f"slurm/{release}")
    with canned_server(tmp_path / "s", recorded_api(folder)) as url:
        source = open_source(SlurmConfig(url=url))
        check_scenario(folder, source)
        past = {run.job.job_id: run for run in source.accounting(0, 1)}
    for job_id, expected in RUNNING.items():
        job = past[job_id].job
        assert (past[job_id].alias, job.name, job.nodes, job.cpus) == (expected[0], *expected[2:5])
        assert job.user == ("" if release == "22.05.8" else expected[1])  # its reply has none
        assert 0 < job.end - job.start < 60
    assert past["3"].alias == "3_5"


@each_release
def test_ended_jobs_in_the_queue_agree_with_accounting(release):
    folder = needs.data(f"slurm/{release}")
    (accounting,) = folder.glob("rest-*-slurmdb-jobs.json")
    listed = replies.parse_queue((folder / "squeue-finished.json").read_text()).runs
    past = replies.parse_accounting(accounting.read_text())
    facts = [
        {(run.alias, job.job_id, job.nodes, job.start, job.end) for run in runs if (job := run.job)}
        for runs in (listed, past)
    ]
    assert facts[0] == facts[1]


@pytest.mark.parametrize("release", ["22.05.8", "25.11.7"])
def test_pyslurm_is_chosen_when_installed_and_reads_its_objects(release, tmp_path, monkeypatch):
    folder = needs.data(f"slurm/{release}")
    (tmp_path / "pyslurm.py").write_text(RECORDED_PYSLURM)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("RECORDING", str(folder))
    nodes, queue = open_source(SlurmConfig()).poll()
    running = [run.job for run in queue.runs if run.job.end is None]
    assert [(job.nodes, job.cpus) for job in running] == [(("node01", "node02"), 2)]
    assert (nodes["node01"].state, nodes["node01"].busy) == (NodeState.IN_SERVICE, True)
    if release == "22.05.8":
        found = {run.job.job_id: (run.alias, run.job.name, run.job.nodes) for run in queue.runs}
        assert all(found[key] == (one[0], *one[2:4]) for key, one in RUNNING.items())


def test_a_pyslurm_that_kills_its_importer_is_only_an_error(tmp_path, monkeypatch):
    (tmp_path / "pyslurm.py").write_text("import os; os.write(2, b'no slurm.conf'); os._exit(1)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(SlurmError, match=r"no slurm\.conf"):
        open_source(SlurmConfig(source="pyslurm")).poll()


def test_an_empty_queue_from_a_dead_slurmctld_is_not_believed(tmp_path, monkeypatch):
    source = commands(tmp_path, monkeypatch, needs.data("slurm/22.05.8"), "squeue-ctld-down.json")
    with pytest.raises(SlurmError, match="Failed while looking for jobs"):
        source.poll()


@each_release
@pytest.mark.parametrize("reply", ["ctld-down", "expired-jobs", "notoken", "wrong-version"])
def test_error_replies_are_errors(release, reply, tmp_path):
    folder = needs.data(f"slurm/{release}")
    head, _, body = (folder / f"rest-{reply}.http").read_text().partition("\n\n")

    def answer(request):
        failing = request.path.endswith("/jobs")
        return (int(head.split()[1]), body.encode()) if failing else recorded_api(folder)(request)

    with canned_server(tmp_path / "s", answer) as url, pytest.raises(SlurmError):
        open_source(SlurmConfig(url=url)).poll()


@pytest.mark.parametrize("release", ["24.05", "24.11", "25.05", "25.11"])
def test_clusters_with_gpus(release):
    folder = needs.data(f"slurm/slurm-web/{release}")
    text = (folder / "slurm-job-gpus-multi-nodes.json").read_text()
    (run,) = replies.parse_queue(text).runs
    details = json.loads(text)["jobs"][0]["gres_detail"]
    assert run.job.node_gpus == tuple(
        sum(int(kind.split("(")[0].split(":")[-1]) for kind in one.split("),")) for one in details
    )
    assert len(run.job.nodes) == len(details) > 1
    assert not replies.parse_queue((folder / "slurm-job-pending.json").read_text()).runs
    expected = {"down": NodeState.DOWN, "drain": NodeState.DRAINED, "mixed": NodeState.IN_SERVICE}
    for name, state in expected.items():
        (node,) = replies.parse_nodes((folder / f"slurm-node-{name}.json").read_text()).values()
        assert node.state == state


@each_release
def test_the_slurmctld_hooks_alone_give_every_run(release, tmp_path):
    folder = needs.data(f"slurm/{release}")
    calls = {
        int(path.name.split(".")[4] + path.name.split(".")[5]): path
        for path in folder.glob("hook-env/*Slurmctld.*")
    }
    with Rig(tmp_path, clock=HandClock(), hook_address=free_address()) as rig:
        for microseconds in sorted(calls):
            lines = calls[microseconds].read_text().splitlines()
            environment = dict(line.split("=", 1) for line in lines if line.startswith("SLURM"))
            rig.clock.time = microseconds // 10**6
            rig.hook("slurmctld", **hook_client.event(environment, rig.clock.time))
        runs = runs_between(rig.db.conn, 0, rig.clock.time)
    (accounting,) = folder.glob("rest-*-slurmdb-jobs.json")
    past = {run.job.job_id: run for run in replies.parse_accounting(accounting.read_text())}
    assert sorted(run.job.job_id for run in runs) == sorted([*past, "6"])  # it was requeued
    for job_id, run in {run.job.job_id: run for run in runs}.items():
        true = past[job_id]
        assert (run.alias, run.job.nodes, run.job.cpus) == (
            true.alias,
            true.job.nodes,
            true.job.cpus,
        )
        assert abs(run.job.start - true.job.start) <= 1
        assert abs(run.job.end - true.job.end) <= 1
