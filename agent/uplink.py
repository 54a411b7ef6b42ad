"""Sends the spool to the controller, and deletes a minute only on its receipt."""

import logging
import math
import secrets
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress

import zmq

from rackwatch.agent.spool import Spool
from rackwatch.core import wire
from rackwatch.core.clock import Clock
from rackwatch.core.times import MINUTE
from rackwatch.plugins.curve import Keys, secure_client
from rackwatch.plugins.text import printable

log = logging.getLogger(__name__)
CURRENT_S = 3 * MINUTE
WINDOW = 8  # minutes of the backlog awaiting their receipt
HEARTBEAT_S = 10
# Real seconds, since a fast clock does not speed the network up.
SHORTEST_HEARTBEAT_S = 0.5
RESEND_AFTER_S = 10
RECONNECT_AFTER_S = 30


class Uplink:
    def __init__(self, address: str, keys: Keys, rack: str, spool: Spool, clock: Clock) -> None:
        self._rack = rack
        self._spool = spool
        self._clock = clock
        self._instance = secrets.token_hex(4)
        self._context = zmq.Context()
        self._sent: dict[int, float] = {}  # when each minute that awaits its receipt went out
        self._is_heard: bool | None = None
        self._socket: zmq.Socket[bytes] | None = None
        self.connect(address, keys)

    def connect(self, address: str, keys: Keys) -> None:
        if self._socket:
            self._socket.close()
        self._address, self._keys = address, keys
        self._socket = socket = self._context.socket(zmq.DEALER)
        socket.linger = 0
        socket.immediate = 1  # queue nothing for a controller that is away: the spool does that
        socket.sndhwm = 4 * WINDOW
        socket.maxmsgsize = wire.MAX_MESSAGE_BYTES
        socket.reconnect_ivl_max = 2000
        socket.ipv6 = "[" in address
        secure_client(socket, keys)
        socket.connect(address)
        self._sent.clear()
        self._heard_at, self._beat_at = time.monotonic(), -math.inf

    def close(self) -> None:
        self._context.destroy()

    def exchange(self, wait_s: float) -> None:
        """Send what is due, then wait up to `wait_s` for answers."""
        assert self._socket
        events = zmq.POLLIN
        try:
            self._beat(self._socket)
            self._send_minutes(self._socket)
        except zmq.Again:
            self._sent.clear()  # the connection is gone, and what was on it
            events |= zmq.POLLOUT
        self._socket.poll(math.ceil(wait_s * 1000), events)
        with suppress(zmq.Again):
            while True:
                self._take(self._socket.recv(zmq.NOBLOCK))
        if time.monotonic() - self._heard_at > RECONNECT_AFTER_S:
            self._give_up_connection()

    def _beat(self, socket: "zmq.Socket[bytes]") -> None:
        every_s = max(self._clock.real_seconds(HEARTBEAT_S), SHORTEST_HEARTBEAT_S)
        if time.monotonic() - self._beat_at >= every_s:
            beat = wire.Heartbeat(
                rack=self._rack,
                time=self._clock.now(),
                instance=self._instance,
                spooled=len(self._spool.times),
                dropped=self._spool.drops.total(),
            )
            socket.send(wire.encode(beat), zmq.NOBLOCK)
            self._beat_at = time.monotonic()

    def _send_minutes(self, socket: "zmq.Socket[bytes]") -> None:
        now = time.monotonic()
        self._sent = {it: at for it, at in self._sent.items() if now - at < RESEND_AFTER_S}
        if not socket.poll(0, zmq.POLLOUT):
            raise zmq.Again
        for minute in self._next_minutes():
            if message := self._spool.read(minute):
                socket.send(message, zmq.NOBLOCK)
                self._sent[minute] = now

    def _next_minutes(self) -> Iterator[int]:
        """The current minutes in order, then the backlog from its newest end."""
        times, now = self._spool.times[:], self._clock.now()
        first, last = bisect_left(times, now - CURRENT_S), bisect_right(times, now)
        yield from (minute for minute in times[first:last] if minute not in self._sent)
        for minute in reversed(times[last:] + times[:first]):
            if len(self._sent) >= WINDOW:
                return
            if minute not in self._sent:
                yield minute

    def _take(self, frame: bytes) -> None:
        try:
            message = wire.decode(frame)
        except wire.WireError as error:
            log.warning("from the controller: %s", error)
            return
        if not self._is_heard:
            log.info("the controller answers; %d minutes are spooled", len(self._spool.times))
        self._is_heard, self._heard_at = True, time.monotonic()
        if isinstance(message, wire.Receipt):
            self._sent.pop(message.time, None)
            if message.refusal:
                detail = f", as {printable(message.refusal)}"
                self._spool.drop(message.time, "the controller refused it", detail)
            self._spool.remove(message.time)

    def _give_up_connection(self) -> None:
        """After a partition, TCP can take a quarter of an hour to find out by itself."""
        if self._is_heard is not False:
            log.warning(
                "no answer from the controller at %s, so minutes are being spooled: "
                "check that it runs, and that it knows this rack's key",
                self._address,
            )
        self._is_heard = False
        self.connect(self._address, self._keys)
