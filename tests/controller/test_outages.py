"""Real agents and a real controller that lose each other."""

import contextlib
import socket
import threading

from support.disk import fill, small_disk
from support.site import emulated_site

from rackwatch.core.times import DAY


def spooled(site, rack):
    return {int(path.stem) for path in site.config.state_dir.glob(f"agents/{rack}/spool/*.minute")}


def stored(site, rack):
    return {time for time, name in site.stored_minutes() if name == rack}


class Cable:
    """A TCP relay on loopback. Once cut it passes nothing on and closes nothing, as a dead link."""

    def __init__(self, port):
        self._server, self._port = socket.create_server(("127.0.0.1", 0)), port
        self.address = f"tcp://127.0.0.1:{self._server.getsockname()[1]}"
        self.whole = threading.Event()
        self.whole.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._server.accept()
                far = socket.create_connection(("127.0.0.1", self._port))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source, target):
        with contextlib.suppress(OSError), source:
            while data := source.recv(65536):
                self.whole.wait()
                target.sendall(data)


def test_a_partition_is_one_alert_and_loses_no_minute(tmp_path):
    with emulated_site(tmp_path, {"r01": "c01", "r02": "c02"}, speed=120) as site:
        site.start_controller()
        site.start_agent("r01")
        site.wait_for(lambda: site.log("r01"))  # so it has read the controller's own address
        address = site.config.controller.address
        with contextlib.closing(Cable(int(address.rpartition(":")[2]))) as cable:
            site.configure(controller={"address": cable.address})
            site.start_agent("r02")
            site.wait_for(lambda: site.status().reporting == 2)

            cable.whole.clear()
            (alert,) = site.wait_for(site.alerts)
            held = spooled(site, "r02")
            cable.whole.set()
            site.wait_for(lambda: held <= stored(site, "r02"))
            site.wait_for(lambda: site.alerts(open=False))

        assert (alert.kind, alert.nodes) == ("monitoring", ("c02",))
        assert len(held) >= 3 and len(site.alerts()) == 1
        assert [agent.dropped for agent in site.status().agents.values()] == [0, 0]
        assert site.status().agents["r01"].missed == 0


def test_an_agents_corrupt_spool_and_full_disk_cost_only_the_damaged_minute(tmp_path):
    with (
        emulated_site(tmp_path, {"r01": "c01"}, speed=120) as site,
        small_disk(site.config.state_dir, "agents") as disk,
    ):
        site.start_agent("r01")
        site.wait_for(lambda: len(spooled(site, "r01")) >= 3)
        site.stop("r01")
        damaged, *sound = sorted(spooled(site, "r01"))
        path = disk / f"r01/spool/{damaged}.minute"
        path.write_bytes(path.read_bytes()[:-9])
        fill(disk / "ballast")

        site.start_agent("r01")
        site.wait_for(lambda: "using memory" in site.log("r01"))
        site.start_controller()
        site.wait_for(lambda: set(sound) <= stored(site, "r01") and site.status().reporting)
        site.wait_for(lambda: site.status().agents["r01"].dropped == 1)
        assert damaged not in stored(site, "r01")


def test_after_a_day_away_the_present_comes_first_and_the_backlog_pages_nobody(tmp_path):
    """The agent lives through the day on a very fast clock, and the controller on the usual one."""
    with emulated_site(tmp_path, {"r01": "c01"}, speed=60) as site:
        site.start_controller()
        site.start_agent("r01")
        site.wait_for(lambda: site.status().reporting)
        site.stop()
        site.stop("r01")
        left, before = site.status().minute, stored(site, "r01")

        site.readings["c01"]["cpu1_temp_c"] = 99
        site.set_clock(6000, site.config.clock.now())
        site.start_agent("r01")
        site.wait_for(
            lambda: site.config.clock.now() > left + DAY and len(spooled(site, "r01")) > 99, 900
        )
        site.stop("r01")
        site.readings["c01"]["cpu1_temp_c"] = 45
        backlog = spooled(site, "r01")

        site.set_clock(60, site.config.clock.now() + 120)
        returned = site.config.clock.now()
        site.start_agent("r01")
        site.wait_for(lambda: max(spooled(site, "r01")) > returned)
        site.start_controller()
        site.wait_for(lambda: backlog <= stored(site, "r01"))
        site.wait_for(lambda: site.status().minute > returned and site.status().reporting)

        (first,) = site.query(
            "SELECT time FROM rack_minutes WHERE time > ? ORDER BY rowid", left + 120
        )[0]
        assert first > returned
        assert before <= stored(site, "r01")
        assert site.alerts(tiers=()) == site.pages() == []
        assert site.status().minutes_skipped >= DAY // 60
        assert site.status().agents["r01"].dropped == 0
        assert site.json("node", "c01", "--last", "2d")[0]["signals"]["cpu1_temp_c"]["max"] > 98
