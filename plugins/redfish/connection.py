"""One kept-alive connection to one device, with a deadline and a size limit for each reply.

It drives a requests adapter and no Session, so that proxies, .netrc, cookies and redirects
never come into play.
"""

import hashlib
import http.client
import io
import socket
import ssl
import time
import warnings
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.structures import CaseInsensitiveDict
from urllib3.connection import HTTPConnection, HTTPSConnection

from rackwatch.core.errors import InputError
from rackwatch.plugins.redfish.address import Address
from rackwatch.plugins.source import Blind, Gap

MAX_REPLY_BYTES = 4 << 20
_HEADERS = {"Accept": "application/json", "OData-Version": "4.0", "User-Agent": "rackwatch"}


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


class Unreachable(Gap):
    """No whole reply came in time."""


class BadReply(Gap):
    """The device answered, but not with the resource."""


def tls_context(ca_file: Path | None, old_ciphers: bool) -> ssl.SSLContext:
    """With no CA, the caller has to check the certificate's fingerprint."""
    try:
        return _shared_context(ca_file, ca_file and ca_file.stat().st_mtime, old_ciphers)
    except OSError as error:
        raise InputError(f"{ca_file}: {error.strerror}: give ca_file a PEM file") from None


@cache
def _shared_context(ca_file: Path | None, _changed_at: object, old_ciphers: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca_file:
        context.load_verify_locations(ca_file)
    else:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if old_ciphers:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            context.minimum_version = ssl.TLSVersion.TLSv1
        context.set_ciphers("DEFAULT:@SECLEVEL=0")
        context.options |= 0x4  # OP_LEGACY_SERVER_CONNECT, which Python names from 3.12
    return context


def fingerprint_of(connection: ssl.SSLSocket) -> str:
    return hashlib.sha256(connection.getpeercert(binary_form=True) or b"").hexdigest()


class Connection:
    def __init__(
        self,
        address: Address,
        context: ssl.SSLContext,
        check_fingerprint: Callable[[str], None],
        timeout_s: float,
    ) -> None:
        self.address = address
        self._timeout_s = timeout_s
        self._pool: urllib3.HTTPConnectionPool
        if address.scheme == "https":
            self._pool = _SecurePool(
                address.host,
                address.port,
                cert_reqs=context.verify_mode,
                ssl_context=context,
                check_fingerprint=check_fingerprint,
            )
        else:
            self._pool = _PlainPool(address.host, address.port)
        self._adapter = _Adapter(self._pool)

    def send(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> Reply:
        request = requests.PreparedRequest()
        request.method, request.url, request.body = method, target, body
        request.headers = CaseInsensitiveDict({**_HEADERS, **headers})
        request.prepare_content_length(body)
        try:
            with self._adapter.send(request, stream=True, timeout=self._timeout_s) as response:
                return Reply(response.status_code, response.headers, _content(response))
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            raise self._explain(error) from None

    def close(self) -> None:
        self._pool.close()

    def _explain(self, error: BaseException) -> Gap | Blind:
        """Name the first cause. The library's own messages can quote headers."""
        while cause := error.__cause__ or error.__context__:
            if isinstance(error, ssl.SSLError):
                break
            error = cause
        if isinstance(error, ssl.SSLCertVerificationError):
            return Blind(
                "bmc-certificate-ca",
                f"A device's certificate does not pass ca_file: {error.verify_message}.",
                "Renew the certificate, or remove ca_file and run `rackwatch trust` to pin it.",
            )
        if isinstance(error, TimeoutError):
            return Unreachable(f"no whole reply in {self._timeout_s:g} s")
        if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):
            return Unreachable(f"TLS failed ({error.reason}); an old BMC may need old_ciphers")
        return Unreachable(getattr(error, "strerror", None) or "the connection broke")


def _content(response: requests.Response) -> bytes:
    content = bytearray()
    for chunk in response.iter_content(1 << 16):
        content += chunk
        if len(content) > MAX_REPLY_BYTES:
            raise BadReply(f"a reply is over the limit of {MAX_REPLY_BYTES >> 20} MiB")
    return bytes(content)


class _DeadlineReader(io.RawIOBase):
    """Spends the socket's timeout on the whole reply, where a socket grants it to each byte."""

    def __init__(self, connection: socket.socket, stream: io.RawIOBase) -> None:
        self._connection = connection
        self._stream = stream
        self._deadline = time.monotonic() + (connection.gettimeout() or 0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        remaining = self._deadline - time.monotonic()
        if remaining <= 0:
            raise TimeoutError
        self._connection.settimeout(remaining)
        return self._stream.readinto(buffer)

    def close(self) -> None:
        self._stream.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *arguments: Any, **options: Any) -> None:
        super().__init__(sock, *arguments, **options)
        self.fp = io.BufferedReader(_DeadlineReader(sock, self.fp.detach()))


class _PlainConnection(HTTPConnection):
    response_class = _Response


class _SecureConnection(HTTPSConnection):
    response_class = _Response

    def __init__(self, check_fingerprint: Callable[[str], None], **options: Any) -> None:
        super().__init__(**options)
        self._check_fingerprint = check_fingerprint

    def connect(self) -> None:
        super().connect()
        if not self.is_verified:
            assert isinstance(self.sock, ssl.SSLSocket)
            self._check_fingerprint(fingerprint_of(self.sock))
            self.is_verified = True


class _PlainPool(urllib3.HTTPConnectionPool):
    ConnectionCls = _PlainConnection


class _SecurePool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _SecureConnection


class _Adapter(HTTPAdapter):
    """Sends everything to one pool, whose TLS settings it leaves alone."""

    def __init__(self, pool: urllib3.HTTPConnectionPool) -> None:
        super().__init__()
        self._pool = pool

    def get_connection_with_tls_context(self, *_: Any, **__: Any) -> urllib3.HTTPConnectionPool:
        return self._pool

    def cert_verify(self, *_: Any, **__: Any) -> None:
        pass

    def request_url(self, request: requests.PreparedRequest, proxies: Any) -> str:
        return str(request.url)
