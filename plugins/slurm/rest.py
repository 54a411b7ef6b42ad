"""Job context from slurmrestd."""

import json
import socket
import ssl
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import urlsplit

from rackwatch.core.config.slurm import SlurmConfig
from rackwatch.plugins.slurm import replies
from rackwatch.plugins.slurm.records import TIMEOUT_S, Node, Queue, Run, SlurmError
from rackwatch.plugins.slurm.tokens import RENEW, read_token

VERSIONS = range(45, 37, -1)  # v0.0.45 came with Slurm 26.05, v0.0.38 with 22.05
MAX_REPLY_BYTES = 1 << 30
_REFUSALS = (401, 403, 511)
_CHECK_SERVICE = "Check that slurmrestd runs, and `slurm.url` and `slurm.ca_file`."


class _NotFound(SlurmError):
    pass


class _SocketConnection(HTTPConnection):
    """HTTP over a Unix socket, which requests cannot do."""

    def __init__(self, path: str) -> None:
        super().__init__("localhost")
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(TIMEOUT_S)
        self.sock.connect(self._path)


class RestSource:
    def __init__(self, config: SlurmConfig) -> None:
        self._config = config
        self._url = urlsplit(config.url or "")
        self.version = VERSIONS[0]

    def poll(self) -> tuple[dict[str, Node], Queue]:
        nodes = self.nodes()
        return nodes, replies.parse_queue(self.request("slurm", "jobs"))

    def nodes(self) -> dict[str, Node]:
        """Also finds the API's version, anew after an upgrade. A miss never reaches slurmctld."""
        for version in dict.fromkeys([self.version, *VERSIONS]):
            self.version = version
            try:
                return replies.parse_nodes(self.request("slurm", "nodes"))
            except _NotFound:
                continue
        raise SlurmError(
            f"{self._config.url} offers no API from v0.0.{VERSIONS[-1]} to v0.0.{VERSIONS[0]}",
            _CHECK_SERVICE,
        )

    def accounting(self, start: int, end: int) -> list[Run]:
        query = f"start_time=uts{start}&end_time=uts{end}"
        if self.version >= 40:
            # Any flag clears the others' defaults, which would cut times to the window and leave
            # out a requeued job's earlier runs.
            flags = ("disable_truncate_usage_time", "show_duplicates", "scheduler_unset")
            query = f"start_time={start}&end_time={end}" + "".join(f"&{one}=true" for one in flags)
        return replies.parse_accounting(self.request("slurmdb", f"jobs?{query}&skip_steps=true"))

    def request(self, service: str, resource: str, change: object = None) -> str:
        status, text = self._exchange(f"/{service}/v0.0.{self.version}/{resource}", change)
        if status == HTTPStatus.OK:
            return text
        if status == HTTPStatus.NOT_FOUND:
            raise _NotFound(f"slurmrestd does not offer /{service}", _CHECK_SERVICE)
        if status in _REFUSALS and self._config.token_file:
            raise SlurmError(f"Slurm refuses the token in {self._config.token_file}", RENEW)
        if status in _REFUSALS:
            raise SlurmError("slurmrestd wants a token", "Set `slurm.token_file`.")
        if text.startswith("{"):
            replies.check_errors(text)
        raise SlurmError(
            f"slurmrestd answers with HTTP {status}",
            "Check slurmctld with `scontrol ping`, then that the token is still valid.",
        )

    def _exchange(self, path: str, change: object) -> tuple[int, str]:
        headers = {"Accept": "application/json"}
        if self._config.token_file:
            token = read_token(self._config.token_file)
            headers["X-SLURM-USER-TOKEN"] = token.secret
            if token.user:
                headers["X-SLURM-USER-NAME"] = token.user
        if self._url.scheme != "unix":
            path = self._url.path.rstrip("/") + path
        try:
            connection = self._connection()
            try:
                if change is None:
                    connection.request("GET", path, headers=headers)
                else:
                    headers["Content-Type"] = "application/json"
                    connection.request("POST", path, json.dumps(change).encode(), headers)
                reply = connection.getresponse()
                return reply.status, reply.read(MAX_REPLY_BYTES).decode(errors="replace")
            finally:
                connection.close()
        except (OSError, HTTPException) as error:
            problem = f"slurmrestd at {self._config.url} cannot be reached ({error})"
            raise SlurmError(problem, _CHECK_SERVICE) from None

    def _connection(self) -> HTTPConnection:
        if self._url.scheme == "unix":
            return _SocketConnection(self._url.path)
        if self._url.scheme == "http":
            return HTTPConnection(self._url.netloc, timeout=TIMEOUT_S)
        trust = ssl.create_default_context(cafile=self._config.ca_file)
        return HTTPSConnection(self._url.netloc, timeout=TIMEOUT_S, context=trust)
