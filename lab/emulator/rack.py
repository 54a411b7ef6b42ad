"""One HTTPS listener on loopback, with a path for each device of the rack."""

import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

from rackwatch.lab.emulator.certificates import server_context
from rackwatch.lab.emulator.resources import Pdu, Readings, Server
from rackwatch.lab.emulator.service import Reply, Service


class EmulatedRack:
    """Serves inside a `with` block. The callbacks run on its threads, once for each request."""

    def __init__(
        self,
        folder: Path,
        nodes: Iterable[str],
        readings: Callable[[str], Readings],
        pdu_watts: Callable[[], float | None] = lambda: None,
        account: tuple[str, str] | None = None,
    ) -> None:
        self.servers = {node: Server(partial(readings, node)) for node in nodes}
        self.pdu = Pdu(pdu_watts)
        self.services = {
            node: Service(server.resource, account) for node, server in self.servers.items()
        }
        self.services["pdu"] = Service(self.pdu.resource)
        self._listener = _Listener(self.services)
        self.bmc_pattern = f"https://127.0.0.1:{self._listener.server_port}/{{node}}"
        self.pdu_address = self.bmc_pattern.format(node="pdu")
        self.ca_file = folder / f"emulated-rack-{self._listener.server_port}.pem"
        self.change_certificate()

    def change_certificate(self) -> None:
        self.tls = self._listener.context = server_context(self.ca_file)
        self._listener.hang_up()

    def __enter__(self) -> Self:
        threading.Thread(target=self._listener.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown()
        self._listener.server_close()
        self._listener.hang_up()


class _Listener(ThreadingHTTPServer):
    request_queue_size = 256
    context: ssl.SSLContext

    def __init__(self, services: dict[str, Service]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.services = services
        self._connections: set[socket.socket] = set()

    def finish_request(self, request: Any, client_address: Any) -> None:
        with suppress(OSError), self.context.wrap_socket(request, server_side=True) as connection:
            self._connections.add(connection)
            try:
                _Handler(connection, client_address, self)
            finally:
                self._connections.discard(connection)

    def hang_up(self) -> None:
        for connection in self._connections.copy():
            with suppress(OSError):  # the plain method leaves TLS to the connection's own thread
                socket.socket.shutdown(connection, socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Listener

    def do_GET(self) -> None:
        name, _, path = self.path[1:].partition("/")
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        service = self.server.services.get(name)
        if service is None or service.down:
            self.close_connection = True
            return
        reply = _encode(service.answer(self.command, f"/{path}".rstrip("/"), self.headers, body))
        if service.delay_s:
            time.sleep(service.delay_s)
        while service.trickle_s and reply:
            self.wfile.write(reply[:1])
            reply = reply[1:]
            time.sleep(service.trickle_s)
        self.wfile.write(reply)

    do_POST = do_DELETE = do_PATCH = do_PUT = do_GET


def _encode(reply: Reply) -> bytes:
    kind = "text/html" if reply.body.startswith(b"<") else "application/json"
    headers = (("Content-Type", kind), ("Content-Length", len(reply.body)), *reply.headers)
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers)
    return f"HTTP/1.1 {reply.status} Emulated\r\n{lines}\r\n".encode() + reply.body
