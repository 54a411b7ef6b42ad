"""Never tries a password often enough to lock its account, across restarts too."""

import hashlib
from functools import lru_cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rackwatch.core.clock import Clock
from rackwatch.core.times import HOUR, MINUTE
from rackwatch.plugins.source import Blind, Gap
from rackwatch.plugins.state import Remembered

# By failures so far. Five minutes outlast the stray refusals of a BMC that is starting.
WAITS_S = (0, 5 * MINUTE, HOUR)


class _Record(Struct, frozen=True):
    secret: str = ""  # a digest, to notice a new one
    proven: bool = False  # this secret has been accepted before
    tries: int = 0  # since the last one that was accepted
    refusals: int = 0
    tried_at: float = 0


class LoginTries:
    def __init__(self, path: Path, clock: Clock) -> None:
        self._clock = clock
        self._stored = Remembered(path, _Record)
        self._record = _Record()

    def wait_our_turn(self, secret: str) -> None:
        """Raise, unless `secret` may be tried now."""
        self._record = record = self._stored.load() or _Record()
        # A try that was cut short counts as refused, unless the secret is known to be good.
        failures = record.refusals if record.proven else record.tries
        waited_s = abs(self._clock.now() - record.tried_at)  # clocks also jump back
        if record.secret == _digest(secret) and waited_s < WAITS_S[min(failures, 2)]:
            raise self._refusal() if record.refusals else Gap("a login went unanswered")

    def begin(self, secret: str) -> None:
        """Recorded before the try, so that a crash cannot hide one."""
        record, digest = self._record, _digest(secret)
        proven = record.proven and record.secret == digest
        self._keep(_Record(digest, proven, record.tries + 1, record.refusals, self._clock.now()))

    def accepted(self) -> None:
        if self._record.tries:
            self._keep(_Record(self._record.secret, proven=True))

    def refused(self) -> Gap | Blind:
        refusals = self._record.refusals + 1
        tries = max(self._record.tries, refusals)
        self._keep(
            replace(self._record, tries=tries, refusals=refusals, tried_at=self._clock.now())
        )
        return self._refusal()

    def _refusal(self) -> Gap | Blind:
        if self._record.proven and self._record.refusals < 2:
            return Gap("it refused a password that used to work; trying once more in 5 min")
        return Blind(
            "bmc-login",
            "A device refuses the agent's user name or password.",
            "Correct the account or its password file; under systemd, then run "
            "`rackwatch install`. To spare the account, "
            "the agent tries only hourly until the password changes.",
        )

    def _keep(self, record: _Record) -> None:
        self._record = record
        self._stored.keep(record)


@lru_cache(maxsize=8)
def _digest(secret: str) -> str:
    return hashlib.pbkdf2_hmac("sha256", secret.encode(), b"rackwatch", 20_000).hex()
