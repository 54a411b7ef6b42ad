"""Training's tasks, in local processes and on a real Slurm."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from support import slurm as sandboxes
from support.clusters import Past, simulate
from support.command import rackwatch

from rackwatch.core.errors import InputError, RackwatchError
from rackwatch.lab.recording.writer import write_recording
from rackwatch.lab.simulator.scenario import Scenario
from rackwatch.lab.workers import workers


@pytest.fixture(scope="module")
def cluster():
    with sandboxes.sandbox(nodes=2) as slurm:
        (slurm.bin / "srun").unlink()  # jobs inherit the PATH, and need the real one
        yield slurm


@pytest.fixture
def slurm(cluster, monkeypatch):
    monkeypatch.setenv("PATH", f"{cluster.bin}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(cluster.work)
    return cluster


def test_slurm_trains_the_same_bundle_though_a_task_is_killed(slurm, tmp_path):
    scenario = Scenario(nodes=8, days=0.6, cadence_min=15, fault_rate=0)
    write_recording(tmp_path / "site", Past(simulate(scenario)))
    rackwatch("train", tmp_path / "site", "--out", tmp_path / "here")
    with ThreadPoolExecutor() as pool:
        words = "train", tmp_path / "site", "--out", tmp_path / "there", "--slurm"
        training = pool.submit(rackwatch, *words)
        victim, *_ = sandboxes.wait_for(lambda: slurm.run("squeue", "-h", "-o", "%A").split())
        slurm.run("scancel", "--signal=KILL", victim)
        training.result()
    assert slurm.states(victim) != ["COMPLETED"]
    here, there = (
        {p.name: p.read_bytes() for p in (tmp_path / n).iterdir()} for n in ("here", "there")
    )
    assert here == there and len(here) > 3
    assert not list(slurm.work.glob(".rackwatch-*"))


def test_a_job_that_slurm_refuses_is_a_plain_error(slurm, monkeypatch, tmp_path):
    (tmp_path / "sbatch").write_text(f'#!/bin/sh\nexec {slurm.bin}/sbatch -p none "$@"\n')
    (tmp_path / "sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    with pytest.raises(RackwatchError, match="partition"), workers(slurm=True) as run:
        run([os.getpid])


def test_slurm_mode_needs_slurm(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="login node"), workers(slurm=True):
        pass


def test_local_results_keep_their_order_and_a_killed_process_is_a_plain_error(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    with workers() as run:
        assert run([partial(pow, 2, n) for n in range(5)]) == [1, 2, 4, 8, 16]
        with pytest.raises(RackwatchError, match="killed"):
            run([partial(os._exit, 9)] * 2)
