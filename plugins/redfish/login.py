"""Holds one session at most, and never tries a password often enough to lock the account."""

import base64
import hashlib
import json
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from rackwatch.core.clock import Clock
from rackwatch.core.errors import RackwatchError
from rackwatch.core.times import HOUR, MINUTE
from rackwatch.plugins.redfish.connection import Connection, Reply
from rackwatch.plugins.redfish.documents import ROOT, at, link
from rackwatch.plugins.source import Blind, Gap, read_secret
from rackwatch.plugins.state import Remembered

SECOND_TRY_AFTER_S = 5 * MINUTE  # outlasts the stray refusals of a BMC that is starting
LATER_TRIES_AFTER_S = HOUR
RENEW_AFTER_S = 2 * MINUTE  # between logins to a BMC that keeps ending our session
SESSION_LIFE_S = 30 * MINUTE  # by when a BMC has ended an idle session
_NOT_JUDGED = (404, 405, 429, 501, 503)  # replies to a login that never looked at the password


class Record(Struct):
    """Written before each try, so that a crash cannot hide one."""

    secret: str = ""  # a digest, to notice a new password
    proven: bool = False  # this secret has been accepted before
    tries: int = 0  # since the last one that was accepted
    refusals: int = 0
    tried_at: float = 0
    no_session_since: float | None = None  # one was denied, or may exist without our knowing it
    token: str = ""
    session: str = ""


class Login:
    def __init__(
        self, connection: Connection, username: str, password_file: Path, folder: Path, clock: Clock
    ) -> None:
        self._connection = connection
        self._username = username
        self._password_file = password_file
        self._clock = clock
        self._stored = Remembered(folder / "logins" / connection.address.file_name, Record)
        self._record = Record()
        self._headers: dict[str, str] = {}
        self._logged_in_at: float | None = None

    def headers(self) -> dict[str, str]:
        """What proves who we are. Takes up a stored session, or else logs in."""
        if not self._headers:
            self._record = self._stored.load() or Record()
            self._headers = self._session_headers() or self._log_in()
        return self._headers

    def accepted(self) -> None:
        """A protected resource was read."""
        if self._record.tries:
            self._update(proven=True, tries=0, refusals=0)

    def rejected(self) -> None:
        """A request got 401. Returns if it is worth asking for `headers` again."""
        if self._record.token:
            self.log_out()  # the 401 may be a stray one, and the session alive
            return
        self._headers = {}
        self._update(tries=max(self._record.tries, 1), no_session_since=None)
        raise self._refused()

    def log_out(self) -> None:
        """Raises Gap, and keeps the session for next time, if the BMC cannot be reached."""
        if self._record.token:
            if self._record.session and (
                target := self._connection.address.target(self._record.session)
            ):
                self._connection.send("DELETE", target, self._session_headers())
            self._update(token="", session="")
        self._headers = {}

    def _log_in(self) -> dict[str, str]:
        password = read_secret(self._password_file)
        secret = _digest(self._username, password)
        self._wait_our_turn(secret)
        sessions = self._sessions_target()  # also shows that the BMC is there to hear the try
        self._logged_in_at = self._clock.now()
        self._update(
            proven=self._record.proven and secret == self._record.secret,
            secret=secret,
            tries=self._record.tries + 1,
            tried_at=self._logged_in_at,
        )
        if self._passed(self._record.no_session_since, SESSION_LIFE_S):
            self._open_session(sessions, password)
        basic = base64.b64encode(f"{self._username}:{password}".encode()).decode()
        return self._session_headers() or {"Authorization": f"Basic {basic}"}

    def _wait_our_turn(self, secret: str) -> None:
        record = self._record
        if secret != record.secret:
            return
        if record.tries:
            # A try that was cut short counts as refused, unless the password is known to be good.
            failures = record.refusals if record.proven else record.tries
            wait_s = (0, SECOND_TRY_AFTER_S, LATER_TRIES_AFTER_S)[min(failures, 2)]
            if not self._passed(record.tried_at, wait_s):
                raise self._refusal() if record.refusals else Gap("a login went unanswered")
        elif not self._passed(self._logged_in_at, RENEW_AFTER_S):
            raise Gap("it ended a new session, so the next login has to wait")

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
        self._update(no_session_since=self._clock.now())
        form = json.dumps({"UserName": self._username, "Password": password}).encode()
        reply = self._connection.send("POST", target, {"Content-Type": "application/json"}, form)
        token = reply.headers.get("X-Auth-Token", "")
        if reply.status < 300 and re.fullmatch(r"[ -~]+", token):
            self._update(token=token, session=_location(reply), no_session_since=None)
            self.accepted()
        elif reply.status < 400 or reply.status in _NOT_JUDGED or _is_full(reply):
            return  # basic authentication will do
        elif reply.status < 500:
            self._update(no_session_since=None)
            raise self._refused()
        else:
            raise Gap(f"HTTP {reply.status} to a login")

    def _refused(self) -> RackwatchError:
        self._update(refusals=self._record.refusals + 1, tried_at=self._clock.now())
        return self._refusal()

    def _refusal(self) -> RackwatchError:
        if self._record.proven and self._record.refusals < 2:
            return Gap("it refused a password that used to work; trying once more in 5 min")
        return Blind(
            "bmc-login",
            "A device refuses the agent's user name or password.",
            "Correct the account or password_file. To spare the account, "
            "the agent tries only hourly until the password changes.",
        )

    def _session_headers(self) -> dict[str, str]:
        return {"X-Auth-Token": self._record.token} if self._record.token else {}

    def _passed(self, since: float | None, seconds: float) -> bool:
        return since is None or abs(self._clock.now() - since) >= seconds  # clocks also jump back

    def _update(self, **changes: object) -> None:
        for name, value in changes.items():
            setattr(self._record, name, value)
        self._stored.keep(self._record)


@lru_cache(maxsize=8)
def _digest(username: str, password: str) -> str:
    return hashlib.pbkdf2_hmac("sha256", password.encode(), username.encode(), 20_000).hex()


def _is_full(reply: Reply) -> bool:
    return bool(re.search(rb"(?i)SessionLimit|ResourceLimit|maximum number of", reply.body))


def _location(reply: Reply) -> str:
    """The session's path. BMCs often put a name of their own before it, not the one we use."""
    url = reply.headers.get("Location", "")
    with suppress(ValueError, RecursionError):
        url = url or link(json.loads(reply.body))
    return re.sub(r"^\w+://[^/]*", "", url)
