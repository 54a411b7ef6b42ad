"""The agents' end of the controller: admits known keys, and checks and answers their messages."""

import logging
import math
import socket
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import zmq
from zmq.utils import z85

from rackwatch.controller.assembly import MAX_SIGNALS
from rackwatch.core import wire
from rackwatch.core.config.site import Config
from rackwatch.core.errors import RackwatchError
from rackwatch.core.times import MINUTE
from rackwatch.core.wire import Heartbeat, RackMinute, Receipt, WireError
from rackwatch.plugins.curve import allowed_keys, controller_keys

log = logging.getLogger(__name__)
BATCH_MESSAGES = 1000
BATCH_BYTES = 32 << 20
MAX_BLIND_SPOTS = 32
MAX_TEXT = 10_000  # these are copied into alerts and into each later minute
LAST_TIME = 2**37  # about the year 6300; a date beyond 9999 could not be printed
REREAD_KEYS_S = 2


@dataclass(frozen=True)
class Delivery:
    sender: bytes
    message: RackMinute | Heartbeat


class Ingest:
    def __init__(self, config: Config, refused: dict[str, int]) -> None:
        """Refusals are counted into `refused`, by reason."""
        self._config = config
        self._refused = refused
        self._repeats: Counter[tuple[str, str]] = Counter()
        self._racks = allowed_keys(config)
        self._keys_read = time.monotonic()
        secret = controller_keys(config).secret
        self._context = zmq.Context()
        self._context.linger = 0
        # Without a handler at this address, libzmq lets in any client that knows the public key.
        self._gate = self._context.socket(zmq.REP)
        self._gate.bind("inproc://zeromq.zap.01")
        self._router = self._context.socket(zmq.ROUTER)
        self.sockets = (self._gate, self._router)
        self._listen(config.controller.listen or config.controller.address, secret)

    def configure(self, config: Config) -> None:
        self._config = config
        self._racks = {key: rack for key, rack in self._racks.items() if rack in config.racks}
        self._keys_read = -math.inf

    def close(self) -> None:
        self._context.destroy()

    def receive(self) -> Iterator[Delivery]:
        """What has arrived, up to a batch. Racks take turns, so a backlog starves none."""
        self._reread_keys()
        while self._gate.poll(0):
            self._admit()
        size = 0
        for _ in range(BATCH_MESSAGES):
            if size > BATCH_BYTES or not self._router.poll(0):
                return
            sender, *frames = self._router.recv_multipart(copy=False)
            size += sum(map(len, frames))
            if message := self._check(sender.bytes, frames):
                yield Delivery(sender.bytes, message)

    def answer(self, sender: bytes, message: Heartbeat | Receipt) -> None:
        """A ROUTER drops what it cannot send, and the agent then asks again."""
        self._router.send_multipart([sender, wire.encode(message)])

    def _listen(self, address: str, secret: str) -> None:
        router = self._router
        router.curve_server = True
        router.curve_secretkey = secret.encode()
        router.zap_domain = b"rackwatch"
        router.maxmsgsize = 2 * wire.MAX_MESSAGE_BYTES  # beyond this, libzmq hangs up unread
        router.rcvhwm = 16
        router.backlog = 1024  # every agent comes back at once after a restart
        router.ipv6 = "[" in address or "*" in address
        router.tcp_keepalive, router.tcp_keepalive_idle = 1, 120  # forget peers that vanished
        try:
            router.bind(_resolved(address))
        except (zmq.ZMQError, OSError) as error:
            self.close()
            raise RackwatchError(
                f"cannot listen on {address} ({error}): free the port, or set "
                "controller.listen to an address of this host"
            ) from None

    def _reread_keys(self) -> None:
        if time.monotonic() - self._keys_read > REREAD_KEYS_S:
            self._keys_read = time.monotonic()
            try:
                self._racks = allowed_keys(self._config)
            except (RackwatchError, OSError) as error:
                self._log_seldom("keys", "", f"keeping the keys already read: {error}")

    def _admit(self) -> None:
        """Answer one ZAP request (ZeroMQ RFC 27). The key comes back on each of its messages."""
        version, request, _, address, _, _, *credentials = self._gate.recv_multipart()
        key = z85.encode(credentials[0]) if credentials else b""
        known = key.decode() in self._racks
        if not known:
            self._refuse("unknown key", address.decode(), "copy its rack's key to it again")
        self._gate.send_multipart([version, request, b"200" if known else b"400", b"", key, b""])

    def _check(self, sender: bytes, frames: list[zmq.Frame]) -> RackMinute | Heartbeat | None:
        rack = self._racks.get(str(frames[0]["User-Id"]))
        if rack is None:
            self._refuse("unknown key", str(frames[0]["Peer-Address"]), "its key was revoked")
            return None
        try:
            message = _decode(frames)
        except WireError as error:
            oversized = len(frames[0]) > wire.MAX_MESSAGE_BYTES
            self._refuse("oversized" if oversized else "malformed", rack, str(error))
            return None
        if message.rack != rack:
            # No receipt: the agent keeps its minutes until it is given the right key.
            self._refuse("wrong rack", rack, f"its key cannot speak for {message.rack[:64]!r}")
        elif flaw := _flaw(message):
            self._refuse("malformed", rack, flaw)
            if isinstance(message, RackMinute):
                self.answer(sender, Receipt(time=message.time, refusal=flaw))
        else:
            return message
        return None

    def _refuse(self, reason: str, source: str, detail: str) -> None:
        self._refused[reason] = self._refused.get(reason, 0) + 1
        self._log_seldom(reason, source, f"refused {source} ({reason}): {detail[:300]!r}")

    def _log_seldom(self, reason: str, source: str, text: str) -> None:
        if len(self._repeats) > 10_000:
            self._repeats.clear()
        self._repeats[reason, source] += 1
        count = self._repeats[reason, source]
        if count.bit_count() == 1:
            log.warning("%s%s", text, f" ({count} times)" if count > 1 else "")


def _resolved(address: str) -> str:
    """libzmq connects to a host's name, but binds only to an address."""
    host, _, port = address.removeprefix("tcp://").rpartition(":")
    if host[0] in "*[":
        return address
    found = socket.gethostbyname(host)
    # Debian gives a host's own name a loopback address, which no other host's agent can reach.
    is_own_name = found.startswith("127.") and not host.startswith(("127.", "localhost"))
    return f"tcp://{'0.0.0.0' if is_own_name else found}:{port}"


def _decode(frames: list[zmq.Frame]) -> RackMinute | Heartbeat:
    message = wire.decode(frames[0].bytes)
    if len(frames) > 1 or isinstance(message, Receipt):
        raise WireError("an agent sends one frame, with a minute or a heartbeat")
    return message


def _texts(message: RackMinute) -> Iterator[str]:
    yield from message.models.values()
    yield from map("".join, message.failed_parts.values())
    yield from (spot.key + spot.summary + spot.action for spot in message.blind_spots)


def _flaw(message: RackMinute | Heartbeat) -> str:
    if not (math.isfinite(message.time) and 0 <= message.time < LAST_TIME):
        return "its time is no date"
    if isinstance(message, Heartbeat):
        return ""
    if message.time % MINUTE:
        return "its time is not the end of a minute"
    if len(message.signals) > MAX_SIGNALS or len(message.blind_spots) > MAX_BLIND_SPOTS:
        return f"it has over {MAX_SIGNALS} signals or over {MAX_BLIND_SPOTS} blind spots"
    if any(len(set(names)) < len(names) for names in (message.nodes, message.signals)):
        return "it names a node or a signal twice"
    if not all(0 < len(name) <= 64 and name.isprintable() for name in message.signals):
        return "a signal's name is empty, unprintable or over 64 characters"
    if any(len(text) > MAX_TEXT for text in _texts(message)):
        return f"it has a text of over {MAX_TEXT:,} characters"
    return ""
