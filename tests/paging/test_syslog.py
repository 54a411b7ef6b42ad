import socket
import ssl
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.rsyslog import Rsyslog, parse_fields

from rackwatch.core.config.paging import SyslogConfig
from rackwatch.core.config.racks import RackConfig
from rackwatch.core.config.site import Config
from rackwatch.plugins.sink import Line
from rackwatch.plugins.syslog import sink
from rackwatch.plugins.syslog.fields import format_fields

TRANSPORTS = ["unix", "udp", "tcp", "tls"]
LINE = Line(1_773_172_800, "crit", "opened", "tier=CRITICAL id=a1")


def sink_for(address, **more):
    racks = {"r01": RackConfig(nodes="c01", bmc="https://{node}-bmc")}
    return sink.SyslogSink(Config(racks=racks, syslog=SyslogConfig(address=address, **more)))


def sink_to(rsyslog, transport, **more):
    trust = {"ca_file": rsyslog.cert_file} if transport == "tls" else {}
    return sink_for(rsyslog.address(transport), **trust, **more)


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_line_arrives_and_a_stopped_receiver_is_noticed(transport):
    with Rsyslog() as rsyslog:
        sender = sink_to(rsyslog, transport, facility="local3")
        sender.send(LINE)
        assert rsyslog.wait_for() == [("crit", "local3", LINE.text)]
        rsyslog.stop()
        with pytest.raises(OSError):
            sender.send(LINE)


def test_tls_refuses_a_receiver_that_it_cannot_verify():
    with Rsyslog() as rsyslog, pytest.raises(ssl.SSLCertVerificationError):
        sink_for(rsyslog.address("tls")).send(LINE)


def test_a_receiver_that_wants_our_certificate_never_swallows_a_line():
    with Rsyslog(tls_clients="x509/certvalid") as rsyslog:
        for _ in range(10):
            with pytest.raises(OSError):
                sink_to(rsyslog, "tls").send(LINE)
        sink_to(rsyslog, "tls", cert_file=rsyslog.cert_file, key_file=rsyslog.key_file).send(LINE)
        assert len(rsyslog.wait_for()) == 1


def test_a_receiver_that_closes_without_reading_has_not_taken_the_line():
    def hang_up():
        with server.accept()[0] as connection:
            connection.recv(1)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=hang_up).start()
        with pytest.raises(OSError):
            sink_for(f"tcp://127.0.0.1:{server.getsockname()[1]}").send(LINE)


def test_a_proxy_that_never_closes_gets_an_octet_counted_frame(monkeypatch):
    monkeypatch.setattr(sink, "TIMEOUT_S", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as server:
        sink_for(f"tcp://127.0.0.1:{server.getsockname()[1]}").send(LINE)
        with server.accept()[0] as connection:
            length, message = connection.recv(2048).split(b" ", 1)
    assert int(length) == len(message)
    assert message.startswith(b"<26>1 2026-03-10T20:00:00Z ")
    assert message.endswith(b" rackwatch - opened - tier=CRITICAL id=a1")


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.text(min_size=1), st.text(min_size=1), st.integers(1, 400))
def test_any_text_makes_one_short_line_with_the_same_fields(user, summary, repeats):
    text = format_fields({"tier": "CRITICAL", "users": user, "summary": summary * repeats})
    fields = parse_fields(text)
    assert text.isprintable()
    assert len(sink._rfc5424(191, Line(0, "debug", "acknowledged", text))) < 1024
    assert list(fields) == ["tier", "users", "summary"]
    if user.isprintable() and len(user.encode()) < 100:
        assert fields["users"] == user
