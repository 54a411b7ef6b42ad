"""Closes minutes: decides when, builds each one, scores it, and commits it with its alerts."""

import logging
import time

import numpy as np
from sqlite_utils import Database

from rackwatch.controller.agents import Agents
from rackwatch.controller.assembly import Assembler, next_frame
from rackwatch.controller.inbox import Inbox
from rackwatch.controller.ingest import Ingest
from rackwatch.controller.jobs.context import JobContext
from rackwatch.controller.jobs.views import JobView
from rackwatch.controller.paging.pager import Pager
from rackwatch.controller.retraining import failing_training
from rackwatch.controller.scorer import Scorer
from rackwatch.controller.store import alerts, bundles, maintenance, state
from rackwatch.controller.store.minutes import MinuteWriter
from rackwatch.controller.store.readings import from_message
from rackwatch.controller.store.state import Status
from rackwatch.controller.timing import lag_limit, last_minute, slack
from rackwatch.controller.upkeep import low_disk
from rackwatch.core.config.site import Config
from rackwatch.core.times import MINUTE, format_duration
from rackwatch.models.minute import Minute

log = logging.getLogger(__name__)


class Closer:
    def __init__(
        self, config: Config, db: Database, status: Status, ingest: Ingest, pager: Pager
    ) -> None:
        self._config, self._db, self._status, self._pager = config, db, status, pager
        self.scorer = Scorer(config, db, status.minute)
        self._writer = MinuteWriter(db)
        frame = status.minute and self._writer.frame  # an imported one has other signals
        self._assembler = Assembler(frame) if frame else None
        self._agents = Agents(config, status.agents)
        self.inbox = Inbox(db, ingest, self._agents, config.clock)
        self.inbox.open_from((status.minute or last_minute(config.clock.now())) + MINUTE)

    def configure(self, config: Config) -> None:
        self.scorer.configure(config)
        self._agents.configure(config)
        self._config = config

    def follow_clock(self, now: float) -> None:
        """Go to the present after an absence, or after the clock has jumped either way."""
        behind = now - self.inbox.next_time
        if abs(behind) <= lag_limit(self._config.clock):
            return
        if behind > 0:
            log.warning("%s have passed unscored; late data is stored", format_duration(behind))
            self._status.minutes_skipped += int(behind // MINUTE)
        else:
            log.warning(
                "the clock has gone back %s: rebuilding baselines", format_duration(-behind)
            )
            self.scorer.rewind(last_minute(now))
        self._agents.listen_anew(now)
        self.inbox.open_from(last_minute(now) + MINUTE)

    def is_due(self, now: float, jobs: JobContext) -> bool:
        inbox = self.inbox
        if self._status.minute is None and (first := inbox.earliest_arrival()):
            while inbox.next_time < first:  # a new site's history begins with its first data
                inbox.advance()
        if now < self._agents.deadline(inbox.next_time, inbox.arrived().keys()):
            return False
        opened = max(inbox.next_time, self._agents.listening_since)
        grace_s = self._config.controller.grace_s + slack(self._config.clock)
        return jobs.ready(inbox.next_time) or now >= opened + grace_s

    def close(self, jobs: JobContext) -> Minute:
        """A minute is committed whole: its alerts, its pages and the mark that it is done."""
        began, db = time.monotonic(), self._db
        self.scorer.follow_choice()
        with db.atomic():
            minute = self._build(self.inbox.next_time, jobs.view(self.inbox.next_time))
            changes, traces = self.scorer.step(minute)
            self._writer.write(minute)
            alerts.save_alerts(db, [change.alert for change in changes])
            alerts.save_traces(db, traces)
            self._pager.record(minute.time, changes)
            for line in jobs.after_minute(minute.time, changes):
                self._pager.notice(line)
            self._note(minute, time.monotonic() - began)
        self._pager.tick()
        self.inbox.advance()
        self.scorer.committed(minute.time)
        return minute

    def _build(self, end: int, view: JobView) -> Minute:
        arrived = self.inbox.arrived()
        messages = {rack: arrived[rack] for rack in self._config.racks if rack in arrived}
        old = self._assembler.frame if self._assembler else None
        frame = next_frame(old, self._config, messages.values(), view)
        if self._assembler is None or frame is not old:
            self._assembler = Assembler(frame)
        spots = (
            *self._agents.close(end, messages),
            *view.blind_spots,
            *self.scorer.blind_spots,
            *failing_training(bundles.read_events(self._db.conn)),
            *low_disk(self._config, len(frame.fleet.nodes)),
        )
        racks = [from_message(message, late=False) for message in messages.values()]
        self._status.reporting = sum(int(np.isfinite(r.means).any(axis=1).sum()) for r in racks)
        windows = maintenance.in_force(self._db.conn, end)
        return self._assembler.assemble(end, racks, view, windows, spots)

    def _note(self, minute: Minute, work_s: float) -> None:
        status = self._status
        status.minute, status.work_s = minute.time, round(work_s, 4)
        status.nodes, status.jobs = len(minute.fleet.nodes), len(minute.jobs)
        status.blind_spots, status.bundle = minute.blind_spots, self.scorer.bundle_name
        status.minutes_scored += 1
        state.save_status(self._db, status)
