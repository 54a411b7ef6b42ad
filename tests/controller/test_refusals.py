"""What must not get in is refused and counted, and the other racks never notice."""

import shutil

import msgspec
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from support.site import START, DrivenSite

from rackwatch.controller.ingest import _flaw, _resolved
from rackwatch.core import wire
from rackwatch.core.wire import Heartbeat, RackMinute, Receipt, WireError
from rackwatch.lab.feeder import Feeder
from rackwatch.plugins import curve


def refused(site, reason, count=1):
    site.wait_for(lambda: site.ask("status")["refused"].get(reason, 0) >= count)


def test_bad_messages_are_refused_counted_and_harmless(site):
    good = site.message("r02", START + 60)
    malformed = [
        (b"",),
        (b"\xc1 not MessagePack",),
        (wire.encode(good), b"a second frame"),
        (wire.encode(Receipt(time=0)),),
        (wire.encode(replace(good, version=99)),),
        (wire.encode(replace(good, statistics=b"short")),),
        (wire.encode(replace(good, time=START + 61)),),
        (wire.encode(replace(good, time=60 * 2**58)),),
        (wire.encode(replace(good, nodes=("c05",) * 4)),),
        (wire.encode(Heartbeat(rack="r02", time=float("nan"))),),
    ]
    for frames in malformed:
        site.feeder.send_frames("r02", *frames)
    site.feeder.send_frames("r02", wire.encode(site.message("r01", START + 60)))
    site.feeder.send_frames("r02", bytes(wire.MAX_MESSAGE_BYTES + 1))
    refused(site, "oversized")
    assert site.ask("status")["refused"] == {"malformed": 10, "wrong rack": 1, "oversized": 1}
    assert site.query("SELECT * FROM rack_minutes") == []

    site.feeder.send_frames("r02", bytes(3 * wire.MAX_MESSAGE_BYTES))  # is hung up on, unread
    site.play(racks=["r01"])
    assert site.status().reporting == 4


def test_a_rack_that_sends_nonsense_readings_does_not_blind_the_others(site):
    noise = np.random.default_rng(0)
    site.readings["c01"]["cpu1_temp_c"] = 99
    for minute in range(40):
        time = site.minute + 60
        names = (*site.readings["c05"], *(f"extra {minute % 3} {n}'" for n in range(200)))
        junk = {"signals": names, "statistics": noise.bytes(16 * 4 * len(names))}
        second = site.message("r02", time, pdu_power_w={"a": 1e308, "b": 1e308}, **junk)
        site.close({"r01": site.message("r01", time), "r02": second}, time)
    assert [alert.kind for alert in site.alerts(nodes=["c01"], open=True)] == ["overheat"]
    assert site.alerts(nodes=["c02", "c03", "c04"]) == []
    assert "Warning" not in site.log()


def test_an_unknown_or_revoked_key_is_refused_and_a_new_one_is_taken_at_once(site, tmp_path):
    site.play()
    old = replace(site.config, state_dir=tmp_path / "old")
    shutil.copytree(curve.keys_folder(site.config), curve.keys_folder(old))
    site.output("keys", "--revoke", "r02")

    def is_refused():  # on the connection that it already had
        site.feeder.send({"r02": Heartbeat(rack="r02", time=site.now)})
        return site.ask("status")["refused"].get("unknown key")

    site.wait_for(is_refused)
    count = site.ask("status")["refused"]["unknown key"]
    with Feeder(old) as stranger:
        stranger.send({"r02": site.message("r02", START + 120)})
        refused(site, "unknown key", count + 1)
        site.play(racks=["r01"])
        assert not stranger.settled()
    assert site.query("SELECT count(*) FROM rack_minutes WHERE rack = 'r02'") == [(1,)]

    assert "agent-r02.key" in site.output("keys")

    def is_taken():
        with Feeder(site.config) as renewed:
            renewed.send({"r02": site.message("r02", START + 120)})
            return list(renewed.replies(0.5))

    site.wait_for(is_taken)


def test_keys_are_private_and_never_replaced(tmp_path):
    with DrivenSite(tmp_path) as site:
        folder = curve.keys_folder(site.config)
        before = {path: path.read_bytes() for path in folder.iterdir()}
        assert {path.stat().st_mode & 0o077 for path in (folder, *before)} == {0}
        assert curve.make_keys(site.config) == []
        (folder / "controller.key").unlink()  # as on an agent's host
        done = site.run("keys")
        assert done.returncode == 2 and "controller's host" in done.stderr
        assert all(path.read_bytes() == before[path] for path in folder.iterdir())


def test_a_key_among_systemds_credentials_comes_first(tmp_path, monkeypatch):
    with DrivenSite(tmp_path) as site:
        keys = curve.agent_keys(site.config, "r01")
        curve.agent_key_path(site.config, "r01").rename(tmp_path / "agent-r01.key")
        monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
        assert curve.agent_keys(site.config, "r01") == keys
        assert curve.make_keys(site.config) == []


def test_only_a_host_that_others_can_name_is_listened_on_beyond_loopback(monkeypatch):
    hosts = {"head": "127.0.1.1", "head-bmc-net": "192.0.2.7", "localhost": "127.0.0.1"}
    monkeypatch.setattr("socket.gethostbyname", lambda name: hosts.get(name, name))
    bound = [_resolved(f"tcp://{host}:7470")[6:-5] for host in (*hosts, "127.0.0.1", "[::1]")]
    assert bound == ["0.0.0.0", "192.0.2.7", "127.0.0.1", "127.0.0.1", "[::1]"]


VALID = RackMinute(rack="r", time=60, nodes=("a", "b"), signals=("power_w",), statistics=bytes(32))
seeded = settings(max_examples=300, derandomize=True, deadline=None, database=None)
leaves = st.none() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.binary()
anything = st.recursive(leaves, lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=6)


def decodes_soundly_or_is_refused(frame):
    try:
        message = wire.decode(frame)
    except WireError:
        return
    assert wire.encode(wire.decode(wire.encode(message))) == wire.encode(message)
    if isinstance(message, RackMinute):
        assert len(message.statistics) == 16 * len(message.nodes) * len(message.signals)
    if not isinstance(message, Receipt) and not _flaw(message):
        assert 0 <= message.time < 2**63


@seeded
@given(st.binary())
@example(b"\x81\xa1x" + b"\x91" * 100_000)
@example(b"\xdd\xff\xff\xff\xff")
def test_the_decoder_survives_any_bytes(frame):
    decodes_soundly_or_is_refused(frame)


@seeded
@given(st.integers(0, 10_000), st.integers(0, 5), st.binary(max_size=5))
def test_the_decoder_survives_damage_to_a_message(place, cut, patch):
    frame = wire.encode(VALID)
    place %= len(frame)
    decodes_soundly_or_is_refused(frame[:place] + patch + frame[place + cut :])


@pytest.mark.parametrize("valid", [VALID, Heartbeat(rack="r", time=1.0)], ids=["minute", "beat"])
@seeded
@given(data=st.data(), value=anything)
def test_the_decoder_survives_any_value_in_any_field(valid, data, value):
    fields = msgspec.msgpack.decode(wire.encode(valid))
    fields[data.draw(st.sampled_from(sorted(fields)))] = value
    decodes_soundly_or_is_refused(wire.encode(fields))
