"""The web page over a stored site, with the controller's real requests behind it."""

import select
import threading
from concurrent.futures import Future
from contextlib import contextmanager

from msgspec import structs

from rackwatch.controller.paging.dossier import ADMIN
from rackwatch.controller.paging.requests import Requests as PagingRequests
from rackwatch.controller.requests import Requests
from rackwatch.controller.store.database import writing
from rackwatch.controller.store.state import Status
from rackwatch.controller.web import marks
from rackwatch.controller.web.server import WebServer
from rackwatch.lab.bench.web import site_config, store_site
from support import needs


@contextmanager
def served(folder, racks=1, nodes=16, alerts=30, **web):
    """Gives the site. `site.write(function)` calls `function(db)` on the writing thread."""
    config = site_config(folder, racks, nodes)
    config.web = structs.replace(config.web, **web)
    ready, stopping = Future(), threading.Event()
    writer = threading.Thread(target=_write, args=(config, alerts, ready, stopping))
    writer.start()
    try:
        site = ready.result()
        site.server = WebServer(config, site)
        site.server.start()
        try:
            yield site
        finally:
            site.server.stop()
    finally:
        stopping.set()
        writer.join()


def _write(config, alerts, ready, stopping):
    try:
        with writing(config) as db:
            site = store_site(config, db, alerts)
            site.api.add(Requests(config, db, Status()).requests())
            site.api.add(PagingRequests(db, lambda: config).handlers())
            site.api.add(marks.requests(config, db))
            site.api.add({"write": lambda _, arguments: arguments["function"](db)})
            site.write = lambda function: site.api.call("write", ADMIN, {"function": function})
            ready.set_result(site)
            while not stopping.is_set():
                select.select([site.api.wakeup], [], [], 0.05)
                site.api.serve(db.atomic)
            site.api.close()
    except Exception as error:
        ready.set_exception(error)


@contextmanager
def chromium():
    program = needs.program("chromium")
    with needs.module("playwright.sync_api").sync_playwright() as playwright:
        # Chromium is to look up no name: the page is on loopback, and needs nothing else.
        arguments = [
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--no-proxy-server",
        ]
        yield playwright.chromium.launch(executable_path=program, args=arguments)
