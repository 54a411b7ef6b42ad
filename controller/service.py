"""The controller: one loop, on the one thread that writes the database."""

import logging
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import zmq
from sqlite_utils import Database

from rackwatch.controller.api import Api, Public
from rackwatch.controller.closing import Closer
from rackwatch.controller.ingest import Ingest
from rackwatch.controller.jobs.context import JobContext
from rackwatch.controller.local_socket import LocalSocket
from rackwatch.controller.paging.pager import Pager
from rackwatch.controller.requests import Requests
from rackwatch.controller.retraining import Retrainer
from rackwatch.controller.store import state
from rackwatch.controller.store.database import writing
from rackwatch.controller.upkeep import upkeep
from rackwatch.controller.web import marks
from rackwatch.controller.web.server import WebServer
from rackwatch.core.config.loading import load_config
from rackwatch.core.config.site import Config
from rackwatch.core.errors import InputError, RackwatchError
from rackwatch.core.times import HOUR
from rackwatch.models.minute import Minute
from rackwatch.plugins.systemd import notify

log = logging.getLogger(__name__)
SHORTEST_WAIT_S, LONGEST_WAIT_S = 0.05, 0.25


def run_controller(config_path: Path) -> None:
    config = load_config(config_path)
    with writing(config) as db, ExitStack() as cleanup:
        Controller(config_path, config, db, cleanup).run()


class Controller:
    def __init__(self, path: Path, config: Config, db: Database, cleanup: ExitStack) -> None:
        self._path, self._config, self._db = path, config, db
        self._stopping = self._reloading = False
        self._catch_signals()
        self.minute: Minute | None = None  # the last to close, for the web page
        self._status = state.read_status(db.conn)
        self._chores: Iterator[None] | None = None
        self._chores_hour: int | None = None
        self._watchdog_at = 0.0

        self._ingest = Ingest(config, self._status.refused)
        cleanup.callback(self._ingest.close)
        self._pager = Pager(config, db)
        cleanup.callback(self._pager.stop)
        self._jobs = JobContext(config, db)
        self._jobs.start()
        cleanup.callback(lambda: self._jobs.stop())
        self._closer = Closer(config, db, self._status, self._ingest, self._pager)
        self._retrainer = Retrainer(config, db, self._status)
        cleanup.callback(self._retrainer.stop)
        self.api = Api()
        cleanup.callback(self.api.close)
        self._add_requests()
        cleanup.callback(LocalSocket(config, self.api).close)
        self._web = WebServer(config, self)
        self._web.start()
        cleanup.callback(lambda: self._web.stop())

    def run(self) -> None:
        poller = zmq.Poller()
        for source in (*self._ingest.sockets, self.api.wakeup):
            poller.register(source, zmq.POLLIN)
        log.info("listening for %d racks", len(self._config.racks))
        notify("READY=1")
        while not self._stopping:
            if self._reloading:
                self._reload()
            if not self._turn():
                poller.poll(int(1000 * self._wait_s()))
        notify("STOPPING=1")
        state.save_status(self._db, self._status)
        self._closer.scorer.close()

    def _turn(self) -> bool:
        """Do a little of everything, and say whether more is waiting."""
        now = self._config.clock.now()  # read first: what had come by then is still in time
        self._closer.follow_clock(now)
        self._closer.inbox.receive()
        with self._db.atomic():
            self._jobs.tick()
        due = self._closer.is_due(now, self._jobs)
        if due:
            self.minute = self._closer.close(self._jobs)
        self.api.serve(self._db.atomic)
        self._pager.tick()
        self._retrainer.tick()
        self._feed_watchdog()
        return self._do_a_chore() or due

    def _wait_s(self) -> float:
        clock = self._config.clock
        until_next = clock.real_seconds(self._closer.inbox.next_time - clock.now())
        return min(max(until_next, SHORTEST_WAIT_S), LONGEST_WAIT_S)

    def _do_a_chore(self) -> bool:
        if self._chores is None and self.minute and self.minute.time // HOUR != self._chores_hour:
            self._chores_hour = self.minute.time // HOUR
            self._chores = upkeep(self._db, self._config.controller, self.minute.time)
        for _ in self._chores or ():
            return True
        self._chores = None
        return False

    def _feed_watchdog(self) -> None:
        if time.monotonic() >= self._watchdog_at:
            self._watchdog_at = time.monotonic() + 0.5
            notify("WATCHDOG=1")

    def _add_requests(self) -> None:
        own = Requests(self._config, self._db, self._status)
        self.api.add({"ping": Public(lambda _caller, _arguments: self._status.minute)})
        self.api.add(marks.requests(self._config, self._db))
        for part in (own, self._retrainer, self._pager, self._jobs):
            self.api.add(part.requests())

    def _catch_signals(self) -> None:
        def note(number: int, _frame: object) -> None:
            self._reloading |= number == signal.SIGHUP
            self._stopping |= number != signal.SIGHUP

        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, note)

    def _reload(self) -> None:
        self._reloading = False
        notify("RELOADING=1")
        try:
            self._configure(_reloadable(self._config, load_config(self._path)))
        except (RackwatchError, OSError) as error:
            log.error("keeping the old configuration: %s", error)
        else:
            log.info("reloaded %s", self._path)
        notify("READY=1")

    def _configure(self, config: Config) -> None:
        """What can fail comes before anything is replaced."""
        old = self._config
        same_jobs = all(
            getattr(config, section) == getattr(old, section)
            for section in ("slurm", "racks", "paging")
        )
        jobs = self._jobs if same_jobs else JobContext(config, self._db)
        self._pager.reload(config)
        self._closer.configure(config)
        self._ingest.configure(config)
        self._config = self._retrainer.config = config
        if not same_jobs:
            self._jobs.stop()
            self._jobs = jobs
            jobs.start()
        self._add_requests()
        if config != old:
            self._web.stop()
            self._web = WebServer(config, self)
            self._web.start()


def _reloadable(old: Config, new: Config) -> Config:
    fixed = {
        "state_dir": (old.state_dir, new.state_dir),
        "clock": (old.clock, new.clock),
        "controller.address": (old.controller.address, new.controller.address),
        "controller.listen": (old.controller.listen, new.controller.listen),
        "controller.admin_group": (old.controller.admin_group, new.controller.admin_group),
    }
    if changed := [name for name, (before, after) in fixed.items() if before != after]:
        raise InputError(f"a change of {', '.join(changed)} needs a restart")
    return new
