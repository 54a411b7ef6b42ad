"""A real controller, and the hook as all four of a real Slurm's."""

import os
import shutil
import signal
import tempfile
import time
from pathlib import Path

import pytest
from support import needs
from support.site import Site, rack_settings
from support.slurm import sandbox, wait_for
from support.slurm_hook import install_hook
from support.slurm_rig import make_alert

from rackwatch.controller.store.alerts import save_alerts
from rackwatch.controller.store.database import writing
from rackwatch.plugins.slurm.hook_keys import ROLES, hook_key_path

JOBS_EACH = int(os.environ.get("RACKWATCH_HOOK_JOBS", 20))
HOOKS = ("Prolog", "Epilog", "PrologSlurmctld", "EpilogSlurmctld")


@pytest.fixture(scope="module")
def slurm():
    needs.root()
    with tempfile.TemporaryDirectory(prefix="hook-", dir="/tmp") as folder:
        program = install_hook(Path(folder))
        conf = [f"{hook}={program}" for hook in HOOKS] + ["MessageTimeout=4"]
        with sandbox(nodes=3, conf=conf) as slurm:
            slurm.keys = Path(folder, "keys")
            yield slurm


@pytest.fixture(scope="module")
def site(slurm, tmp_path_factory):
    """node01 has a failed fan throughout."""
    hook = {"source": "cli", "hook_address": "tcp://localhost:7472"}  # the sandbox's own network
    racks = rack_settings({"r01": "node[01-03]"})
    with Site(tmp_path_factory.mktemp("site"), racks=racks, slurm=hook) as site:
        site.environment = os.environ | {"PATH": f"{slurm.bin}:{os.environ['PATH']}"}
        site.program = (*slurm.in_network(), *site.program)
        with writing(site.config) as db:
            now = int(time.time())
            save_alerts(db, [make_alert(start=now, raised_at=now, end=now + 3600)])
        site.start_controller()
        yield site


@pytest.fixture(autouse=True)
def keys(slurm, site):
    shutil.rmtree(slurm.keys, ignore_errors=True)
    slurm.keys.mkdir(0o755)
    for role, owner in zip(ROLES, ("slurm", "root"), strict=True):
        shutil.chown(
            shutil.copy(hook_key_path(site.config, role), slurm.keys / f"{role}.key"), owner
        )


def hooks_done(slurm):
    wait_for(lambda: not slurm.run("squeue", "-h"), 300)
    wait_for(lambda: "rackwatch-hook" not in slurm.run("ps", "-e", "-o", "args"), 300)


def test_owners_find_the_note_in_their_output_and_nothing_else_is_touched(slurm, site):
    def submit(*options, script="echo done", **more):
        return slurm.submit(*options, script=f"sleep 1; {script}", wait=False, **more)

    slurm.run("sh", "-c", "echo his > bobs; chmod 666 bobs", user="bob")
    slurm.run("sh", "-c", "echo hers > target", user="alice")
    plain, array = submit("-w", "node01"), submit("-w", "node01", "--array=7-8")
    patterned = submit("-N2", "-w", "node[01-02]", "-J", "my sim", "-o", "%x-%4j-%N-%u.txt")
    het = submit("-n1", "-w", "node02", ":", "-n1", "-w", "node01")
    healthy = submit("-w", "node03", user="bob")
    submit("-w", "node01", "-o", "link", script="ln -sf target link")
    submit("-w", "node01", "-o", "fifo", script="rm fifo; mkfifo fifo")
    submit("-w", "node01", "-o", "bobs", "--open-mode=append", script="true")
    submit("-w", "node01", "-o", "gone", script="rm gone")
    hooks_done(slurm)

    noted = [f"slurm-{job}.out" for job in (plain, f"{array}_7", f"{array}_8", het)]
    for name in [*noted, f"my sim-{patterned:0>4}-node01-alice.txt"]:
        text = (slurm.work / name).read_text()
        assert text.startswith("done\n\nRackwatch"), name
        assert (text.count("900 rpm"), text.count("Where: node01\n")) == (1, 1)
    untouched = [
        (slurm.work / name).read_text() for name in (f"slurm-{healthy}.out", "target", "bobs")
    ]
    assert untouched == ["done\n", "hers\n", "his\n"]
    assert (slurm.work / "fifo").is_fifo()
    assert not (slurm.work / "gone").exists()

    ((start, end),) = site.query("SELECT start, end FROM jobs WHERE job_id = ?", plain)
    words = ("env", "SLURM_TIME_FORMAT=%s", "squeue", "-h", "-t", "all", "-o", "%S %e", "-j", plain)
    assert [start, end] == pytest.approx([int(one) for one in slurm.run(*words).split()], abs=5)


@pytest.mark.parametrize("trouble", ["hung", "no keys", "broken keys", "blocked output", "stopped"])
def test_jobs_run_and_no_node_drains(slurm, site, trouble):
    controller = site.processes["controller"]
    if trouble == "hung":
        controller.send_signal(signal.SIGSTOP)
    elif trouble == "no keys":
        shutil.rmtree(slurm.keys)
    elif trouble == "broken keys":
        (slurm.keys / "slurmctld.key").write_text('{"address": ')
        (slurm.keys / "node.key").unlink()
        os.mkfifo(slurm.keys / "node.key")  # opening it hangs, as on a dead file server
    elif trouble == "stopped":
        site.stop()
    script = "rm $SLURM_JOB_ID; mkfifo $SLURM_JOB_ID" if trouble == "blocked output" else "true"
    array = slurm.submit(f"--array=1-{JOBS_EACH}", "-o", "%j", script=script, wait=False)
    wait_for(lambda: slurm.states(array) == ["COMPLETED"] * JOBS_EACH, 600)
    controller.send_signal(signal.SIGCONT)
    if trouble == "stopped":
        site.start_controller()
    assert not slurm.run("sinfo", "-h", "-R")
    assert "Restarts=1" not in slurm.run("scontrol", "show", "job")
