"""`init`, `enrol`, `install --root` and `wheelhouse`, with an emulated rack."""

import json
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from rackwatch.cli.main import main
from rackwatch.core.config.loading import load_config
from rackwatch.deploy import layout, wheelhouse
from rackwatch.deploy.config_text import with_rack
from rackwatch.lab.emulator.rack import EmulatedRack

NODES = ["c01", "c02", "c03", "login1"]
PASSWORD = " s3cret: #1 "
CONFIG = Path("etc/site.yaml")


@pytest.fixture
def bmcs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(layout, "slurm_nodes", lambda: ("c01", "c02"))
    with EmulatedRack(tmp_path, NODES, lambda _: {"power_w": 300}, account=("mon", PASSWORD)) as r:
        yield r


def run(*words, code=0, stdin=None):
    result = CliRunner().invoke(main, words, stdin, {"RACKWATCH_CONFIG": str(CONFIG)})
    assert result.exit_code == code, result.output
    return result.output


def init(bmcs, *words, code=0):
    more = ["--bmc", bmcs.bmc_pattern, "--bmc-user", "mon", "--state-dir", "state"]
    return run("init", *more, *words, code=code, stdin=PASSWORD + "\n")


def racks():
    return {name: rack.nodes for name, rack in load_config(CONFIG).racks.items()}


def test_init_writes_a_commented_file_a_private_secret_keys_and_pins(bmcs):
    Path("racks.csv").write_text("\ufeffRoom 1\r\nNode;Rack\r\nc[01-02];01\r\n;01\r\nlogin1;no\r\n")
    output = init(bmcs, "--racks", "racks.csv")
    assert racks() == {"01": "c[01-02]", "no": "login1"}
    assert "Pinned the certificates of 3 of 3" in output
    secret = load_config(CONFIG).agent.redfish.password_file
    assert (secret.read_text(), secret.stat().st_mode & 0o777) == (PASSWORD + "\n", 0o600)
    assert "s3cret" not in CONFIG.read_text() + output
    assert Path("state/keys/agent-01.key").exists()
    before = CONFIG.read_text()
    assert "exists" in init(bmcs, "--rack", "r9=c[01-02]", code=2)
    assert CONFIG.read_text() == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "no rack is given for c[01-02]"),
        (("--rack", "r1=c01"), "no rack is given for c02"),
        (("--rack", "r1=c01", "--nodes", "c[01-03]"), "no rack is given for c[02-03]"),
        (("--rack", "r1=c[01-02]", "--rack", "r2=c02"), "c02 is in both r1 and r2"),
        (("--rack", "c[01-02]"), "NAME=HOSTLIST"),
        (("--rack", "row 1=c[01-02]"), "cannot name a rack"),
        (("--rack", "r1=c[01-02]", "--syslog", "loghost"), "not a syslog address"),
        (("--no-slurm",), "which nodes stand in which rack"),
    ],
)
def test_init_never_guesses_and_then_writes_nothing(bmcs, words, message):
    assert message in init(bmcs, *words, code=2)
    assert not Path("etc").exists()


def test_init_takes_addresses_from_the_table_and_says_which_it_could_not_pin(bmcs):
    Path("racks.csv").write_text("node,rack,bmc\nc01,r1,\nc02,r1,127.0.0.1:1\nc03,r2,\n")
    output = init(bmcs, "--racks", "racks.csv", "--nodes", "c[01-02]")
    assert racks() == {"r1": "c[01-02]"}
    assert load_config(CONFIG).racks["r1"].bmc_addresses["c02"] == "https://127.0.0.1:1"
    assert "rackwatch trust 'c02'" in output


def test_enrol_adds_a_rack_and_loses_nothing(bmcs):
    init(bmcs, "--rack", "r1=c[01-02]")
    before, key = CONFIG.read_text(), Path("state/keys/agent-r1.key").read_text()
    assert "c02 is in racks.r1" in run("enrol", "r2", "--nodes", "c[02-03]", code=2)
    assert "Pinned the certificates of 1 of 1" in run("enrol", "r2", "--nodes", "c03")
    assert racks() == {"r1": "c[01-02]", "r2": "c03"}
    assert CONFIG.read_text().startswith(before)
    assert Path("state/keys/agent-r1.key").read_text() == key
    run("keys", "--revoke", "r2")
    assert "agent-r2.key" in run("enrol", "r2")


def test_a_rack_is_added_inside_racks_wherever_that_stands():
    first = "racks:\n    a:\n# old\n        nodes: c1  # ours\n"
    rest = "\n# Paging.\npaging: {}"
    added = '    b:\n      nodes: c2\n      bmc: "https://b"\n'
    assert with_rack(first + rest, "b", {"c2": "https://b"}) == f"{first}{added}{rest}\n"


def test_each_unit_gets_the_sites_paths_and_only_its_own_secrets(bmcs, tmp_path):
    init(bmcs, "--rack", "r1=c[01-02]")
    tls = 'address: "tls://127.0.0.1:1"\n  cert_file: tls/us.pem'
    CONFIG.write_text(CONFIG.read_text().replace('address: "unix:///dev/log"', tls))
    Path("etc/tls").mkdir()
    Path("etc/tls/us.pem").touch()
    run("install", "--root", "image", "--pager", "127.0.0.1:10514")
    controller = Path("image/etc/systemd/system/rackwatch-controller.service").read_text()
    agent = Path("image/etc/systemd/system/rackwatch-agent@.service").read_text()
    assert f"LoadCredential=bmc-password:{tmp_path}/etc/bmc-password\n" in agent
    assert f"LoadCredential=tls_us.pem:{tmp_path}/etc/tls/us.pem\n" in controller
    assert "bmc-password" not in controller and "us.pem" not in agent
    assert f"--config {tmp_path / CONFIG} --rack %i" in agent
    assert f"ReadWritePaths={tmp_path}/state\n" in controller
    assert 'port="10514"' in Path("image/etc/rsyslog.d/30-rackwatch.conf").read_text()
    assert run("install", "--root", "image") == ""
    assert "write HOST" in run("install", "--root", "image", "--pager", 'a" b', code=2)


@pytest.mark.parametrize(
    ("origin", "requirement"),
    [
        ({"url": "file:///src"}, "file:///src"),
        ({"url": "file:///r", "vcs_info": {"vcs": "git", "commit_id": "a1"}}, "git+file:///r@a1"),
        (None, None),
    ],
)
def test_a_wheelhouse_takes_rackwatch_from_where_it_came(
    monkeypatch, tmp_path, origin, requirement
):
    calls = []
    record = origin and json.dumps(origin)
    monkeypatch.setattr(wheelhouse.metadata.PathDistribution, "read_text", lambda *_: record)
    done = subprocess.CompletedProcess([], 0)
    monkeypatch.setattr(subprocess, "run", lambda command, **_: calls.append(command[-1]) or done)
    run("wheelhouse", str(tmp_path), "--extra", "snmp", code=0 if origin else 2)
    assert calls == ([f"rackwatch[snmp] @ {requirement}"] if origin else [])
