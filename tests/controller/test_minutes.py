"""A real controller, given minutes over the wire at set times."""

import signal
import socket

import numpy as np
from msgspec.structs import replace
from support.site import START, TWO_RACKS, DrivenSite, rack_settings

from rackwatch.controller.history import StoredHistory
from rackwatch.core.alerts import BlindSpot
from rackwatch.core.wire import Heartbeat


def stored(site, time, as_scored=True):
    (minute,) = StoredHistory(site.config, time, time, as_scored).minutes(time, time + 1)
    return minute


def test_a_cpu_past_its_limit_pages_in_its_second_minute_with_no_history(site):
    site.readings["c01"] |= {"cpu1_temp_c": 91, "cpu_limit_c": 88}
    site.readings["c02"] |= {"cpu1_temp_c": 91}  # under the 95 C that holds where a BMC is mute
    site.readings["c05"] |= {"cpu1_temp_c": 97}
    site.play()
    assert site.alerts() == []
    site.play()
    assert {node for alert in site.alerts() for node in alert.nodes} == {"c01", "c05"}
    assert {(alert.kind, alert.tier) for alert in site.alerts()} == {("overheat", "CRITICAL")}
    site.syslog.settimeout(60)
    while site.alerts()[0].id not in site.syslog.recv(2048).decode():
        pass


def test_a_late_rack_holds_up_no_other_and_its_data_is_kept_but_never_pages(site):
    site.play()
    site.readings["c05"]["cpu1_temp_c"] = 110
    site.set_time(START + 121)
    site.deliver({"r01": site.message("r01", START + 120)})
    assert site.ask("ping") == START + 60  # still within the grace period
    site.play(2, racks=["r01"])
    for time in (START + 120, START + 180):
        site.deliver({"r02": site.message("r02", time)})
    site.readings["c05"]["cpu1_temp_c"] = 45
    site.play(2)

    assert site.alerts(tiers=()) == []
    assert site.status().agents["r02"].late == 2
    scored, kept = stored(site, START + 120), stored(site, START + 120, as_scored=False)
    assert np.isfinite(scored.values[:4]).all() and np.isnan(scored.values[4:]).all()
    assert kept.values[kept.fleet.row["c05"], kept.signals.index("cpu1_temp_c")] > 100


def test_no_minute_waits_for_an_agent_that_has_moved_past_it_with_nothing_spooled(site):
    site.play()
    site.set_time(START + 181)
    site.kill()
    site.start_controller()
    for time in (START + 120, START + 180):
        site.deliver({"r01": site.message("r01", time)})
    site.feeder.send({"r02": site.message("r02", START + 180)})
    site.wait_for(site.feeder.settled)
    assert site.ask("ping") == START + 60
    site.feeder.send({"r02": Heartbeat(rack="r02", time=site.now, spooled=0)})
    site.wait_for(lambda: site.ask("ping") == START + 180)


def test_a_silent_agent_is_one_alert_that_a_restart_neither_ends_nor_repeats(site):
    site.play(5)
    site.play(2, racks=["r01"])
    assert site.status().blind_spots == ()
    site.play(25, racks=["r01"])
    site.kill()
    site.start_controller()
    site.play(5, racks=["r01"])
    (alert,) = site.alerts(tiers=())
    assert (alert.kind, alert.end, alert.nodes) == (
        "monitoring",
        None,
        ("c05", "c06", "c07", "c08"),
    )
    assert "silent: r02" in site.output("status")

    site.play(35)
    assert [event for event, _ in site.pages() if event != "reminder"] == ["opened", "recovered"]


def test_racks_that_fall_silent_together_are_one_alert(tmp_path):
    with DrivenSite(tmp_path, {f"r{n}": f"c{n}" for n in range(1, 6)}) as site:
        site.start_controller()
        site.play(2)
        site.play(8, racks=["r5"])
        (alert,) = site.alerts()
        assert "r[1-4]" in alert.summary


def test_a_minute_holds_what_the_rack_said_of_its_own_nodes_only(site):
    spot = BlindSpot("bmc-login", "Refused.", "Check the password.", ("c01", "c05"))
    first = site.message(
        "r01",
        START + 60,
        pdu_power_w={"a": 600.0, "b": 650.0},
        failed_parts={"c01": ("PSU 2",), "c05": ("not ours",)},
        firmware={"c02": "7.10"},
        models={"c01": "R750", "c05": "not ours"},
        blind_spots=(spot,),
    )
    site.readings["c05"]["power_w"] = float("inf")
    second = site.message("r02", START + 60, pdu_power_w={"a": 600.0, "b": None})
    site.close(
        {"r01": replace(first, nodes=("c01", "c02", "c03", "c06")), "r02": second}, first.time
    )

    minute = stored(site, START + 60)
    power = minute.values[:, minute.signals.index("power_w")]
    assert np.isnan(power).tolist() == [False, False, False, True, True, False, False, False]
    assert minute.pdu_power_w == {"r01": 1250.0}
    assert (minute.failed_parts, minute.firmware) == ({"c01": ("PSU 2",)}, {"c02": "7.10"})
    assert minute.fleet.types == ("R750", *[""] * 7)
    assert minute.blind_spots == (replace(spot, nodes=("c01",)),)


def test_sighup_adds_and_removes_nodes_and_a_bad_file_changes_nothing(tmp_path, monkeypatch):
    with DrivenSite(tmp_path) as site, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{tmp_path}"[:100])
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{tmp_path}"[:100])
        systemd.settimeout(120)

        def hear(*states):
            for state in states:
                while systemd.recv(100).decode() != state:
                    pass

        def reload():
            site.processes["controller"].send_signal(signal.SIGHUP)
            hear("RELOADING=1", "READY=1")

        site.start_controller()
        hear("READY=1", "WATCHDOG=1")
        site.readings["c01"]["cpu1_temp_c"] = 99
        site.play(3)
        site.configure(racks=rack_settings({"r01": TWO_RACKS["r01"], "r03": "c09"}))
        site.readings["c09"] = site.readings["c02"]
        reload()
        site.play(6)
        assert stored(site, site.minute).fleet.nodes == ("c01", "c02", "c03", "c04", "c09")
        assert len(stored(site, START + 60).fleet.nodes) == 8

        site.config_path.write_text("racks: [")
        reload()
        site.configure(controller={"listen": "tcp://127.0.0.1:1"})
        reload()
        site.play()
        assert site.log().count("keeping the old configuration") == 2
        assert "controller.listen needs a restart" in site.log()
        assert site.status().reporting == 5
        assert [event for event, _ in site.pages()] == ["opened"]
        assert site.stop() == 0
