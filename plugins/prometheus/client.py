"""Instant queries over Prometheus's HTTP API."""

import base64
import ssl
from urllib.parse import urlencode

import msgspec
from msgspec import Struct

from rackwatch.plugins.prometheus.options import Options
from rackwatch.plugins.redfish.address import Address
from rackwatch.plugins.redfish.connection import Connection, Reply, tls_context
from rackwatch.plugins.source import Blind, Gap, read_secret
from rackwatch.plugins.text import printable


class Sample(Struct):
    metric: dict[str, str]  # its labels
    value: tuple[float, float]  # time and reading


class _Vector(Struct):
    result: list[Sample]


class _Answer(Struct):
    data: _Vector


class _Refusal(Struct):
    error: str


class Client:
    def __init__(self, options: Options, timeout_s: float) -> None:
        self._options = options
        self.address = Address.parse(options.url)
        ca_file = options.ca_file
        context = tls_context(ca_file, False) if ca_file else ssl.create_default_context()
        self._connection = Connection(self.address, context, lambda _: None, timeout_s)

    def query(self, signal: str, query: str) -> list[Sample]:
        reply = self._post(query)
        if reply.status in (401, 403):
            raise self._blind("login", "refuses the login", "Check username and password_file.")
        if reply.status in (429, 500, 502, 503, 504):
            raise Gap(f"HTTP {reply.status}")
        try:
            if reply.status == 200:
                return msgspec.json.decode(reply.body, type=_Answer, strict=False).data.result
            reason = printable(msgspec.json.decode(reply.body, type=_Refusal).error[:200])
        except msgspec.DecodeError:
            raise self._blind(
                "answer",
                f"gives no instant vector for {signal} (HTTP {reply.status})",
                "Check that url is the server's base address, and that the query gives series.",
            ) from None
        raise self._blind("query", f"refuses the query for {signal}: {reason}", "Correct it.")

    def close(self) -> None:
        self._connection.close()

    def _post(self, query: str) -> Reply:
        headers = {"Content-Type": "application/x-www-form-urlencoded", **self._authorization()}
        target, body = f"{self.address.prefix}/api/v1/query", urlencode({"query": query}).encode()
        try:
            return self._connection.send("POST", target, headers, body)
        except Blind:
            raise self._blind(
                "certificate", "has a certificate that does not verify", "Renew it, or set ca_file."
            ) from None

    def _authorization(self) -> dict[str, str]:
        path, username = self._options.password_file, self._options.username
        if not path:
            return {}
        if not username:
            return {"Authorization": f"Bearer {read_secret(path).strip()}"}
        login = base64.b64encode(f"{username}:{read_secret(path)}".encode())
        return {"Authorization": f"Basic {login.decode()}"}

    def _blind(self, key: str, problem: str, action: str) -> Blind:
        return Blind(f"prometheus-{key}", f"Prometheus at {self.address} {problem}.", action)
