import pytest
from support.devices import HandClock, wait_for
from support.receiver import Receiver

from rackwatch.agent import uplink as module
from rackwatch.agent.spool import Spool
from rackwatch.agent.uplink import Uplink
from rackwatch.core import wire
from rackwatch.lab.site import NO_BMC, Site
from rackwatch.plugins.curve import agent_keys

NOW = HandClock().now()


@pytest.fixture
def link(tmp_path):
    with Site(tmp_path, racks={"r01": {"nodes": "c1", "bmc": NO_BMC}}) as site:
        spool = Spool(tmp_path / "spool", 10_000, 10**9)
        keys = agent_keys(site.config, "r01")
        uplink = Uplink(site.config.controller.address, keys, "r01", spool, HandClock())
        yield site.config, spool, uplink
        uplink.close()


def fill(spool, minutes_ago):
    for ago in minutes_ago:
        spool.put(
            wire.RackMinute(rack="r01", time=NOW - 60 * ago, nodes=(), signals=(), statistics=b"")
        )


def exchange_until(uplink, receiver, condition):
    wait_for(lambda: (uplink.exchange(0.001), receiver.take()) and condition())
    return [(NOW - minute.time) // 60 for minute in receiver.minutes]


def test_after_an_outage_current_minutes_go_first(link):
    config, spool, uplink = link
    fill(spool, range(200))
    uplink.exchange(0.1)
    with Receiver(config) as receiver:
        order = exchange_until(uplink, receiver, lambda: not spool.times)
    assert list(dict.fromkeys(order)) == [3, 2, 1, 0, *range(4, 200)]
    assert (receiver.heartbeats[0].spooled, spool.drops.total()) == (200, 0)


def test_a_minute_stays_until_its_receipt_and_is_sent_again(link, monkeypatch):
    monkeypatch.setattr(module, "RESEND_AFTER_S", 0.2)
    config, spool, uplink = link
    fill(spool, [0])
    with Receiver(config) as receiver:
        receiver.answer = lambda _: None
        exchange_until(uplink, receiver, lambda: len(receiver.minutes) >= 2)
    assert spool.times == [NOW]
    with Receiver(config) as restarted:
        exchange_until(uplink, restarted, lambda: not spool.times)
    assert restarted.minutes[0] == receiver.minutes[0]


def test_an_unanswered_backlog_holds_up_no_new_minute(link):
    config, spool, uplink = link
    fill(spool, range(10, 60))
    with Receiver(config) as receiver:
        receiver.answer = lambda _: None
        exchange_until(uplink, receiver, lambda: len(receiver.minutes) >= module.WINDOW)
        fill(spool, [0])
        order = exchange_until(uplink, receiver, lambda: receiver.minutes[-1].time == NOW)
    assert set(order) == {0, *range(10, 10 + module.WINDOW)}


def test_a_refused_minute_is_dropped_and_counted(link):
    config, spool, uplink = link
    fill(spool, [0])
    with Receiver(config) as receiver:
        receiver.answer = lambda minute: wire.Receipt(time=minute.time, refusal="it is too old")
        exchange_until(uplink, receiver, lambda: not spool.times)
    assert (spool.times, spool.drops) == ([], {"the controller refused it": 1})
