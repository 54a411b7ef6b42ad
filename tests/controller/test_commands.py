"""status, node, maintenance, label, backup and restore, against a real controller."""

import grp
import os
import pwd
import socket
import tarfile

import pytest
from support import needs
from support.site import START, DrivenSite

from rackwatch.controller.history import StoredHistory
from rackwatch.controller.local_socket import identify, short_address, socket_path
from rackwatch.controller.store.labels import read_labels
from rackwatch.controller.store.reading import reading
from rackwatch.core.alerts import Label
from rackwatch.core.errors import InputError, RackwatchError
from rackwatch.core.jobs import Maintenance
from rackwatch.core.times import format_time

ME = pwd.getpwuid(os.geteuid()).pw_name


def refusal(site, *words):
    done = site.run(*words)
    assert done.returncode == 2 and "Traceback" not in done.stderr, done.stderr
    return done.stderr


@pytest.fixture
def alert(site):
    site.readings["c01"]["cpu1_temp_c"] = 99
    site.play(3)
    return site.alerts()[0]


def test_status_says_what_is_open_and_fails_when_the_controller_is_down(site, alert):
    (status,) = site.json("status")
    assert (status["running"], status["minute"]) == (True, format_time(START + 180))
    assert (status["reporting"], status["open_alerts"]["CRITICAL"]) == (8, 1)
    assert status["agents"]["r01"]["newest"] == status["minute"]
    site.kill()
    done = site.run("status")
    assert done.returncode == 1
    assert "NOT ANSWERING" in done.stdout and "1 CRITICAL" in done.stdout
    assert "does not answer" in site.run("label", alert.id, "true").stderr


def test_node_shows_readings_and_alerts_and_keeps_a_bmcs_text_as_text(site, alert):
    site.close({"r01": site.message("r01", START + 240, models={"c01": "R\x1b[2J"})}, START + 240)
    hot, silent = site.json("node", "c01,c05")
    assert 98 <= hot["signals"]["cpu1_temp_c"]["latest"] <= 100
    assert [each["id"] for each in hot["alerts"]] == [alert.id]
    assert silent["signals"]["power_w"]["latest"] is None and silent["alerts"] == []
    text = site.output("node", "c01")
    assert alert.id in text and "R\\x1b[2J" in text
    assert "c99" in refusal(site, "node", "c99")


def test_maintenance_reaches_the_pipeline_and_records_who_declared_it(site):
    site.play()
    (window,) = site.json("maintenance", "c01,c02", "--for", "1h", "-m", "new fans")
    assert (window["nodes"], window["user"]) == ("c[01-02]", ME)
    site.play(2)
    assert site.json("maintenance") == [window]
    assert f"ended by {ME}" in site.output("maintenance", "--end", window["id"])
    site.play(2)
    minutes = StoredHistory(site.config, START, site.minute).minutes(START, site.minute + 1)
    held = (Maintenance(START + 61, START + 241, ("c01", "c02")),)
    assert [minute.maintenance for minute in minutes] == [(), held, held, held, ()]

    assert "--all" in refusal(site, "maintenance", "--for", "1h")
    assert "c99" in refusal(site, "maintenance", "c[01,99]", "--for", "1h")
    assert "30 days" in refusal(site, "maintenance", "--all", "--for", "9w")
    assert "past" in refusal(site, "maintenance", "c01", "--for", "1h", "--start", START - 999)


def test_labels_are_recorded_replaced_and_given_to_training(site, alert):
    site.output("label", alert.id, "true")
    site.output("label", alert.id, "false", "-m", "a burn-in")
    site.output("label", "c05,c06", "missed", "--start", START + 60, "--kind", "fan_drop")
    first, second = site.json("label")
    assert (first["verdict"], first["user"], first["comment"]) == ("false", ME, "a burn-in")
    with reading(site.config) as conn:
        assert read_labels(conn, START + 999) == [
            Label(alert.start, START + 999, "node", "c01", "healthy"),
            Label(START + 60, START + 181, "node", "c[05-06]", "fan_drop"),
        ]
    site.output("label", "--remove", first["id"])
    assert site.json("label") == [second]
    assert "no alert" in refusal(site, "label", "nothing", "true")
    assert "--start" in refusal(site, "label", "c01", "missed")


def test_a_verdict_on_a_monitoring_alert_is_not_given_to_training(site):
    site.play(6, racks=["r01"])
    site.ask("label", verdict="false", alert_id=site.alerts()[0].id)
    with reading(site.config) as conn:
        assert read_labels(conn, site.minute) == []


def test_a_bad_request_is_answered_and_stops_nothing(site):
    with pytest.raises(InputError, match="verdict"):
        site.ask("label", verdict=7)
    with pytest.raises(InputError, match="no request"):
        site.ask("reboot")
    with socket.socket(socket.AF_UNIX) as link, short_address(socket_path(site.config)) as address:
        link.connect(address)
        link.sendall(b"\xff[[[\n")
        assert b"malformed" in link.recv(1000)
    site.play()


def test_another_user_may_ping_but_not_change_state(site):
    needs.root()
    nobody = pwd.getpwnam("nobody")
    assert identify(nobody.pw_uid, nobody.pw_gid, grp.getgrgid(nobody.pw_gid).gr_name).is_admin
    site.config.state_dir.chmod(0o755)
    with short_address(socket_path(site.config)) as address:
        for name, reply in (("ping", b'"exit_code":0'), ("maintenance", b"only root")):
            with socket.socket(socket.AF_UNIX) as link:
                os.seteuid(nobody.pw_uid)
                try:
                    link.connect(address)
                finally:
                    os.seteuid(0)
                link.sendall(b'{"name": "%s"}\n' % name.encode())
                assert reply in link.recv(1000)
    with pytest.raises(RackwatchError, match="missing required field"):
        site.ask("maintenance")


def test_a_backup_of_a_running_controller_carries_on_elsewhere(site, alert, tmp_path):
    backup = tmp_path / "backup.tar"
    site.output("backup", backup)
    assert backup.stat().st_mode & 0o077 == 0
    assert "new file" in refusal(site, "backup", backup)
    assert "stop it first" in site.run("restore", backup).stderr
    site.kill()

    site.config.state_dir.rename(tmp_path / "lost")
    site.output("restore", backup)
    site.start_controller()
    site.play(2)  # the agents' old keys are accepted
    assert [each.id for each in site.alerts(open=True)] == [alert.id]
    assert site.query("SELECT count(*) FROM rack_minutes") == [(10,)]
    assert site.pages() == [("opened", alert.id)]
    assert "rebuilding" not in site.log()


def test_restore_checks_first_and_deletes_nothing(tmp_path):
    with DrivenSite(tmp_path) as site:
        site.start_controller()
        site.play(2)
        site.output("backup", tmp_path / "good.tar")
        site.play()
        site.kill()
        whole = (tmp_path / "good.tar").read_bytes()
        with tarfile.open(tmp_path / "good.tar") as archive:
            pages = archive.getmember("rackwatch.db").offset_data + 4096
        zeroed = whole[:pages] + bytes(20_000) + whole[pages + 20_000 :]
        for damaged in (b"", whole[:pages], zeroed):
            (tmp_path / "bad.tar").write_bytes(damaged)
            assert "nothing was changed" in refusal(site, "restore", tmp_path / "bad.tar")
        assert site.status().minute == START + 180

        site.output("keys", "--revoke", "r02")
        site.output("restore", tmp_path / "good.tar")
        assert site.status().minute == START + 120
        assert not (site.config.state_dir / "keys/agent-r02.pub").exists()
        (replaced,) = site.config.state_dir.glob("replaced-*")
        site.configure(state_dir=str(replaced))
        assert site.status().minute == START + 180
