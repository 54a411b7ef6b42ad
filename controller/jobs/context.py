"""All that the controller needs of Slurm. Call it on the writing thread, inside a transaction."""

from collections.abc import Sequence

from sqlite_utils import Database

from rackwatch.controller.jobs.observer import Observer
from rackwatch.controller.jobs.poller import Poller
from rackwatch.controller.jobs.views import JobView, ViewWriter, read_view
from rackwatch.core.alerts import AlertChange
from rackwatch.core.config.site import Config
from rackwatch.plugins.slurm.sources import open_source


class JobContext:
    def __init__(self, config: Config, db: Database) -> None:
        nodes = tuple(node for rack in config.racks.values() for node in rack.node_names)
        self._observer = Observer(db.conn, nodes)
        self._views = ViewWriter(db.conn)
        self.poller: Poller | None = None
        if config.slurm.source == "none":
            return
        answered_at = self._observer.status.answered_at
        self.poller = Poller(open_source(config.slurm), config.clock, answered_at)
        if last := db.execute("SELECT max(time) FROM job_minutes").fetchone()[0]:
            self._observer.resume(read_view(db.conn, last))

    def start(self) -> None:
        if self.poller:
            self.poller.start()

    def stop(self) -> None:
        if self.poller:
            self.poller.stop()

    def tick(self) -> None:
        """Takes in what has arrived, and never waits."""
        if self.poller:
            for news in self.poller.news():
                self._observer.take(news)

    def ready(self, time: int) -> bool:
        """False while the poll that speaks for the minute ending then is still out."""
        return self.poller is None or self._observer.asked_at >= time

    def view(self, time: int) -> JobView:
        self.tick()
        return self._views.write(time, self._observer.view(time) if self.poller else JobView())

    def after_minute(self, time: int, changes: Sequence[AlertChange]) -> list[str]:
        """Once the minute's alerts are stored: the lines to send to syslog."""
        return []
