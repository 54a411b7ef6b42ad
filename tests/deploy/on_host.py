"""Follows docs/deployment.md, in order. It changes its host: test_systemd.py gives it one."""

import json
import os
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support.needs import CHECKOUT
from support.rsyslog import Rsyslog

from rackwatch.lab.emulator.rack import EmulatedRack

assert b"container=test" in Path("/proc/1/environ").read_bytes(), "not on a throw-away host"

CONFIG = Path("/etc/rackwatch/rackwatch.yaml")
CONTROLLER, AGENT = "rackwatch-controller", "rackwatch-agent@r01"
READINGS = {"power_w": 300, "inlet_temp_c": 21, "cpu1_temp_c": 45, "fan1_rpm": 6000}
PASSWORD = "pass word$1"


def sh(line, stdin="", code=0):
    done = subprocess.run(
        shlex.split(line), input=stdin, capture_output=True, text=True, cwd="/tmp", umask=0o077
    )
    assert done.returncode == code, done.stdout + done.stderr + journal()
    return done.stdout


def journal(unit="rackwatch"):
    lines = Path("/var/log/syslog").read_text().splitlines(keepends=True)
    return "".join(line for line in lines if unit.partition("@")[0] in line)


def shown(unit, name):
    return sh(f"systemctl show --value -p {name} {unit}").strip()


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not (found := condition()):
        assert time.monotonic() < deadline, journal()
        time.sleep(0.5)
    return found


@pytest.fixture(scope="module")
def pager():
    with Rsyslog() as rsyslog:
        yield rsyslog


@pytest.fixture(scope="module")
def bmcs(tmp_path_factory):
    nodes, account = ["c01", "c02", "c03"], ("monitor", PASSWORD)
    folder = tmp_path_factory.mktemp("bmcs")
    with EmulatedRack(folder, nodes, lambda _: READINGS, account=account) as rack:
        yield rack


def test_six_commands_lead_to_a_test_page(pager, bmcs):
    guide = (CHECKOUT / "docs/deployment.md").read_text()
    commands = re.search(r"```sh\n(.*?)```", guide, re.S)[1].splitlines()
    assert len(commands) <= 6
    init, install, page = commands[3:]
    Path("/tmp/racks.csv").write_text("node,rack\nc[01-02],r01\n")
    sh(init.replace("https://{node}-bmc", bmcs.bmc_pattern) + " --no-slurm", PASSWORD)
    sh(install.replace("pager.example.org:514", f"127.0.0.1:{pager.ports['tcp']}"))
    sh(page)
    (line,) = pager.wait_for("event=test")
    assert (line.severity, line.fields["tier"]) == ("crit", "TEST")


def test_the_units_verify_and_are_hardened():
    for unit in (f"{CONTROLLER}.service", f"{AGENT}.service"):
        assert shown(unit, "ActiveState") == "active"
        status = Path(f"/proc/{shown(unit, 'MainPID')}/status").read_text()
        assert "Uid:\t0\t" not in status and "Seccomp:\t2" in status
        verify = ["systemd-analyze", "verify", "--recursive-errors=no", unit]
        verified = subprocess.run(verify, capture_output=True, text=True)
        assert (verified.returncode, verified.stderr) == (0, "")
        file = shown(unit, "FragmentPath")
        print(sh(f"systemd-analyze security --offline=yes --threshold=25 {file}").splitlines()[-1])


def test_readings_arrive_by_a_password_that_only_root_can_read(pager):
    assert CONFIG.with_name("bmc-password").stat().st_mode & 0o777 == 0o600
    wait_for(lambda: json.loads(sh("rackwatch status --json"))["reporting"] == 2)
    pager.wait_for("event=heartbeat")
    report = sh("rackwatch doctor")
    print(report)
    assert "2 services are running" in report


def test_a_page_that_cannot_leave_the_host_is_reported_and_arrives_later(pager):
    pager.stop()
    sh("rackwatch page --test", code=1)
    assert "rsyslog cannot forward to 127.0.0.1" in sh("rackwatch doctor", code=1)
    pager.start()
    pager.wait_for("event=test", count=2)


def test_only_admins_read_or_change_anything():
    as_user = "setpriv --reuid nobody --regid nogroup"
    sh(f"{as_user} --clear-groups rackwatch alerts")
    sh(f"{as_user} --clear-groups rackwatch silence c01 --for 1m", code=1)
    readable = f"{as_user} --clear-groups find /var/lib/rackwatch /etc/rackwatch -type f -readable"
    assert subprocess.run(readable.split(), capture_output=True, text=True).stdout == f"{CONFIG}\n"
    sh("useradd --groups rackwatch oncall")
    as_admin = "setpriv --reuid oncall --regid oncall --init-groups"
    sh(f"{as_admin} rackwatch silence c01 --for 1m")
    assert "by oncall" in sh(f"{as_admin} rackwatch silence")


@pytest.mark.parametrize("unit", [CONTROLLER, AGENT])
def test_a_reload_keeps_the_process_and_survives_a_wrong_file(unit):
    pid, good = shown(unit, "MainPID"), CONFIG.read_text()
    CONFIG.write_text(good + "pagng: {}\n")
    sh(f"systemctl reload {unit}")
    wait_for(lambda: "did you mean paging" in journal(unit))
    CONFIG.write_text(good)
    sh(f"systemctl reload {unit}")
    wait_for(lambda: "reloaded" in journal(unit).partition("did you mean")[2])
    wait_for(lambda: shown(unit, "ActiveState") == "active")
    assert shown(unit, "MainPID") == pid


def test_one_command_adds_a_rack():
    pid = shown(AGENT, "MainPID")
    sh("rackwatch enrol r02 --nodes c03")
    wait_for(
        lambda: json.loads(sh("rackwatch status --json"))["agents"].get("r02", {}).get("heard")
    )
    assert shown(AGENT, "MainPID") == pid
    sh("rackwatch keys --revoke r02")


def test_hung_services_are_restarted_and_healthy_ones_are_not():
    for template in (CONTROLLER, "rackwatch-agent@"):
        folder = Path(f"/etc/systemd/system/{template}.service.d")
        folder.mkdir()
        (folder / "quick.conf").write_text(
            "[Service]\nWatchdogSec=15\nTimeoutAbortSec=1\nRestartSec=1"
        )
    assert "Stopped rackwatch-agent@r02" in sh("rackwatch install")
    units = (CONTROLLER, AGENT)
    for unit in units:
        fed = shown(unit, "WatchdogTimestampMonotonic")
        wait_for(lambda unit=unit, fed=fed: shown(unit, "WatchdogTimestampMonotonic") != fed)
    assert [shown(unit, "NRestarts") for unit in units] == ["0", "0"]
    for unit in units:
        os.kill(int(shown(unit, "MainPID")), signal.SIGSTOP)
    wait_for(lambda: [shown(unit, "NRestarts") for unit in units] == ["1", "1"])
    wait_for(lambda: [shown(unit, "ActiveState") for unit in units] == ["active", "active"])
    assert journal().count("Watchdog timeout") == 2
