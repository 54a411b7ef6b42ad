"""The hook, and how far the controller believes it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import needs
from support.slurm_rig import T0, Rig, free_address, make_alert

from rackwatch.cli.main import main
from rackwatch.controller.jobs.checks import check_slurm
from rackwatch.controller.jobs.ledger import runs_of
from rackwatch.plugins.slurm.hook_keys import hook_key_path
from rackwatch.plugins.slurm.job_output import append_as, output_path

JOB = {"job_id": 1, "user": "alice", "hostlist": "node[01-02]", "cpus_per_node": "2(x2)"}
START, END = JOB | {"hook": "prolog_slurmctld"}, JOB | {"hook": "epilog_slurmctld"}
NODE_EPILOG = {"hook": "epilog_slurmd", "job_id": 1, "node": "node01"}


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path, hook_address=free_address()) as rig:
        yield rig


def spans(rig):
    return [
        (run.job.start - T0, run.job.end and run.job.end - T0) for run in runs_of(rig.db.conn, "1")
    ]


def heard(rig, **event):
    """Send a node's claim, and return once the controller holds it."""
    reply = rig.send("node", **event)
    rig.until(lambda: rig.context._desk._claims)
    return reply


def environment(tmp_path, **more):
    names = {"JOB_ID": "12", "JOB_USER": "alice", "JOB_WORK_DIR": str(tmp_path)} | more
    return {f"SLURM_{name}": value for name, value in names.items()} | {"SLURMD_NODENAME": "node01"}


@pytest.mark.parametrize("order", [(0, 1), (1, 0), (0, 0, 1, 1), (0, 1, 0)])
def test_events_in_any_order_or_repeated_make_one_exact_run(rig, order):
    events = (START | {"ran_at": T0 + 10}, END | {"ran_at": T0 + 13})
    rig.wait(14)
    for index in order:
        rig.hook("slurmctld", **events[index])
    (job,) = rig.minute().jobs
    assert (job.start - T0, job.end - T0, job.node_cpus) == (10, 13, (2, 2))


def test_polling_mends_a_lost_end_and_a_false_one(rig):
    rig.slurm.start(1, "node[01-02]")
    rig.wait(1)
    rig.hook("slurmctld", **START)
    rig.wait(20)
    rig.hook("slurmctld", **END)
    assert spans(rig) == [(1, 21)]
    rig.minute()
    assert spans(rig) == [(0, None)]
    rig.wait(5)
    rig.slurm.end(1)
    rig.minute()
    assert spans(rig) == [(0, 65)]


def test_a_poll_that_was_under_way_does_not_undo_the_hook(rig):
    rig.slurm.start(1, "node[01-02]")
    rig.wait(30)
    rig.context.poller.poll()
    stale = list(rig.context.poller.news())
    rig.wait(1)
    rig.hook("slurmctld", **END | {"start": T0})
    rig.hook("slurmctld", **START | {"job_id": 2})
    rig.context._observer.take(*stale)
    assert rig.rows("SELECT job_id, end FROM jobs") == [("1", T0 + 31), ("2", None)]


@pytest.mark.parametrize(
    ("role", "event"),
    [
        ("node", START),
        ("slurmctld", START | {"password": "guess"}),
        ("slurmctld", START | {"version": 99}),
        ("slurmctld", START | {"job_id": "one"}),
        ("slurmctld", START | {"hostlist": "node[01-"}),
    ],
)
def test_a_wrong_key_or_a_malformed_event_is_refused(rig, role, event):
    assert rig.hook(role, **event)["refusal"]
    assert not spans(rig)


def test_a_node_can_neither_make_a_job_nor_end_one_nor_read_its_note(rig):
    rig.hook("node", **JOB | {"hook": "prolog_slurmd", "node": "node01"})
    assert not spans(rig)
    rig.slurm.start(1, "node[01-02]")
    rig.minute(make_alert())
    reply = heard(rig, **NODE_EPILOG)
    rig.minute()
    rig.minute()
    assert reply.result() == {"note": ""}
    assert spans(rig) == [(0, None)]


@pytest.mark.parametrize("confirmed_by", ["hook", "poll"])
def test_the_batch_host_gets_the_note_once_slurm_confirms_the_end(rig, confirmed_by):
    rig.slurm.start(1, "node[01-02]")
    rig.minute(make_alert(nodes=("node02",)))
    rig.wait(15)
    reply = heard(rig, **NODE_EPILOG)
    if confirmed_by == "hook":
        rig.hook("slurmctld", **END)
    else:
        rig.slurm.jobs.clear()
        rig.minute()
    assert "900 rpm" in reply.result()["note"]
    assert spans(rig) == [(0, 75)]
    for node in ("node01", "node02", "node03"):  # again; not the batch host; not of the job
        assert rig.hook("node", **NODE_EPILOG | {"node": node}) == {"note": ""}


def test_the_program_takes_a_note_to_the_output(rig, tmp_path):
    rig.slurm.start(12, "node01", alias="3_1")
    rig.minute(make_alert())
    rig.slurm.end(12)
    rig.poll()
    (tmp_path / "node.key").write_bytes(hook_key_path(rig.config, "node").read_bytes())
    output = tmp_path / "slurm-3_1.out"
    output.write_text("results\n")
    ids = {"JOB_UID": str(os.getuid()), "JOB_GID": str(os.getgid())}
    settings = environment(tmp_path, SCRIPT_CONTEXT="epilog_slurmd", **ids)
    settings["RACKWATCH_HOOK_DIR"] = str(tmp_path)
    subprocess.run(needs.program("rackwatch-hook"), env=settings, check=True)
    rig.until(lambda: "rackwatch job 3_1" in output.read_text())
    assert output.read_text().startswith("results\n\nRackwatch")


@pytest.mark.parametrize("key", [None, "", "{}", '{"address": 1, "controller": "x"}'])
def test_the_program_exits_0_in_silence_whatever_its_key(tmp_path, key):
    if key is not None:
        (tmp_path / "slurmctld.key").write_text(key)
    settings = {"SLURM_SCRIPT_CONTEXT": "prolog_slurmctld", "RACKWATCH_HOOK_DIR": str(tmp_path)}
    done = subprocess.run(needs.program("rackwatch-hook"), env=settings, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_the_hook_loads_nothing_heavy():
    code = "import sys, rackwatch.plugins.slurm.hook_client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert not {"numpy", "yaml", "msgspec", "click"} & set(loaded)


@pytest.mark.parametrize(
    ("pattern", "alias", "name"),
    [
        ("", "", "slurm-12.out"),
        ("", "3_1", "slurm-3_1.out"),
        ("", "12+0", "slurm-12.out"),
        ("%x-%u-%N-%4j-%%.txt", "", "a%j-alice-node01-0012-%.txt"),
        ("%A_%3a-%b", "3_27", "3_027-7"),
        ("%J-%s-%t-%n-%A-%a-%20j-%q", "", "12-batch-0-0-12-4294967294-0000000012-%q"),
        ("b\\\\-%j", "", "b\\-%j"),
        ("/scratch/%j", "", "/scratch/12"),
    ],
)
def test_output_patterns(tmp_path, pattern, alias, name):
    assert output_path(environment(tmp_path, JOB_STDOUT=pattern), "a%j", alias) == tmp_path / name


def test_only_an_existing_plain_file_is_appended_to(tmp_path):
    (tmp_path / "target").write_text("mine")
    (tmp_path / "link").symlink_to("target")
    os.mkfifo(tmp_path / "fifo")
    me = ("me", os.getuid(), os.getgid())
    for name in ("link", "fifo", "."):
        append_as(*me, tmp_path / name, "note")
    with pytest.raises(FileNotFoundError):
        append_as(*me, tmp_path / "gone", "note")
    assert (tmp_path / "target").read_text() == "mine"


def test_the_hook_command_prints_slurm_conf_and_makes_private_keys(tmp_path):
    config = tmp_path / "c.yaml"
    config.write_text("state_dir: state\nracks: {r: {nodes: n1, bmc: 'https://{node}'}}\n")
    refused = CliRunner().invoke(main, ["hook", "--config", str(config)])
    assert (refused.exit_code, "hook_address" in refused.stderr) == (2, True)
    config.write_text(config.read_text() + "slurm: {hook_address: 'tcp://127.0.0.1:7472'}")
    printed = CliRunner().invoke(main, ["hook", "--config", str(config)]).stdout
    settings = dict(line.split("=") for line in printed.splitlines() if not line.startswith("#"))
    assert list(settings) == ["PrologSlurmctld", "EpilogSlurmctld"]
    assert all(Path(program).is_file() for program in settings.values())
    assert [key.stat().st_mode & 0o777 for key in tmp_path.glob("state/keys/*")] == [0o600] * 3


def test_doctor_notices_hooks_that_never_speak(rig, monkeypatch):
    monkeypatch.setattr("rackwatch.controller.jobs.checks.open_source", lambda _: rig.slurm)

    def checks():
        found = rig.in_background(lambda: {one.name: one.ok for one in check_slurm(rig.config)})
        rig.until(found.done)
        return found.result()

    rig.slurm.start(1, "node[01-02]")
    rig.slurm.end(1)
    rig.minute()
    assert checks() == {"Slurm": True, "hook": False}
    rig.hook("slurmctld", **END | {"start": T0})
    assert checks() == {"Slurm": True, "hook": True}
