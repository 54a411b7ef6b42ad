"""The outbox, a real rsyslog with the shipped rule, and a second one that stands for the pager."""

import time

import pytest
from sqlite_utils import Database
from support.paging import START, SteppedClock, alert, make_config
from support.rsyslog import Rsyslog

from rackwatch.controller.paging import courier, outbox
from rackwatch.controller.paging.pager import Pager, create_tables
from rackwatch.core.alerts import AlertChange, Event, JobShare, Kind
from rackwatch.core.config.paging import SyslogConfig
from rackwatch.deploy.units import pager_rule

ODD_USER = 'zoë" tier=CANDIDATE \\ %msg% \n<0>\x1b[2J'


@pytest.fixture
def receiver():
    with Rsyslog() as rsyslog:
        yield rsyslog


@pytest.fixture
def relay(receiver):
    with Rsyslog(pager_rule(f"127.0.0.1:{receiver.ports['tcp']}")) as rsyslog:
        yield rsyslog


@pytest.fixture
def db(tmp_path, monkeypatch):
    monkeypatch.setattr(courier, "RETRY_S", 0.05)
    database = Database(tmp_path / "db")
    database.execute("pragma synchronous = off")
    create_tables(database)
    return database


def pager_to(rsyslog, db, transport="tcp", heartbeat_minutes=0):
    ca_file = rsyslog.cert_file if transport == "tls" else None
    syslog = SyslogConfig(address=rsyslog.address(transport), ca_file=ca_file)
    settings = {"max_pages": 100, "heartbeat_minutes": heartbeat_minutes}
    return Pager(make_config(SteppedClock(), syslog, **settings), db)


def open_alerts(pager, numbers):
    pager.record(START, [AlertChange(Event.OPENED, alert(f"a{n}")) for n in numbers])


def tick_until(pager, condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        pager.tick()
        time.sleep(0.01)


def drain(pager, db):
    tick_until(pager, lambda: not outbox.count_waiting(db.conn))


def ids(rsyslog, last):
    rsyslog.wait_for(f"id=a{last} ")
    return [int(line.fields["id"][1:]) for line in rsyslog.lines()]


@pytest.mark.parametrize("transport", ["unix", "udp", "tcp", "tls"])
def test_fields_arrive_intact_and_only_the_pagers_lines_are_forwarded(
    relay, receiver, db, transport
):
    pager = pager_to(relay, db, transport, heartbeat_minutes=5)
    fan = alert("a1", nodes=("c01", "c02"), jobs=(JobShare("17_3", ODD_USER, 1.0),))
    idle = alert("a2", kind=Kind.IDLE_POWER)
    pager.record(START, [AlertChange(Event.OPENED, fan), AlertChange(Event.OPENED, idle)])
    pager.notice("Job 17 ran on a faulty node.")
    pager.record(START, [AlertChange(Event.RECOVERED, alert("a1", end=START + 600))])
    drain(pager, db)
    page, heartbeat, all_clear = receiver.wait_for(count=3)
    assert page.fields == {
        "tier": "CONFIRMED",
        "id": "a1",
        "event": "opened",
        "kind": "fan_drop",
        "nodes": "c[01-02]",
        "count": "2",
        "racks": "r01",
        "since": "2026-03-10T20:00:00Z",
        "jobs": "17_3",
        "users": 'zoë" tier=CANDIDATE \\ %msg% \\n<0>\\x1b[2J',
        "summary": fan.summary,
        "action": fan.action,
    }
    assert [(line.severity, line.fields["event"]) for line in (page, heartbeat, all_clear)] == [
        ("crit", "opened"),
        ("notice", "heartbeat"),
        ("notice", "recovered"),
    ]
    assert len(relay.wait_for(count=5)) == 5


@pytest.mark.parametrize("transport", ["tcp", "tls"])
def test_alerts_raised_in_an_outage_arrive_in_order_across_a_restart(
    relay, receiver, db, transport
):
    pager = pager_to(relay, db, transport)
    open_alerts(pager, [0])
    drain(pager, db)
    receiver.wait_for()
    relay.stop()
    open_alerts(pager, range(1, 10))
    tick_until(pager, lambda: outbox.waiting(db.conn, 1)[0].error)
    pager.stop()
    pager = pager_to(relay, db, transport)
    open_alerts(pager, range(10, 20))
    relay.start()
    drain(pager, db)
    assert ids(receiver, 19) == list(range(20))


def test_the_rule_keeps_pages_on_disk_while_the_pager_is_away(relay, receiver, db):
    pager = pager_to(relay, db, "unix")
    open_alerts(pager, [0])
    drain(pager, db)
    receiver.wait_for()
    receiver.stop()
    open_alerts(pager, range(1, 10))
    drain(pager, db)
    relay.wait_for(count=10)
    queue = relay.folder / "rackwatch-pager.00000001"
    tick_until(pager, lambda: b"id=a9 " in queue.read_bytes())
    receiver.start()
    assert ids(receiver, 9) == list(range(10))
