"""Holds one session at most, across crashes too, or else uses basic authentication."""

import base64
import json
import re
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from rackwatch.core.times import MINUTE
from rackwatch.plugins.lockout import LoginTries
from rackwatch.plugins.redfish.connection import Connection, Reply
from rackwatch.plugins.redfish.documents import ROOT, at, link
from rackwatch.plugins.source import Gap, Rack, read_secret
from rackwatch.plugins.state import Remembered

RENEW_AFTER_S = 2 * MINUTE  # between sessions, on a BMC that keeps ending ours
SESSION_LIFE_S = 30 * MINUTE  # by when a BMC has ended an idle session
_NOT_JUDGED = (404, 405, 429, 501, 503)  # replies to a login that never looked at the password


class _Session(Struct, frozen=True):
    token: str = ""
    url: str = ""
    # When one was asked for and none came. It may exist all the same, so we ask for no other.
    asked_at: float | None = None


class Login:
    def __init__(
        self, connection: Connection, username: str, password_file: Path, rack: Rack
    ) -> None:
        self._connection = connection
        self._username = username
        self._password_file = password_file
        self._clock = rack.clock
        self._is_visit = rack.is_visit
        file_name = connection.address.file_name
        self._tries = LoginTries(rack.folder / "logins" / file_name, rack.clock)
        self._stored = Remembered(rack.folder / "sessions" / file_name, _Session)
        self._session = _Session()
        self._basic: dict[str, str] = {}
        self._opened_at: float | None = None

    def headers(self) -> dict[str, str]:
        """What proves who we are. Takes up a stored session, or else logs in."""
        if self._passed(self._session.asked_at, SESSION_LIFE_S):
            self._basic = {}  # time to ask for a session again
        if not (self._basic or self._session.token):
            self._session = self._stored.load() or _Session()
            if not self._session.token:
                self._log_in()
        return self._basic or {"X-Auth-Token": self._session.token}

    def accepted(self) -> None:
        """A protected resource was read."""
        if self._basic:
            self._tries.accepted()

    def rejected(self) -> None:
        """A request got 401. Returns if it is worth asking for `headers` again."""
        if self._basic:
            self._basic = {}
            self._keep(_Session())  # this BMC may take nothing but sessions
            raise self._tries.refused()
        self._log_out()  # the 401 may be a stray one, and the session alive

    def close(self) -> None:
        """A visit leaves the agent's session open."""
        if not self._is_visit or self._opened_at is not None:
            self._log_out()

    def _log_out(self) -> None:
        """Raises Gap, and keeps the session for next time, if the BMC cannot be reached."""
        if not self._session.token:
            return
        if self._session.url and (target := self._connection.address.target(self._session.url)):
            reply = self._connection.send("DELETE", target, self.headers())
            if reply.status in (429, 503):
                raise Gap(f"HTTP {reply.status} to a logout")
        if self._stored.load() == self._session:  # `doctor` may have opened another since
            self._keep(_Session())
        self._session = _Session()

    def _log_in(self) -> None:
        password = read_secret(self._password_file)
        credentials = f"{self._username}:{password}"
        self._tries.wait_our_turn(credentials)
        if not self._passed(self._opened_at, RENEW_AFTER_S):
            raise Gap("it ended a new session, so the next login has to wait")
        target = self._sessions_target()  # also shows that the BMC is there to hear the try
        self._tries.begin(credentials)
        if self._passed(self._session.asked_at, SESSION_LIFE_S):
            self._open_session(target, password)
        if not self._session.token:
            self._basic = {
                "Authorization": f"Basic {base64.b64encode(credentials.encode()).decode()}"
            }

    def _sessions_target(self) -> str:
        address = self._connection.address
        root = self._connection.send("GET", address.prefix + ROOT, {})
        if root.status >= 500 or root.status == 429:
            raise Gap(f"HTTP {root.status} from {ROOT}")
        sessions = ""
        with suppress(ValueError, RecursionError):
            sessions = link(at(json.loads(root.body), "Links", "Sessions"))
        usual = f"{address.prefix}{ROOT}SessionService/Sessions"
        return (sessions and address.target(sessions)) or usual

    def _open_session(self, target: str, password: str) -> None:
        self._keep(_Session(asked_at=self._clock.now()))
        form = json.dumps({"UserName": self._username, "Password": password}).encode()
        reply = self._connection.send("POST", target, {"Content-Type": "application/json"}, form)
        token = reply.headers.get("X-Auth-Token", "")
        if reply.status < 300 and re.fullmatch(r"[ -~]+", token):
            self._keep(_Session(token, _location(reply)))
            self._opened_at = self._clock.now()
            self._tries.accepted()
        elif reply.status < 400 or reply.status in _NOT_JUDGED or _is_full(reply):
            return  # basic authentication will do
        elif reply.status < 500:
            self._keep(_Session())
            raise self._tries.refused()
        else:
            raise Gap(f"HTTP {reply.status} to a login")

    def _passed(self, since: float | None, seconds: float) -> bool:
        return since is None or abs(self._clock.now() - since) >= seconds  # clocks also jump back

    def _keep(self, session: _Session) -> None:
        self._session = session
        self._stored.keep(session)


def _is_full(reply: Reply) -> bool:
    return bool(re.search(rb"(?i)SessionLimit|ResourceLimit|maximum number of", reply.body))


def _location(reply: Reply) -> str:
    """The session's path. BMCs often put a name of their own before it, not the one we use."""
    url = reply.headers.get("Location", "")
    with suppress(ValueError, RecursionError):
        url = url or link(json.loads(reply.body))
    return re.sub(r"^\w+://[^/]*", "", url)
