"""Things break around a real controller. Minutes and alerts are counted before and after."""

import sys

import pytest
from support.disk import fill, small_disk
from support.site import START, DrivenSite

from rackwatch.controller.checkpoint import checkpoint_path
from rackwatch.core.times import DAY, HOUR
from rackwatch.core.wire import Heartbeat


def holdings(site):
    minutes = site.stored_minutes()
    return minutes, [alert.id for alert in site.alerts()], site.query("PRAGMA integrity_check")


def with_open_alert(site):
    site.readings["c01"]["cpu1_temp_c"] = 99
    site.play(4)
    minutes, alerts, _ = held = holdings(site)
    assert (len(minutes), len(alerts)) == (8, 1)
    return held


def events(site):
    return [event for event, _ in site.pages() if event != "reminder"]


def test_a_minute_acknowledged_before_a_crash_is_scored_after_it(site):
    site.readings["c01"]["cpu1_temp_c"] = 99
    site.play()
    site.set_time(START + 121)
    site.deliver({"r01": site.message("r01", START + 120)})
    site.kill()
    site.set_time(START + 150)
    site.start_controller()
    site.deliver({"r02": site.message("r02", START + 120)})
    (alert,) = site.wait_for(site.alerts)
    assert alert.raised_at == START + 120


@pytest.mark.parametrize(
    "damage", [b"", b"{}\n", b'{"version":2,"time":0,"bundle":"","crc32":0}\n']
)
def test_an_unusable_checkpoint_loses_and_repeats_no_alert(site, damage):
    _, alerts, _ = with_open_alert(site)
    assert site.stop() == 0
    path = checkpoint_path(site.config)
    path.write_bytes(damage or path.read_bytes()[:-9])
    site.start_controller()
    site.play(5)
    assert "rebuilding baselines" in site.log()
    assert [alert.id for alert in site.alerts(open=True)] == alerts
    assert events(site) == ["opened"]


def test_a_clock_that_leaps_ahead_and_back_deletes_nothing_and_pages_nobody_twice(site):
    minutes, alerts, _ = with_open_alert(site)
    present, site.minute = site.minute, site.minute + 3650 * DAY
    site.set_time(site.minute + 1)
    site.wait_for(lambda: "passed unscored" in site.log())
    site.play(2)
    site.minute = present + 120
    site.set_time(site.minute + 1)
    site.wait_for(lambda: "clock has gone back" in site.log())
    site.play(3)

    after = holdings(site)
    assert after[0][:8] == minutes and len(after[0]) == 18
    assert after[1:] == (alerts, [("ok",)])
    assert events(site) == ["opened"]
    site.readings["c05"]["cpu1_temp_c"] = 99
    site.play(2)
    assert site.alerts(nodes=["c05"])


@pytest.mark.parametrize(("skew", "words"), [(HOUR, "60 min ahead of"), (-300, "5 min behind")])
def test_an_agent_with_a_wrong_clock_is_one_alert_and_its_minutes_are_kept(site, skew, words):
    site.play(2)
    site.readings["c05"]["cpu1_temp_c"] = 99
    for _ in range(12):
        site.feeder.send({"r02": Heartbeat(rack="r02", time=site.now + skew)})
        site.deliver({"r02": site.message("r02", site.minute + 60 + skew)})
        site.play(racks=["r01"])
    (alert,) = site.alerts()
    assert alert.kind == "monitoring" and f"r02 is {words}" in alert.summary
    assert site.status().agents["r02"].late >= 10
    site.play(10, racks=["r01"])
    assert [spot.key for spot in site.status().blind_spots] == ["agent:r02"]


def test_two_agents_for_one_rack_are_reported_and_no_minute_is_doubled(site):
    def play(*instances):
        for instance in instances:
            site.feeder.send({"r01": Heartbeat(rack="r01", time=site.now, instance=instance)})
            site.deliver({"r01": site.message("r01", site.minute + 60)})
        site.play()

    for instance in ("old", "old", "restarted", "restarted"):
        play(instance)
    assert site.status().blind_spots == ()
    for _ in range(6):
        play("restarted", "second")
    (alert,) = site.alerts()
    assert "Two agents" in alert.summary
    assert len(holdings(site)[0]) == 20


def test_a_second_controller_stops_and_the_first_goes_on(site):
    before = with_open_alert(site)
    done = site.run("controller")
    assert done.returncode == 1
    assert f"process {site.processes['controller'].pid}" in done.stderr
    assert holdings(site) == before
    site.play()


def test_a_database_on_nfs_is_refused(tmp_path):
    """Only the kernel's list of mounts is stood in for."""
    with DrivenSite(tmp_path) as site:
        site.configure(state_dir=str(tmp_path / "home dirs/rackwatch"))
        mounts = tmp_path / "mounts"
        mounts.write_text(f"/dev/a / ext4 rw 0 0\nnas:/h {tmp_path}/home\\040dirs nfs4 rw 0 0\n")
        site.program = (
            *(sys.executable, "-c"),
            "from rackwatch.controller.store import lock; from rackwatch.cli.main import main; "
            f"lock.MOUNTS = lock.Path({str(mounts)!r}); main()",
        )
        done = site.run("controller")
        assert done.returncode == 2 and "is on nfs4" in done.stderr
        assert not list(site.config.state_dir.glob("*.db"))


def test_a_damaged_database_stops_the_controller_with_the_cure(site):
    site.stop()
    database = site.config.state_dir / "rackwatch.db"
    database.write_bytes(b"not a database" * 1000)
    for command in ("controller", "status"):
        done = site.run(command)
        assert done.returncode == 1 and "rackwatch restore" in done.stderr
    assert database.read_bytes().startswith(b"not a database")


def test_a_full_disk_pages_first_then_stops_the_controller_and_loses_nothing(tmp_path):
    with small_disk(tmp_path) as disk, DrivenSite(tmp_path, state_dir=str(disk)) as site:
        site.start_controller()
        with_open_alert(site)
        ballast = disk / "ballast"
        ballast.write_bytes(bytes(20 << 20))
        site.play(5)
        assert "MB are free" in site.alerts(kinds=["monitoring"])[0].summary
        minutes, alerts, _ = holdings(site)

        fill(ballast)
        site.set_time(site.minute + 61)
        site.feeder.send({rack: site.message(rack, site.minute + 60) for rack in site.config.racks})
        assert site.processes.pop("controller").wait(120) == 1
        assert "disk is full: free some space" in site.log() and "Traceback" not in site.log()
        assert not site.feeder.settled()

        ballast.unlink()
        site.start_controller()
        site.play(2)
        after = holdings(site)
        assert after[0][: len(minutes)] == minutes and len(after[0]) == len(minutes) + 4
        assert after[1:] == (alerts, [("ok",)])
