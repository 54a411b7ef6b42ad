"""The Unix socket that commands reach the controller by: a line of JSON each way."""

import grp
import os
import pwd
import socket
import socketserver
import struct
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from rackwatch.controller.api import TIMEOUT_S, Api, Caller
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError, RackwatchError

MAX_REQUEST_BYTES = 1 << 20
MAX_CONNECTIONS_A_USER = 16


class ControllerDown(RackwatchError):
    """Nothing answers on the controller's socket."""


class Request(Struct):
    name: str
    arguments: dict[str, Any] = {}


class Reply(Struct):
    result: Any = None
    error: str = ""
    exit_code: int = 0


def socket_path(config: Config) -> Path:
    return config.state_dir / "controller.sock"


@contextmanager
def short_address(path: Path) -> Iterator[str]:
    """A socket's address holds 107 bytes, so reach a deep folder through a descriptor."""
    folder = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)


def send_request(
    config: Config, name: str, arguments: dict[str, Any], timeout_s: float = TIMEOUT_S + 5
) -> Any:
    path = socket_path(config)
    try:
        with socket.socket(socket.AF_UNIX) as link, short_address(path) as address:
            link.settimeout(timeout_s)
            link.connect(address)
            link.sendall(msgspec.json.encode(Request(name, arguments)) + b"\n")
            with link.makefile("rb") as lines:
                reply = msgspec.json.decode(lines.readline(), type=Reply)
    except (OSError, msgspec.DecodeError) as error:
        cause = getattr(error, "strerror", None) or "no reply"
        raise ControllerDown(
            f"the controller does not answer on {path} ({cause}): check that it runs on this host"
        ) from None
    if reply.exit_code:
        raise (InputError if reply.exit_code == 2 else RackwatchError)(reply.error)
    return reply.result


def identify(uid: int, gid: int, admin_group: str) -> Caller:
    user, groups = str(uid), [gid]
    with suppress(KeyError):
        user = pwd.getpwuid(uid).pw_name
        groups = os.getgrouplist(user, gid)
    is_admin = uid in (0, os.geteuid())
    with suppress(KeyError):
        is_admin = is_admin or grp.getgrnam(admin_group).gr_gid in groups
    return Caller(user, is_admin, uid)


class LocalSocket(socketserver.ThreadingUnixStreamServer):
    """Anyone may connect; the kernel says who it is."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, config: Config, api: Api) -> None:
        self.admin_group = config.controller.admin_group
        self._api = api
        self._path = socket_path(config)
        self._connections: Counter[int] = Counter()
        self._lock = threading.Lock()
        self._path.unlink(missing_ok=True)
        with short_address(self._path) as address:
            super().__init__(address, socketserver.BaseRequestHandler)
        self._path.chmod(0o666)
        threading.Thread(target=self.serve_forever, args=(0.1,), name="api", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        self._path.unlink(missing_ok=True)

    def finish_request(self, request: Any, client_address: Any) -> None:
        credentials = request.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        _, uid, gid = struct.unpack("iII", credentials)
        with self._counted(uid) as count, suppress(OSError), request.makefile("rb") as lines:
            if count <= MAX_CONNECTIONS_A_USER:
                request.settimeout(10)
                reply = self._answer(lines.readline(MAX_REQUEST_BYTES), uid, gid)
                request.sendall(msgspec.json.encode(reply) + b"\n")

    @contextmanager
    def _counted(self, uid: int) -> Iterator[int]:
        with self._lock:
            self._connections[uid] += 1
        try:
            yield self._connections[uid]
        finally:
            with self._lock:
                self._connections[uid] -= 1

    def _answer(self, line: bytes, uid: int, gid: int) -> Reply:
        try:
            request = msgspec.json.decode(line, type=Request)
            caller = identify(uid, gid, self.admin_group)
            return Reply(self._api.call(request.name, caller, request.arguments))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            return Reply(error=f"the request is malformed or over 1 MB: {error}", exit_code=2)
        except RackwatchError as error:
            return Reply(error=str(error), exit_code=error.exit_code)
