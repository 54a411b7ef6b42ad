"""Sends one line, and fails unless the receiver took it, as far as the transport can tell."""

import contextlib
import fcntl
import socket
import ssl
import sys
import termios
import time
from urllib.parse import urlsplit

from rackwatch.core.config.paging import FACILITIES, SEVERITIES, SYSLOG_PORTS
from rackwatch.core.config.site import Config
from rackwatch.core.times import format_time
from rackwatch.plugins.sink import Line

TAG = "rackwatch"
TIMEOUT_S = 5.0
REFUSAL_WAIT_S = 0.005  # how long a "port unreachable" takes to cross a machine room
TCP_RESET = 7  # the kernel's TCP_CLOSE; a receiver that closes in good order leaves CLOSE_WAIT
REFUSED = "the receiver did not take the line: does it want TLS, or a certificate from us?"


class SyslogSink:
    def __init__(self, config: Config) -> None:
        self._settings = config.syslog
        self._url = urlsplit(config.syslog.address)

    def send(self, line: Line) -> None:
        priority = 8 * FACILITIES[self._settings.facility] + SEVERITIES.index(line.severity)
        if self._url.scheme == "unix":
            self._send_local(_traditional(priority, line))
        elif self._url.scheme == "udp":
            self._send_datagram(_rfc5424(priority, line))
        else:
            self._send_stream(_rfc5424(priority, line))

    @property
    def _peer(self) -> tuple[str, int]:
        return self._url.hostname or "", self._url.port or SYSLOG_PORTS[self._url.scheme]

    def _send_local(self, message: bytes) -> None:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.settimeout(TIMEOUT_S)
            channel.connect(self._url.path)
            channel.send(message)

    def _send_datagram(self, message: bytes) -> None:
        """Try each of the host's addresses, since `localhost` often listens on one of its two."""
        failures = []
        for family, kind, _, _, address in socket.getaddrinfo(*self._peer, type=socket.SOCK_DGRAM):
            try:
                with socket.socket(family, kind) as channel:
                    channel.settimeout(REFUSAL_WAIT_S)
                    channel.connect(address)
                    channel.send(message)
                    with contextlib.suppress(TimeoutError):
                        channel.recv(1)  # raises if nothing listens there
                return
            except OSError as error:
                failures.append(error)
        raise failures[0]

    def _send_stream(self, message: bytes) -> None:
        """Syslog has no receipts, and a write to a dead connection succeeds. So each line gets
        a new connection, and the receiver's closing of it shows that the line was read."""
        with self._connect() as channel:
            channel.sendall(b"%d %s" % (len(message), message))
            with contextlib.suppress(TimeoutError):  # some proxies never close
                _await_close(channel)
            if _unacknowledged_bytes(channel) > 1:  # our own closing counts as one
                raise ConnectionError(REFUSED)

    def _connect(self) -> socket.socket:
        if self._url.scheme == "tcp":
            return socket.create_connection(self._peer, TIMEOUT_S)
        context = ssl.create_default_context(cafile=self._settings.ca_file)
        if self._settings.cert_file:
            context.load_cert_chain(self._settings.cert_file, self._settings.key_file)
        plain = socket.create_connection(self._peer, TIMEOUT_S)
        return context.wrap_socket(plain, server_hostname=self._url.hostname)


def _await_close(channel: socket.socket) -> None:
    if isinstance(channel, ssl.SSLSocket):
        with contextlib.suppress(ssl.SSLEOFError):  # rsyslog closes without a TLS farewell
            channel.unwrap()
        if channel.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] == TCP_RESET:
            raise ConnectionError(REFUSED)
    else:
        channel.shutdown(socket.SHUT_WR)
        channel.recv(1)


def _unacknowledged_bytes(channel: socket.socket) -> int:
    return int.from_bytes(fcntl.ioctl(channel, termios.TIOCOUTQ, bytes(4)), sys.byteorder)


def _rfc5424(priority: int, line: Line) -> bytes:
    header = f"<{priority}>1 {format_time(line.time)} {socket.gethostname()} {TAG} - {line.event} -"
    return f"{header} {line.text}".encode()


def _traditional(priority: int, line: Line) -> bytes:
    """journald, and rsyslog's default socket parser, take an RFC 5424 header for the message."""
    return f"<{priority}>{time.ctime(line.time)[4:19]} {TAG}: {line.text}".encode()
