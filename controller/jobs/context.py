"""All that the controller needs of Slurm. Call it on the writing thread, inside a transaction."""

import logging
from collections.abc import Sequence
from typing import Any

from sqlite_utils import Database

from rackwatch.controller.api import Caller, Handler, Public
from rackwatch.controller.jobs.drainer import Drainer
from rackwatch.controller.jobs.hook_desk import HookDesk
from rackwatch.controller.jobs.observer import Observer
from rackwatch.controller.jobs.poller import Poller
from rackwatch.controller.jobs.report import JobReport, job_reports
from rackwatch.controller.jobs.review import Postman, review_ended_jobs
from rackwatch.controller.jobs.views import JobView, ViewWriter, read_view
from rackwatch.controller.store.reading import reading
from rackwatch.core.alerts import AlertChange
from rackwatch.core.config.site import Config
from rackwatch.core.errors import RackwatchError
from rackwatch.plugins.slurm.sources import open_source

log = logging.getLogger(__name__)


class JobContext:
    def __init__(self, config: Config, db: Database) -> None:
        self._config = config
        self._db = db.conn
        nodes = tuple(node for rack in config.racks.values() for node in rack.node_names)
        self._observer = Observer(self._db, nodes)
        self._views = ViewWriter(self._db)
        slurm = config.slurm
        mails = slurm.mail and not config.paging.observe_only
        self._postman = Postman(slurm.mail, self._db) if slurm.mail and mails else None
        self._drainer = Drainer(config, slurm.drain, self._db) if slurm.drain else None
        self._desk: HookDesk | None = None
        self.poller: Poller | None = None
        if slurm.source != "none":
            answered_at = self._observer.status.answered_at
            self.poller = Poller(open_source(slurm), config.clock, answered_at)
            if last := self._db.execute("SELECT max(time) FROM job_minutes").fetchone()[0]:
                self._observer.resume(read_view(self._db, last))

    def start(self) -> None:
        if self.poller:
            self.poller.start()
        if self._config.slurm.hook_address:
            try:
                self._desk = HookDesk(self._config, self._db, self._observer.ledger)
            except (RackwatchError, OSError) as error:
                log.error("Going on without the hook, by polling alone: %s", error)

    def stop(self) -> None:
        for part in (self.poller, self._desk, self._postman, self._drainer):
            if part:
                part.close()

    def requests(self) -> dict[str, Handler]:
        return {"job": Public(self._report, writes=False)}

    def tick(self) -> None:
        """Takes in what has arrived, and never waits."""
        if self._desk:
            self._desk.serve()
        for news in self.poller.news() if self.poller else ():
            self._observer.take(news)
            if self._desk:
                self._desk.settle_all()
        for part in (self._postman, self._drainer):
            if part:
                part.tick()

    def ready(self, time: int) -> bool:
        """False while the poll that speaks for the minute ending then is still out."""
        return self.poller is None or self._observer.asked_at >= time

    def view(self, time: int) -> JobView:
        self.tick()
        return self._views.write(time, self._observer.view(time) if self.poller else JobView())

    def after_minute(self, time: int, changes: Sequence[AlertChange]) -> list[str]:
        """Once the minute's alerts are stored: the lines to send to syslog."""
        lines = review_ended_jobs(self._db, time, mail=self._postman is not None)
        if self._postman:
            self._postman.after_minute(time)
        return lines + (self._drainer.after_minute(time, changes) if self._drainer else [])

    def _report(self, caller: Caller, arguments: dict[str, Any]) -> list[JobReport]:
        only_user = None if caller.is_admin else caller.user
        with reading(self._config) as db:
            return job_reports(db, self._config, str(arguments.get("job_id", "")), only_user)
