"""`rackwatch agent` as a process, on a fast clock."""

import os
import random
import re
import signal
import socket
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support import needs
from support.receiver import Receiver, cells
from support.site import HEALTHY, Site, fast_clock

from rackwatch.lab.emulator.rack import EmulatedRack
from rackwatch.lab.emulator.service import HTML_ERROR, Reply

ACCOUNT = {"username": "reader", "password_file": "password"}


@contextmanager
def rack_site(folder, nodes, speed=120, password=None, **agent):
    def readings(_node):
        return {name: value + random.random() for name, value in HEALTHY.items()}

    account = password and ("reader", "right")
    with EmulatedRack(folder, nodes, readings, lambda: 1200, account) as bmcs:
        rack = {"nodes": ",".join(nodes), "bmc": bmcs.bmc_pattern}
        agent |= {"redfish": ACCOUNT} if password else {}
        (folder / "password").write_text(password or "")
        with Site(folder, racks={"r01": rack}, clock=fast_clock(speed), agent=agent) as site:
            for service in bmcs.services.values():
                service.clock = site.config.clock
            yield site, bmcs


def next_minutes(site, receiver, count):
    before = len(receiver.take())
    return site.wait_for(
        lambda: receiver.take()[before + count - 1 :] and receiver.minutes[before:]
    )


def next_with(site, receiver, wanted):
    before = len(receiver.take())
    return site.wait_for(lambda: next(filter(wanted, receiver.take()[before:]), None))


def heard(minute):
    return {node for node, name in cells(minute) if name == "power_w"}


def test_troubled_bmcs_give_gaps_and_delay_no_other(tmp_path):
    troubles = {
        "slow": {"delay_s": 20},
        "trickling": {"trickle_s": 0.5},
        "busy": {"canned": Reply(503)},
        "html": {"canned": HTML_ERROR},
        "rebooting": {"down": True, "sessions": {}},
    }
    nodes = ["healthy1", "healthy2", *troubles]
    with (
        rack_site(tmp_path, nodes, 30, "right", request_timeout_s=4) as (site, bmcs),
        Receiver(site.config) as receiver,
    ):
        assert "pinned" in site.output("trust", ",".join(nodes))
        site.start_agent("r01")
        next_with(site, receiver, lambda it: heard(it) == set(nodes))
        for node, trouble in troubles.items():
            vars(bmcs.services[node]).update(trouble)
        _, *during = next_minutes(site, receiver, 4)
        for node in troubles:
            vars(bmcs.services[node]).update(delay_s=0, trickle_s=0, canned=None, down=False)
        next_with(site, receiver, lambda it: heard(it) == set(nodes))
        assert site.stop("r01") == 0
    assert [heard(it) for it in during[1:3]] == [{"healthy1", "healthy2"}] * 2
    assert [it.time - during[0].time for it in during[:3]] == [0, 60, 120]
    assert all(low > 0 for it in receiver.minutes for _, low, _, _ in cells(it).values())
    assert not any(it.blind_spots for it in receiver.minutes)
    for node in nodes:
        assert (bmcs.services[node].most_sessions, bmcs.services[node].sessions) == (1, {})


def test_kill_9_leaks_no_session_and_loses_no_spooled_minute(tmp_path):
    moments = random.Random(1)
    with rack_site(tmp_path, ["c1", "c2"], 600, "right") as (site, bmcs):
        site.output("trust", "c[1-2]")
        spool = site.config.state_dir / "agents/r01/spool"
        for _ in range(6):
            before = bmcs.services["c1"].requests.total()
            site.start_agent("r01")
            site.wait_for(lambda before=before: bmcs.services["c1"].requests.total() > before)
            time.sleep(moments.uniform(0, 0.5))
            site.kill("r01")
        spooled = {int(path.stem) for path in spool.glob("*.minute")}
        with Receiver(site.config) as receiver:
            site.start_agent("r01")
            site.wait_for(lambda: spooled <= {it.time for it in receiver.take()})
            next_with(site, receiver, lambda it: heard(it) == {"c1", "c2"})
    assert spooled
    assert {it.dropped for it in receiver.heartbeats} == {0}
    assert {service.most_sessions for service in bmcs.services.values()} <= {0, 1}


def test_a_wrong_password_and_a_roll_out_of_certificates_are_one_alert_each(tmp_path):
    nodes = ("c1", "c2", "c3", "c4")
    with rack_site(tmp_path, nodes, 120, "wrong") as (site, bmcs):
        site.configure(
            racks={f"r0{n}": {"nodes": f"c{n},c{n + 2}", "bmc": bmcs.bmc_pattern} for n in (1, 2)}
        )
        site.output("trust", "c[1-4]")
        site.start_controller()
        for rack in site.config.racks:
            site.start_agent(rack)

        def about(word):
            return [
                it for it in site.alerts() if word in it.summary and set(it.nodes) == set(nodes)
            ]

        site.wait_for(lambda: about("password"))
        (tmp_path / "password").write_text("right")
        site.wait_for(lambda: all(bmcs.services[node].sessions for node in nodes))
        bmcs.change_certificate()
        site.wait_for(lambda: about("certificate"))
        assert site.output("trust", "c[1-4]").startswith("c[1-4]: pinned SHA-256")
        site.wait_for(lambda: about("certificate")[0].end)
        alerts = [it for it in site.alerts() if it.kind != "monitoring" or "device" in it.summary]
    assert [it.kind for it in alerts] == ["monitoring", "monitoring"]
    assert not any(service.locked_out for service in bmcs.services.values())


def test_it_tells_systemd_and_reloads_on_sighup(tmp_path):
    with ExitStack() as stack:
        site, bmcs = stack.enter_context(rack_site(tmp_path, ["c1", "c2"]))
        receiver = stack.enter_context(Receiver(site.config))
        systemd = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        systemd.bind(f"\0rackwatch-test-{os.getpid()}")
        systemd.settimeout(120)
        site.environment = os.environ | {"NOTIFY_SOCKET": f"@rackwatch-test-{os.getpid()}"}

        def expect(*texts):
            for text in texts:
                while not systemd.recv(100).startswith(text):
                    pass

        site.start_agent("r01")
        expect(b"READY=1", b"WATCHDOG=1")
        site.config_path.write_text("racks: [")
        site.processes["r01"].send_signal(signal.SIGHUP)
        expect(b"RELOADING=1", b"READY=1")
        assert "keeping the old configuration" in site.log("r01")
        next_with(site, receiver, lambda it: heard(it) == {"c1", "c2"})
        pdus = {"a": {"address": bmcs.pdu_address}}
        site.configure(racks={"r01": {"nodes": "c2", "bmc": bmcs.bmc_pattern, "pdus": pdus}})
        site.processes["r01"].send_signal(signal.SIGHUP)
        expect(b"RELOADING=1", b"READY=1")
        next_with(site, receiver, lambda it: (heard(it), it.pdu_power_w) == ({"c2"}, {"a": 1200}))
        second = site.run("agent", "--rack", "r01")
        assert (second.returncode, "another agent" in second.stderr) == (1, True)
        assert "numpy" not in Path(f"/proc/{site.processes['r01'].pid}/maps").read_text()


def test_it_carries_on_when_the_clock_jumps(tmp_path):
    with rack_site(tmp_path, ["c1"]) as (site, _), Receiver(site.config) as receiver:
        site.set_wall_clock("by 0")
        site.start_agent("r01")
        start = next_with(site, receiver, heard).time
        site.set_wall_clock("by 36000")
        next_with(site, receiver, lambda it: heard(it) and it.time > start + 10**6)
        site.set_wall_clock("by -36000")
        next_with(site, receiver, lambda it: heard(it) and it.time < start - 10**6)
    assert len(receiver.minutes) < 1000
    assert {it.dropped for it in receiver.heartbeats} == {0}


def test_the_source_in_the_docs_works_from_a_package_of_its_own(tmp_path):
    page = (needs.CHECKOUT / "docs/sources.md").read_text()
    (tmp_path / "rackwatch_files.py").write_text(re.findall(r"(?s)```python\n(.*?)```", page)[0])
    metadata = tmp_path / "rackwatch_files-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: rackwatch-files\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(
        "[rackwatch.sources]\nfiles = rackwatch_files:FileSource"
    )
    (tmp_path / "c1").write_text("31.5\n")
    sources = {"files": {"folder": str(tmp_path), "signal": "coolant_temp_c"}}
    racks = {"r01": {"nodes": "c[1-2]", "sources": sources}}
    with (
        Site(tmp_path, racks=racks, clock=fast_clock(120)) as site,
        Receiver(site.config) as receiver,
    ):
        site.environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        site.start_agent("r01")
        found = cells(next_with(site, receiver, cells))
    assert {key: it[0] for key, it in found.items()} == {("c1", "coolant_temp_c"): 31.5}
