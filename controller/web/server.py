"""Serves the page from threads of its own, so that no visitor can hold up a minute."""

import logging
import os
import secrets
import threading
from contextlib import suppress
from typing import Any

from waitress import wasyncore
from waitress.server import create_server

from rackwatch.controller.store.reading import database_path
from rackwatch.controller.web import access
from rackwatch.controller.web.app import Running, create_app
from rackwatch.core.config.site import Config
from rackwatch.core.errors import RackwatchError
from rackwatch.plugins.files import write_atomically

log = logging.getLogger(__name__)
THREADS = 3
MAX_BODY_BYTES = 1 << 16


class WebServer:
    def __init__(self, config: Config, controller: Running) -> None:
        self._config, self._controller = config, controller
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        """A page that cannot be served is logged: it is no reason to stop monitoring."""
        web = self._config.web
        if not web.enabled:
            return
        sockets: dict[int, Any] = {}
        try:
            server = create_server(
                create_app(self._config, self._controller, _ensure_token(self._config)),
                map=sockets,
                host=web.host,
                port=web.port,
                threads=THREADS,
                max_request_body_size=MAX_BODY_BYTES,
            )
        except (OSError, ValueError, RackwatchError) as error:
            wasyncore.close_all(sockets)
            log.error("no web page at %s: %s; check web.host and web.port", web.url, error)
            return
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        self._thread = threading.Thread(target=self._serve, args=(server, sockets), daemon=True)
        self._thread.start()
        log.info("the web page is at %s; `rackwatch web` prints its token", web.url)

    def stop(self) -> None:
        self._stopping.set()
        if self._thread:
            self._thread.join()

    def _serve(self, server: Any, sockets: dict[int, Any]) -> None:
        while not self._stopping.is_set():
            # With poll, since 250 agents put our descriptors past what select takes.
            wasyncore.loop(timeout=0.2, use_poll=True, map=sockets, count=1)
        server.task_dispatcher.shutdown(timeout=1)
        wasyncore.close_all(sockets)


def _ensure_token(config: Config) -> str:
    """Whoever may read the database may read the token, and nobody else."""
    path, database = access.token_path(config), database_path(config).stat()
    if not path.exists():
        write_atomically(path, f"{secrets.token_urlsafe(24)}\n".encode())
    path.chmod(0o600)
    with suppress(PermissionError):
        os.chown(path, -1, database.st_gid)
        path.chmod(database.st_mode & 0o640)
    return access.read_token(config)
