"""One device's Redfish service: its logins and sessions, and the ways in which it misbehaves."""

import base64
import json
import secrets
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from typing import NamedTuple

import msgspec

from rackwatch.core.clock import Clock
from rackwatch.core.times import MINUTE
from rackwatch.lab.emulator.resources import ROOT, SESSIONS, Json, collection

MAX_SESSIONS = 8
SESSION_IDLE_S = 20 * MINUTE
LOCK_OUT_AFTER = 3  # bad logins
LOCK_OUT_WINDOW_S = 20 * MINUTE


class Reply(NamedTuple):
    status: int
    body: bytes = b"{}"
    headers: tuple[tuple[str, str], ...] = ()


HTML_ERROR = Reply(200, b"<html><body><h1>The web server is starting</h1></body></html>")


@dataclass
class Service:
    resource: Callable[[str], Json | None]
    account: tuple[str, str] | None = None  # None lets anybody read
    clock: Clock = field(default_factory=Clock)

    # Set these to make trouble. Times are real seconds.
    delay_s: float = 0.0
    trickle_s: float = 0.0  # between the bytes of a reply
    canned: Reply | None = None  # the answer to everything
    down: bool = False  # drops each connection
    offers_sessions: bool = True

    # What it has seen.
    requests: Counter[tuple[str, str]] = field(default_factory=Counter)
    credentials_seen: int = 0
    bad_logins: list[float] = field(default_factory=list)  # when
    most_sessions: int = 0
    locked_out: bool = False
    sessions: dict[str, str] = field(default_factory=dict)  # token to URL

    _used_at: dict[str, float] = field(default_factory=dict)  # by token
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def reboot(self) -> None:
        self.sessions.clear()

    def answer(self, method: str, path: str, headers: Message, body: bytes) -> Reply:
        with self._lock:
            self.requests[method, path] += 1
            self._end_idle_sessions(headers["X-Auth-Token"])
            if self.canned:
                return self.canned
            if (method, path) == ("POST", SESSIONS):
                return self._log_in(json.loads(body))
            if not self._admits(headers) and path != ROOT:
                return Reply(401)
            if path.startswith(SESSIONS):
                return self._session(method, path)
        if method != "GET":
            return Reply(405)
        try:
            found = self.resource(path)
        except ConnectionError:
            return Reply(503)
        return Reply(404) if found is None else _ok({"@odata.id": path, **found})

    def _end_idle_sessions(self, token_in_use: str) -> None:
        now = self.clock.now()
        for token in list(self.sessions):
            if now - self._used_at.get(token, now) > SESSION_IDLE_S:
                del self.sessions[token]
            elif token == token_in_use:
                self._used_at[token] = now

    def _admits(self, headers: Message) -> bool:
        if basic := headers["Authorization"]:
            user, _, password = base64.b64decode(basic.split()[1]).decode().partition(":")
            return self._accepts(user, password)
        return self.account is None or headers["X-Auth-Token"] in self.sessions

    def _accepts(self, user: str, password: str) -> bool:
        self.credentials_seen += 1
        if (user, password) == self.account:
            return not self.locked_out
        self.bad_logins.append(now := self.clock.now())
        recent = [time for time in self.bad_logins if now - time < LOCK_OUT_WINDOW_S]
        self.locked_out |= len(recent) >= LOCK_OUT_AFTER
        return False

    def _log_in(self, form: Json) -> Reply:
        if not self.offers_sessions:
            return Reply(405)
        if not self._accepts(form["UserName"], form["Password"]):
            return Reply(401)
        if len(self.sessions) >= MAX_SESSIONS:
            return Reply(503, b'{"error": {"code": "Base.1.8.SessionLimitExceeded"}}')
        token, url = secrets.token_hex(16), f"{SESSIONS}/{secrets.token_hex(4)}"
        self.sessions[token], self._used_at[token] = url, self.clock.now()
        self.most_sessions = max(self.most_sessions, len(self.sessions))
        return Reply(201, headers=(("X-Auth-Token", token), ("Location", url)))

    def _session(self, method: str, path: str) -> Reply:
        if path == SESSIONS:
            return _ok(collection(*self.sessions.values()))
        if path not in self.sessions.values():
            return Reply(404)
        if method == "DELETE":
            self.sessions = {token: url for token, url in self.sessions.items() if url != path}
        return _ok({"@odata.id": path, "UserName": self.account and self.account[0]})


def _ok(body: Json) -> Reply:
    return Reply(200, msgspec.json.encode(body))
