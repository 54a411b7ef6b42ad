"""Blocking GET and GETBULK of integers, over pysnmp. It never sets anything."""

import asyncio
from collections.abc import Coroutine
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

from pyasn1.type.univ import Integer
from pysnmp.error import PySnmpError
from pysnmp.hlapi.v3arch import asyncio as snmp
from pysnmp.proto import errind

from rackwatch.core.config.racks import SnmpConfig
from rackwatch.plugins.lockout import LoginTries
from rackwatch.plugins.source import Blind, Gap, read_secret

OIDS_IN_A_REQUEST = 16  # small PDUs answer tooBig to more
MAX_ROWS = 4000
LONGEST_WAIT_S = 5
_AUTHENTICATION = {
    "md5": snmp.USM_AUTH_HMAC96_MD5,
    "sha": snmp.USM_AUTH_HMAC96_SHA,
    "sha224": snmp.USM_AUTH_HMAC128_SHA224,
    "sha256": snmp.USM_AUTH_HMAC192_SHA256,
    "sha384": snmp.USM_AUTH_HMAC256_SHA384,
    "sha512": snmp.USM_AUTH_HMAC384_SHA512,
}
_PRIVACY = {
    "des": snmp.USM_PRIV_CBC56_DES,
    "aes": snmp.USM_PRIV_CFB128_AES,
    "aes192": snmp.USM_PRIV_CFB192_AES,
    "aes256": snmp.USM_PRIV_CFB256_AES,
}
_REFUSALS = (
    errind.AuthenticationFailure,
    errind.DecryptionError,
    errind.UnknownSecurityName,
    errind.UnknownUserName,
    errind.UnsupportedSecurityLevel,
    errind.WrongDigest,
)


class Session:
    """Opens on first use, and again after any failure, reading its secrets anew."""

    def __init__(
        self, address: str, settings: SnmpConfig, tries: LoginTries, timeout_s: float
    ) -> None:
        parts = urlsplit(address)
        self._endpoint = parts.hostname or "", parts.port or 161
        self._settings = settings
        self._tries = tries
        self._wait_s = min(timeout_s / 2, LONGEST_WAIT_S)
        self._runner: asyncio.Runner | None = None
        self._parties: tuple[Any, ...] = ()
        self._untried_secret = ""

    def get(self, oids: list[str]) -> dict[str, int]:
        found: dict[str, int] = {}
        remaining = iter(oids)
        while batch := list(islice(remaining, OIDS_IN_A_REQUEST)):
            found |= _integers(self._ask(snmp.get_cmd, *map(_variable, batch)))
        return found

    def walk(self, column: str) -> dict[str, int]:
        """By row."""
        found: dict[str, int] = {}
        last = column
        for _ in range(MAX_ROWS // OIDS_IN_A_REQUEST):
            bindings = self._ask(snmp.bulk_cmd, 0, OIDS_IN_A_REQUEST, _variable(last))
            inside = [it for it in bindings if str(it[0]).startswith(f"{column}.")]
            found |= _integers(inside)
            if len(inside) < len(bindings) or not inside or str(inside[-1][0]) == last:
                break
            last = str(inside[-1][0])
        return {oid.removeprefix(f"{column}."): value for oid, value in found.items()}

    def close(self) -> None:
        if self._parties:
            self._parties[0].close_dispatcher()
        if self._runner:
            self._runner.close()
        self._runner, self._parties = None, ()

    def _ask(self, command: Any, *arguments: Any) -> list[Any]:
        try:
            self._parties = self._parties or self._open()
            trouble, status, _, bindings = self._run(
                command(*self._parties, *arguments, lookupMib=False)
            )
        except PySnmpError:  # its message can quote a secret
            self.close()
            raise Gap(f"cannot reach {self._endpoint[0]}: check its name") from None
        if trouble or status:
            self.close()
            raise self._explain(trouble, status)
        if self._untried_secret:
            self._tries.begin(self._untried_secret)
            self._tries.accepted()
            self._untried_secret = ""
        return list(bindings)

    def _explain(self, trouble: Any, status: Any) -> Gap | Blind:
        if isinstance(trouble, _REFUSALS):
            if self._untried_secret:
                self._tries.begin(self._untried_secret)
            return self._tries.refused()
        if isinstance(trouble, errind.RequestTimedOut):
            return Gap("no SNMP reply, which is also how a PDU answers a wrong community or key")
        return Gap(f"SNMP error: {trouble or status.prettyPrint()}")

    def _run(self, work: Coroutine[Any, Any, Any]) -> Any:
        self._runner = self._runner or asyncio.Runner()
        return self._runner.run(work)

    def _open(self) -> tuple[Any, ...]:
        settings = self._settings
        files = settings.community_file, settings.auth_password_file, settings.privacy_password_file
        community, auth, privacy = (read_secret(it).encode() if it else None for it in files)
        secret = repr((settings, community, auth, privacy))
        self._tries.wait_our_turn(secret)
        self._untried_secret = secret
        kind = snmp.Udp6TransportTarget if ":" in self._endpoint[0] else snmp.UdpTransportTarget
        target = self._run(kind.create(self._endpoint, timeout=self._wait_s, retries=1))
        identity = _user(settings, auth, privacy) if community is None else _community(community)
        return (
            snmp.SnmpEngine(),
            identity,
            target,
            snmp.ContextData(None, settings.context.encode()),
        )


def _community(community: bytes) -> Any:
    return snmp.CommunityData("rackwatch", community)


def _user(settings: SnmpConfig, auth: bytes | None, privacy: bytes | None) -> Any:
    if any(key is not None and len(key) < 8 for key in (auth, privacy)):
        raise Blind(
            "snmp-passphrase",
            "An SNMP passphrase is shorter than the 8 characters that v3 requires.",
            "Correct auth_password_file or privacy_password_file.",
        )
    return snmp.UsmUserData(
        settings.username,
        auth,
        privacy,
        _AUTHENTICATION[settings.auth_protocol] if auth else snmp.USM_AUTH_NONE,
        _PRIVACY[settings.privacy_protocol] if privacy else snmp.USM_PRIV_NONE,
    )


def _variable(oid: str) -> Any:
    return snmp.ObjectType(snmp.ObjectIdentity(oid))


def _integers(bindings: list[Any]) -> dict[str, int]:
    return {str(oid): int(value) for oid, value in bindings if isinstance(value, Integer)}
