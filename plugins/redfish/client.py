"""Reads resources from one Redfish service. It changes nothing there but its own session."""

import json
import ssl
from contextlib import suppress

from rackwatch.core.config.racks import RedfishConfig
from rackwatch.core.errors import InputError, RackwatchError
from rackwatch.core.hostlist import expand
from rackwatch.core.times import MINUTE
from rackwatch.plugins.redfish.address import Address
from rackwatch.plugins.redfish.connection import BadReply, Connection, Reply, tls_context
from rackwatch.plugins.redfish.documents import ROOT, Json, link, number
from rackwatch.plugins.redfish.login import Login
from rackwatch.plugins.redfish.pins import Pin
from rackwatch.plugins.source import Blind, Gap, Rack

MAX_DEPTH = 32
MAX_REDIRECTS = 2
MAX_RETRY_AFTER_S = 2 * MINUTE
_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"{}[]"))


class Missing(BadReply):
    """The resource does not exist, or is not for us."""


class Client:
    def __init__(
        self, address: Address, names: tuple[str, ...], settings: RedfishConfig, rack: Rack
    ) -> None:
        if settings.username and address.scheme == "http" and not settings.password_over_http:
            raise InputError(
                f"{address} would get the password in the clear: "
                "use https://, or set password_over_http"
            )
        self.address = address
        self.pin = Pin(rack.folder, address, guards_password=settings.username is not None)
        old_ciphers = not set(names).isdisjoint(expand(settings.old_ciphers or ""))
        self.context = tls_context(settings.ca_file, old_ciphers)
        self._clock = rack.clock
        timeout_s = rack.agent.request_timeout_s
        self._connection = Connection(address, self.context, self.pin.check, timeout_s)
        self._login = None
        if settings.username is not None and settings.password_file:
            self._login = Login(self._connection, settings.username, settings.password_file, rack)
        self._quiet_until = 0.0

    @property
    def needs_pin(self) -> bool:
        return self.address.scheme == "https" and self.context.verify_mode == ssl.CERT_NONE

    def get(self, url: str) -> Json:
        return parse(self.fetch(url), url)

    def fetch(self, url: str) -> bytes:
        if 0 < self._quiet_until - self._clock.now() <= MAX_RETRY_AFTER_S:
            raise Gap("it asked us to come back later")
        for _ in range(MAX_REDIRECTS + 1):
            reply = self._get(url)
            if reply.status not in (301, 302, 303, 307, 308):
                return self._body(reply, url)
            url = link(reply.headers.get("Location"))
        raise Missing(f"{url} redirects again and again")

    def close(self) -> None:
        if self._login:
            with suppress(RackwatchError):
                self._login.close()
        self._connection.close()

    def _get(self, url: str) -> Reply:
        target = self.address.target(url)
        if target is None:
            raise Missing(f"not following a link or redirect to another address, {url}")
        if self._login is None:
            return self._connection.send("GET", target, {})
        is_root = url.rstrip("/") == ROOT.rstrip("/")
        if is_root and "Authorization" in self._login.headers():
            # The root is open to all, so a wrong password would be counted there and not refused.
            reply = self._connection.send("GET", target, {})
            if reply.status != 401:
                return reply
        for _ in range(2):
            reply = self._connection.send("GET", target, self._login.headers())
            if reply.status != 401:
                if reply.status == 200 and not is_root:
                    self._login.accepted()
                return reply
            self._login.rejected()
        raise Gap("it refuses the session that it has just opened")

    def _body(self, reply: Reply, url: str) -> bytes:
        if reply.status == 200:
            return reply.body
        if reply.status == 401:
            raise Blind(
                "bmc-account",
                "A device asks for a login, and none is configured.",
                "Give username and password_file for a read-only account.",
            )
        if reply.status in (429, 503) and (wait_s := number(reply.headers.get("Retry-After"))):
            self._quiet_until = self._clock.now() + min(wait_s, MAX_RETRY_AFTER_S)
        lasting = reply.status in (400, 403, 404, 405, 410, 501)
        raise (Missing if lasting else BadReply)(f"HTTP {reply.status} from {url}")


def parse(body: bytes, url: str) -> Json:
    if _too_deep(body):
        raise BadReply(f"{url} is nested more than {MAX_DEPTH} deep")
    try:
        resource = json.loads(body.decode("utf-8-sig", "replace"), strict=False)
    except (ValueError, RecursionError):
        resource = None
    if not isinstance(resource, dict):
        raise BadReply(f"{url} is not a JSON object")
    return resource


def _too_deep(body: bytes) -> bool:
    brackets = body.translate(_BRACKETS, _NOT_BRACKETS)
    for _ in range(MAX_DEPTH):
        brackets = brackets.replace(b"[]", b"")
    return b"[]" in brackets
